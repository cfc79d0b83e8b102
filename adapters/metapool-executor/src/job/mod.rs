//! A job: its closure or future, then its result, in one allocation.

mod cell;
mod frame;
mod handle;
mod park;

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::task::{Poll, Waker};

use futures_util::future::BoxFuture;
use metapool_core::{JobContext, JobError};

pub(crate) use self::cell::Cell;
pub(crate) use self::frame::Frame;
pub use self::handle::JobHandle;
pub(crate) use self::park::{block_on, block_until, thread_waker};

/// Called when a job has ended, with whether it panicked, and before its handle hears of it. So
/// whoever has a job's result also finds its slot and its key free.
pub(crate) type Done<'a> = &'a mut (dyn FnMut(bool) + Send);

/// A job as its executor sees it.
pub(crate) trait Job: Send + Sync {
    fn header(&self) -> &Header;

    /// Runs the job on this thread, which may be blocked.
    fn run(&self, frame: Frame, done: Done<'_>);

    /// Runs the job without blocking this thread.
    fn drive<'a>(&'a self, frame: Frame, done: Done<'a>) -> BoxFuture<'a, ()>;

    /// Ends the job with `error` now, unless it has ended.
    fn fail(&self, error: JobError);

    /// Asks a job that has been given to a worker to stop, if it is a future or has not begun.
    fn interrupt(&self);
}

/// A job as its handle sees it.
pub(crate) trait Outcome<T>: Job {
    /// Takes the result. While there is none, says whether the job is yet to start.
    fn poll_result(&self, waker: &Waker) -> (Poll<Result<T, JobError>>, bool);

    fn is_finished(&self) -> bool;
}

pub(crate) struct Header {
    pub(crate) context: JobContext,
    /// Where the ledger keeps, or kept, the job's entry. Used only under the ledger's lock.
    index: AtomicU32,
}

impl Header {
    pub(crate) fn index(&self) -> u32 {
        self.index.load(Relaxed)
    }

    pub(crate) fn set_index(&self, index: u32) {
        self.index.store(index, Relaxed);
    }
}
