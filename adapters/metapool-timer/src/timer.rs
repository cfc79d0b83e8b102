use std::fmt::{self, Display};
use std::panic::Location;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use metapool_core::{Rejected, SubmitError, SubmitErrorKind, Work, instant_after};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::driver::Driver;
use crate::entry::{Entry, EntryRef, Extra, Many, Once, Run, Source, Stage};
use crate::{Outcome, Schedule, TimerBuilder, TimerHandle};

pub(crate) struct Shared {
    pub(crate) name: Arc<str>,
    pub(crate) max_pending: AtomicUsize,
    pub(crate) driver: OnceLock<Arc<Driver>>,
}

/// Sets timers. It is cheap to clone, and works from any thread.
///
/// Setting and cancelling take constant time and never wait. A job carries the `tracing` span that
/// it was set in, and is handed back if it is refused. It never runs early; it runs late by up to a
/// millisecond, and by however long its executor makes it wait.
#[derive(Clone)]
pub struct Timer {
    shared: Arc<Shared>,
    key: Option<(Arc<str>, OnDuplicate)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum OnDuplicate {
    Keep,
    Replace,
}

impl Timer {
    /// Begins a timer resource named `name`.
    pub fn builder(name: impl Into<String>) -> TimerBuilder {
        TimerBuilder::new(name.into())
    }

    pub(crate) fn new(shared: Arc<Shared>) -> Self {
        Self { shared, key: None }
    }

    /// The resource's name.
    pub fn name(&self) -> &str {
        &self.shared.name
    }

    /// Sets timers under `key`. While one is pending, another is refused as a
    /// [`Duplicate`](SubmitErrorKind::Duplicate).
    ///
    /// A one-shot timer holds its key until its job begins, and a periodic one until it ends.
    #[must_use]
    pub fn single(&self, key: impl Display) -> Self {
        self.keyed(key, OnDuplicate::Keep)
    }

    /// Sets timers under `key`. Each cancels the one that is pending with that key.
    #[must_use]
    pub fn replace(&self, key: impl Display) -> Self {
        self.keyed(key, OnDuplicate::Replace)
    }

    fn keyed(&self, key: impl Display, rule: OnDuplicate) -> Self {
        Self {
            shared: self.shared.clone(),
            key: Some((key.to_string().into(), rule)),
        }
    }

    /// Runs a future once, after `delay`.
    #[track_caller]
    pub fn once<F>(&self, delay: Duration, job: F) -> Result<TimerHandle, Rejected<F>>
    where
        F: Future<Output: Outcome> + Send + 'static,
    {
        let wrap = |job: F| -> Run { Work::Future(Box::pin(async { job.await.into_flow() })) };
        self.set(Some(instant_after(delay)), None, job, |job| Once {
            job: Some(job),
            wrap,
        })
    }

    /// Runs a closure that may block once, after `delay`.
    #[track_caller]
    pub fn once_blocking<F, T>(&self, delay: Duration, job: F) -> Result<TimerHandle, Rejected<F>>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Outcome,
    {
        let wrap = |job: F| -> Run { Work::Blocking(Box::new(|| job().into_flow())) };
        self.set(Some(instant_after(delay)), None, job, |job| Once {
            job: Some(job),
            wrap,
        })
    }

    /// Runs the futures that `job` makes, on `schedule`. The series goes on after an error or a
    /// panic, and ends when a run returns [`ControlFlow::Break`](std::ops::ControlFlow::Break).
    #[track_caller]
    pub fn repeat<F, R>(&self, mut schedule: Schedule, job: F) -> Result<TimerHandle, Rejected<F>>
    where
        F: FnMut() -> R + Send + 'static,
        R: Future<Output: Outcome> + Send + 'static,
    {
        let wrap = |job: Arc<Mutex<F>>| -> Run {
            Work::Future(Box::pin(async move {
                let run = job.lock()();
                run.await.into_flow()
            }))
        };
        self.set(schedule.first(), Some(schedule), job, |job| {
            Many::new(job, wrap)
        })
    }

    /// Like [`repeat`](Self::repeat), for a closure that may block.
    #[track_caller]
    pub fn repeat_blocking<F, T>(
        &self,
        mut schedule: Schedule,
        job: F,
    ) -> Result<TimerHandle, Rejected<F>>
    where
        F: FnMut() -> T + Send + 'static,
        T: Outcome,
    {
        let wrap = |job: Arc<Mutex<F>>| -> Run {
            Work::Blocking(Box::new(move || job.lock()().into_flow()))
        };
        self.set(schedule.first(), Some(schedule), job, |job| {
            Many::new(job, wrap)
        })
    }

    /// Sets a timer for `at`, or one that ends at once if its schedule has no first run.
    #[track_caller]
    fn set<J, S: Source + 'static>(
        &self,
        at: Option<Instant>,
        schedule: Option<Schedule>,
        job: J,
        source: impl FnOnce(J) -> S,
    ) -> Result<TimerHandle, Rejected<J>> {
        let refuse = |job, kind| {
            Err(Rejected::new(
                job,
                SubmitError::new(self.shared.name.clone(), kind),
            ))
        };
        let Some(driver) = self.shared.driver.get() else {
            return refuse(job, SubmitErrorKind::NotStarted);
        };
        let (context, key) = (
            driver.executor.capture(),
            self.key.as_ref().map(|(key, _)| key),
        );
        let periodic = schedule.is_some();
        let extra = (periodic || key.is_some() || !context.is_empty()).then(|| {
            Box::new(Extra {
                context,
                key: key.cloned(),
                periodic,
                schedule,
                ..Extra::default()
            })
        });

        let mut wheel = driver.wheel.lock();
        let holder = key.and_then(|key| wheel.keys.get(key)).cloned();
        if wheel.closed {
            return refuse(job, SubmitErrorKind::Closed);
        } else if holder.is_some() && matches!(self.key, Some((_, OnDuplicate::Keep))) {
            return refuse(job, SubmitErrorKind::Duplicate);
        } else if wheel.pending()
            >= self.shared.max_pending.load(Relaxed) + usize::from(holder.is_some())
        {
            return refuse(job, SubmitErrorKind::Full);
        }
        let replaced = holder
            .as_ref()
            .and_then(|holder| wheel.end(&mut holder.lock()));
        wheel.counts.cancelled += u64::from(replaced.is_some());

        let site = Location::caller();
        let entry: EntryRef = Arc::new(Mutex::new(Entry {
            stage: Stage::Loose,
            site,
            extra,
            source: source(job),
        }));
        if let Some(key) = key {
            wheel.keys.insert(key.clone(), entry.clone());
        }
        let mut unused = None;
        match at {
            Some(at) => wheel.arm(&entry, &mut entry.lock(), at),
            None => unused = wheel.end(&mut entry.lock()),
        }
        drop(wheel);
        drop((replaced, unused));
        Ok(TimerHandle {
            entry,
            driver: driver.clone(),
        })
    }
}

impl fmt::Debug for Timer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Timer")
            .field("name", &self.name())
            .finish_non_exhaustive()
    }
}
