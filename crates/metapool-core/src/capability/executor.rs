//! The contract of an executor, whatever runs its jobs.

mod context;
mod error;

use std::fmt;
use std::panic::Location;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;

pub use self::context::{ContextHook, JobContext};
pub use self::error::{JobError, Rejected, SubmitError, SubmitErrorKind};

/// Accepts futures and blocking closures. It has no way to shut down: that is the manager's job.
///
/// These are the methods that an executor implements. Its users call `submit` and
/// `submit_blocking`, which every `dyn ManagedExecutor` has.
#[async_trait]
pub trait ManagedExecutor: Send + Sync {
    /// Takes a place in the queue on behalf of `caller`, as the rejection policy allows. The
    /// policy also applies to the job that fills it.
    ///
    /// Safe to cancel: no place is taken.
    async fn reserve_for(
        &self,
        caller: &'static Location<'static>,
    ) -> Result<Box<dyn QueuePlace>, SubmitError>;

    /// Waits in line for a place, however long it takes and whatever the rejection policy, for a
    /// job that has nobody to be handed back to. The job that fills it is never discarded.
    ///
    /// It fails only if the executor is not running. No limit applies to these waits, so a resource
    /// should have one at a time. Safe to cancel: no place is taken.
    async fn wait_for_place(
        &self,
        caller: &'static Location<'static>,
    ) -> Result<Box<dyn QueuePlace>, SubmitError>;

    /// What a job submitted from here and now would carry with it.
    fn capture(&self) -> JobContext {
        JobContext::capture(&[])
    }

    /// Whether shutdown has begun, so that a long job can wind up.
    fn is_shutting_down(&self) -> bool;
}

/// A place in an executor's queue. Dropping it gives the place back.
pub trait QueuePlace: Send {
    /// Queues `work`, which then runs whether or not the returned future is polled or kept.
    ///
    /// The future tells how it ended. Work that will never run is dropped.
    fn fill(
        self: Box<Self>,
        work: Work,
        context: JobContext,
    ) -> BoxFuture<'static, Result<(), JobError>>;
}

/// A job of either sort.
pub enum Work<B = Box<dyn FnOnce() + Send>, F = BoxFuture<'static, ()>> {
    /// A closure that may block. It never runs on an async worker thread.
    Blocking(B),
    /// A future.
    Future(F),
}

impl<B, F> fmt::Debug for Work<B, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Blocking(_) => "Blocking",
            Self::Future(_) => "Future",
        })
    }
}

impl dyn ManagedExecutor {
    /// Submits a future, and returns once it has been accepted. A refused one is handed back.
    ///
    /// If this call is cancelled, the job is dropped without having run.
    #[track_caller]
    pub fn submit<F>(
        &self,
        job: F,
    ) -> impl Future<Output = Result<Accepted<F::Output>, Rejected<F>>> + Send
    where
        F: Future<Output: Send> + Send + 'static,
    {
        self.accept(job, Location::caller(), |job, output| {
            Work::Future(Box::pin(async move {
                let value = job.await;
                *output.lock() = Some(value);
            }))
        })
    }

    /// Submits a closure that may block. In all else it is like `submit`.
    #[track_caller]
    pub fn submit_blocking<F, T>(
        &self,
        job: F,
    ) -> impl Future<Output = Result<Accepted<T>, Rejected<F>>> + Send
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        self.accept(job, Location::caller(), |job, output| {
            Work::Blocking(Box::new(move || {
                let value = job();
                *output.lock() = Some(value);
            }))
        })
    }

    async fn accept<J, T>(
        &self,
        job: J,
        caller: &'static Location<'static>,
        erase: fn(J, Arc<Mutex<Option<T>>>) -> Work,
    ) -> Result<Accepted<T>, Rejected<J>> {
        match self.reserve_for(caller).await {
            Ok(place) => {
                let output = Arc::new(Mutex::new(None));
                Ok(Accepted {
                    end: place.fill(erase(job, output.clone()), self.capture()),
                    output,
                })
            }
            Err(error) => Err(Rejected::new(job, error)),
        }
    }
}

impl fmt::Debug for dyn ManagedExecutor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ManagedExecutor").finish_non_exhaustive()
    }
}

/// A job that a [`ManagedExecutor`] has accepted. Await it for the result; the job runs even if
/// this is dropped.
pub struct Accepted<T> {
    end: BoxFuture<'static, Result<(), JobError>>,
    output: Arc<Mutex<Option<T>>>,
}

impl<T> Future for Accepted<T> {
    type Output = Result<T, JobError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        ready!(self.end.as_mut().poll(cx))?;
        Poll::Ready(self.output.lock().take().ok_or(JobError::Abandoned))
    }
}

impl<T> fmt::Debug for Accepted<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Accepted").finish_non_exhaustive()
    }
}
