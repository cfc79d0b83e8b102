use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use metapool_core::JobError;

use super::{Outcome, block_on};
use crate::engine::Engine;

/// An accepted job. Await it for the job's result, which always comes: a job that panics, or is
/// discarded, cancelled or abandoned, gives a [`JobError`].
///
/// Dropping the handle does not stop the job, so awaiting it is safe to cancel.
pub struct JobHandle<T> {
    job: Arc<dyn Outcome<T>>,
    engine: Arc<Engine>,
}

impl<T> JobHandle<T> {
    pub(crate) fn new(job: Arc<dyn Outcome<T>>, engine: Arc<Engine>) -> Self {
        Self { job, engine }
    }

    /// Cancels the job. A queued one never runs, and a running future is dropped at its next await.
    /// A blocking job that has begun runs to its end and gives its result.
    pub fn cancel(&self) {
        if !self.job.is_finished() && !self.engine.lock().cancel(&*self.job) {
            self.job.interrupt();
        }
    }

    /// Whether the result is there.
    pub fn is_finished(&self) -> bool {
        self.job.is_finished()
    }

    /// Blocks this thread until the result is there. It is for plain threads and blocking jobs;
    /// async code awaits the handle.
    ///
    /// A job of the same thread pool runs the job itself if it is still queued.
    pub fn blocking_join(self) -> Result<T, JobError> {
        self.engine.help_with(&*self.job);
        block_on(self)
    }
}

impl<T> Future for JobHandle<T> {
    type Output = Result<T, JobError>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let (poll, queued) = self.job.poll_result(cx.waker());
        if queued && let Some(parent) = self.engine.calling_job() {
            self.engine.lock().await_from(parent.ticket, &*self.job);
        }
        poll
    }
}

impl<T> fmt::Debug for JobHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JobHandle")
            .field("finished", &self.is_finished())
            .finish()
    }
}
