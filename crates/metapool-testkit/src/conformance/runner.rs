//! Runs rules so that a panic or a hang in one is only that rule's failure.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;
use std::time::Duration;
use std::{fmt, thread};

use metapool_core::panic_message;
use tokio::runtime::Builder;

/// In real time, and far more than any rule needs on a loaded machine.
const PATIENCE: Duration = Duration::from_secs(120);

/// What a suite found.
#[derive(Debug, Default)]
#[non_exhaustive]
#[must_use = "a report fails no test until it is looked at"]
pub struct Report {
    /// The rules that were kept.
    pub passed: Vec<String>,
    /// The rules that were broken.
    pub failed: Vec<Failure>,
}

/// A broken rule.
#[derive(Debug)]
#[non_exhaustive]
pub struct Failure {
    /// The rule's name.
    pub rule: String,
    /// What was seen.
    pub message: String,
}

#[derive(Clone, Copy)]
pub(super) enum Clock {
    /// Real time, on two worker threads.
    Real,
    /// Paused time on one thread, where long waits are free and their order is exact.
    Paused,
}

impl Report {
    /// Whether the rule of this name was broken.
    pub fn broke(&self, rule: &str) -> bool {
        self.failed.iter().any(|failure| failure.rule == rule)
    }

    #[track_caller]
    pub(super) fn assert(&self) {
        assert!(self.failed.is_empty(), "{self}");
    }

    /// Runs `rule` on a thread that has no runtime.
    pub(super) fn check_plain(&mut self, name: &str, rule: impl FnOnce() + Send + 'static) {
        let (sender, outcome) = mpsc::channel();
        let thread = thread::Builder::new().name(name.to_owned());
        let spawned = thread.spawn(move || {
            let _ = sender
                .send(catch_unwind(AssertUnwindSafe(rule)).map_err(|panic| panic_message(&*panic)));
        });
        spawned.expect("spawn the rule's thread");
        match outcome
            .recv_timeout(PATIENCE)
            .unwrap_or_else(|_| Err("it never ended".to_owned()))
        {
            Ok(()) => self.passed.push(name.to_owned()),
            Err(message) => self.failed.push(Failure {
                rule: name.to_owned(),
                message,
            }),
        }
    }

    pub(super) fn check(
        &mut self,
        name: &str,
        clock: Clock,
        rule: impl AsyncFnOnce() + Send + 'static,
    ) {
        self.check_plain(name, move || {
            let runtime = match clock {
                Clock::Real => Builder::new_multi_thread()
                    .worker_threads(2)
                    .enable_all()
                    .build(),
                Clock::Paused => Builder::new_current_thread()
                    .start_paused(true)
                    .enable_all()
                    .build(),
            };
            let limited = async { tokio::time::timeout(5 * PATIENCE, rule()).await };
            runtime
                .expect("build a runtime")
                .block_on(limited)
                .expect("it never ended");
        });
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} rules kept, {} broken",
            self.passed.len(),
            self.failed.len()
        )?;
        self.failed
            .iter()
            .try_for_each(|failure| write!(f, "\n  {}: {}", failure.rule, failure.message))
    }
}

/// Checks each of the listed functions, under its own name, on a clone of `$subject`.
macro_rules! check_rules {
    ($report:ident, $clock:expr, $subject:expr; $($module:ident::$rule:ident),* $(,)?) => {$(
        let subject = $subject.clone();
        $report.check(stringify!($rule), $clock, async move || $module::$rule(&subject).await);
    )*};
}
pub(super) use check_rules;

pub(super) const fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}
