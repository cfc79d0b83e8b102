//! One timer. There may be millions, so what most of them do without is kept apart.

use std::ops::ControlFlow;
use std::panic::Location;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use metapool_core::{BoxError, JobContext, Work};
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::time::delay_queue;

use crate::{RunResult, Schedule};

pub(crate) type Site = &'static Location<'static>;
pub(crate) type Flow = Result<ControlFlow<()>, BoxError>;
pub(crate) type Run = Work<Box<dyn FnOnce() -> Flow + Send>, BoxFuture<'static, Flow>>;

/// Locked after the wheel, if both are. The stage changes only under both locks.
pub(crate) type EntryRef = Arc<Mutex<Entry<dyn Source>>>;

pub(crate) struct Entry<S: ?Sized> {
    pub(crate) stage: Stage,
    pub(crate) site: Site,
    pub(crate) extra: Option<Box<Extra>>,
    pub(crate) source: S,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    /// On the wheel. `order` ranks timers that fall due in the same millisecond.
    Armed {
        slot: delay_queue::Key,
        order: u32,
    },
    /// On its way onto the wheel or off it.
    Loose,
    /// Waiting for room in the executor, at this turn.
    Due(u64),
    /// In the executor's queue.
    Queued,
    Running,
    /// Running, with no run to follow.
    RunningLast,
    Over,
}

#[derive(Default)]
pub(crate) struct Extra {
    pub(crate) context: JobContext,
    /// Present for as long as the timer holds the key.
    pub(crate) key: Option<Arc<str>>,
    pub(crate) periodic: bool,
    /// Taken out while it works out the next run, which may call the user's code.
    pub(crate) schedule: Option<Schedule>,
    /// The exact time of the next run: for a periodic job, or a time past the wheel's horizon.
    pub(crate) due: Option<Instant>,
    pub(crate) last: Option<RunResult>,
    pub(crate) runs: u64,
}

impl Entry<dyn Source> {
    pub(crate) fn extra(&mut self) -> &mut Extra {
        self.extra.get_or_insert_default()
    }

    pub(crate) fn is_periodic(&self) -> bool {
        self.extra.as_ref().is_some_and(|extra| extra.periodic)
    }

    pub(crate) fn due(&self) -> Option<Instant> {
        self.extra.as_ref()?.due
    }
}

/// Holds the user's job. Neither method runs or drops any of the user's code, so both may be
/// called under a lock.
pub(crate) trait Source: Send {
    /// Gives the job up, as its last run.
    fn take(&mut self) -> Option<Run>;

    /// The next run.
    fn next(&mut self) -> Option<Run> {
        self.take()
    }
}

/// A job that runs once. `wrap` is a closure without captures, so it takes no room.
pub(crate) struct Once<J, W> {
    pub(crate) job: Option<J>,
    pub(crate) wrap: W,
}

impl<J: Send, W: Fn(J) -> Run + Send> Source for Once<J, W> {
    fn take(&mut self) -> Option<Run> {
        self.job.take().map(&self.wrap)
    }
}

/// A job that runs many times. Its runs never overlap, so its lock is never contended.
pub(crate) struct Many<J, W>(Once<Arc<Mutex<J>>, W>);

impl<J, W> Many<J, W> {
    pub(crate) fn new(job: J, wrap: W) -> Self {
        Self(Once {
            job: Some(Arc::new(Mutex::new(job))),
            wrap,
        })
    }
}

impl<J: Send, W: Fn(Arc<Mutex<J>>) -> Run + Send> Source for Many<J, W> {
    fn take(&mut self) -> Option<Run> {
        self.0.take()
    }

    fn next(&mut self) -> Option<Run> {
        self.0.job.clone().map(&self.0.wrap)
    }
}
