//! One run of a timer's job, from the executor's queue to the setting of the next.

use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread;

use futures_util::FutureExt;
use metapool_core::{JobError, QueuePlace, Work, describe, panic_message};
use tokio::time::Instant;

use crate::RunError;
use crate::driver::Driver;
use crate::entry::{EntryRef, Flow, Stage};
use crate::wheel::{Due, Remains};

/// Puts the first due timer in `place`, unless all were cancelled while that was being found.
pub(crate) fn hand_over(driver: &Arc<Driver>, place: Box<dyn QueuePlace>) {
    let mut wheel = driver.wheel.lock();
    let Some((
        _,
        Due {
            at, entry: shared, ..
        },
    )) = wheel.due.pop_first()
    else {
        return;
    };
    let mut entry = shared.lock();
    let Some(run) = entry.source.next() else {
        return;
    };
    entry.stage = Stage::Queued;
    let context = entry
        .extra
        .as_ref()
        .map(|extra| extra.context.clone())
        .unwrap_or_default();
    drop((entry, wheel));

    let attempt = Attempt {
        driver: driver.clone(),
        entry: shared,
        due: at,
        outcome: None,
    };
    let work = match run {
        Work::Blocking(call) => Work::Blocking(Box::new(move || {
            if attempt.begin() {
                attempt.end(catch_unwind(AssertUnwindSafe(call)));
            }
        }) as Box<dyn FnOnce() + Send>),
        Work::Future(future) => Work::Future(
            async move {
                if attempt.begin() {
                    attempt.end(AssertUnwindSafe(future).catch_unwind().await);
                }
            }
            .boxed(),
        ),
    };
    drop(place.fill(work, context));
}

/// Drops the user's code where its panic cannot harm other timers.
pub(crate) fn discard(remains: Option<Remains>) {
    drop(catch_unwind(AssertUnwindSafe(|| drop(remains))));
}

/// Records a run when it is dropped, so that one that its executor abandons is recorded too.
struct Attempt {
    driver: Arc<Driver>,
    entry: EntryRef,
    due: Instant,
    outcome: Option<Result<ControlFlow<()>, RunError>>,
}

impl Attempt {
    /// False if the timer was cancelled in the executor's queue.
    fn begin(&self) -> bool {
        let mut wheel = self.driver.wheel.lock();
        let mut entry = self.entry.lock();
        if entry.stage != Stage::Queued {
            return false;
        }
        entry.stage = Stage::Running;
        // A one-shot's key is free from here on, so the job can set the next timer with it.
        let remains = (!entry.is_periodic()).then(|| wheel.end(&mut entry));
        wheel.counts.fired += 1;
        wheel.counts.lateness.record(self.due.elapsed(), 1);
        drop((entry, wheel));
        drop(remains);
        true
    }

    fn end(mut self, outcome: thread::Result<Flow>) {
        self.outcome = Some(match outcome {
            Ok(flow) => flow.map_err(|error| RunError::Failed(error.into())),
            Err(panic) => Err(RunError::Job(JobError::Panicked(
                panic_message(&*panic).into(),
            ))),
        });
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        let mut entry = self.entry.lock();
        if entry.stage == Stage::Over {
            return;
        }
        let (site, started, due) = (
            entry.site,
            entry.stage != Stage::Queued,
            entry.due().unwrap_or(self.due),
        );
        let mut schedule = entry.extra().schedule.take();
        drop(entry);

        let outcome = self
            .outcome
            .take()
            .unwrap_or(Err(RunError::Job(JobError::Abandoned)));
        let goes_on = !matches!(outcome, Ok(ControlFlow::Break(())));
        let result = outcome.map(drop);
        if let Err(error) = &result {
            tracing::warn!(resource = &*self.driver.name, %site, error = describe(error), "a timer's job failed");
        }
        let next = schedule.as_mut().filter(|_| goes_on).and_then(|schedule| {
            catch_unwind(AssertUnwindSafe(|| schedule.next(due, &result))).unwrap_or_else(|_| {
                tracing::error!(resource = &*self.driver.name, %site, "a timer's schedule panicked, which ends it");
                None
            })
        });

        let mut wheel = self.driver.wheel.lock();
        let mut entry = self.entry.lock();
        wheel.counts.failed += u64::from(result.is_err());
        entry.extra().runs += u64::from(started);
        let earlier = entry.extra().last.replace(result);
        let mut remains = None;
        match next {
            Some((at, skipped))
                if matches!(entry.stage, Stage::Running | Stage::Queued) && !wheel.closed =>
            {
                wheel.counts.missed += skipped;
                entry.extra().schedule = schedule.take();
                wheel.arm(&self.entry, &mut entry, at);
            }
            _ => {
                remains = wheel.end(&mut entry);
                entry.stage = Stage::Over;
            }
        }
        drop((entry, wheel));
        drop((earlier, remains));
    }
}
