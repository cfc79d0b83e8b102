use std::fmt;
use std::marker::PhantomData;
use std::panic::Location;
use std::sync::Arc;

use metapool_core::{Rejected, SubmitError};

use crate::engine::Engine;
use crate::ledger::Patience;
use crate::{JobHandle, JobOptions, Reservation, Runs, Tasks, Threads};

/// Runs futures on tokio, a limited number at a time: `kind: async`. See [`Executor`] for its methods.
pub type AsyncExecutor = Executor<Tasks>;

/// Runs blocking closures on threads of its own: `kind: threads`. See [`Executor`] for its methods.
pub type ThreadPool = Executor<Threads>;

/// The handle of an [`AsyncExecutor`] or a [`ThreadPool`]. It is cheap to clone.
///
/// Jobs start in the order accepted, and submitters that wait for room are served in order. An
/// accepted job runs even if its handle is dropped, and shutdown waits for it.
///
/// A job may submit to its own executor and wait for the result: it is never made to wait for room,
/// and it lends its slot to the job that it waits for.
pub struct Executor<K> {
    pub(crate) engine: Arc<Engine>,
    kind: PhantomData<fn() -> K>,
}

impl<K> Executor<K> {
    pub(crate) fn new(engine: Arc<Engine>) -> Self {
        Self {
            engine,
            kind: PhantomData,
        }
    }

    /// The resource's name.
    pub fn name(&self) -> &str {
        &self.engine.name
    }

    /// Submits a job, and returns its handle once it has been accepted. If the queue is full, the
    /// [`RejectionPolicy`](crate::RejectionPolicy) applies. A refused job is handed back.
    ///
    /// # Cancel safety
    ///
    /// If this call is dropped while it waits, the job is withdrawn, unless a worker has just
    /// started it. A future that the caller is running under `caller-runs` is dropped with it.
    #[track_caller]
    pub fn submit<J: Send + 'static>(
        &self,
        job: J,
    ) -> impl Future<Output = Result<JobHandle<K::Output>, Rejected<J>>> + Send
    where
        K: Runs<J>,
    {
        self.engine
            .submit::<K, J>(job, JobOptions::new(), Location::caller())
    }

    /// Like [`submit`](Self::submit), for a job with a key, priority, transfer or timeout.
    #[track_caller]
    pub fn submit_with<J: Send + 'static>(
        &self,
        options: JobOptions,
        job: J,
    ) -> impl Future<Output = Result<JobHandle<K::Output>, Rejected<J>>> + Send
    where
        K: Runs<J>,
    {
        self.engine.submit::<K, J>(job, options, Location::caller())
    }

    /// Submits a job if that takes no waiting, and otherwise hands it back.
    #[track_caller]
    pub fn try_submit<J: Send + 'static>(&self, job: J) -> Result<JobHandle<K::Output>, Rejected<J>>
    where
        K: Runs<J>,
    {
        self.engine
            .submit_sync::<K, J>(job, &JobOptions::new(), false, Location::caller())
    }

    /// Like [`submit`](Self::submit), for plain threads and blocking jobs: it blocks while it waits.
    #[track_caller]
    pub fn blocking_submit<J: Send + 'static>(
        &self,
        job: J,
    ) -> Result<JobHandle<K::Output>, Rejected<J>>
    where
        K: Runs<J>,
    {
        self.blocking_submit_with(JobOptions::new(), job)
    }

    /// Like [`submit_with`](Self::submit_with), for plain threads and blocking jobs.
    #[track_caller]
    pub fn blocking_submit_with<J: Send + 'static>(
        &self,
        options: JobOptions,
        job: J,
    ) -> Result<JobHandle<K::Output>, Rejected<J>>
    where
        K: Runs<J>,
    {
        self.engine
            .submit_sync::<K, J>(job, &options, true, Location::caller())
    }

    /// Takes a queue place ahead of time, so that a caller can commit to something knowing that
    /// its job will be run. A full queue is met as by [`submit`](Self::submit), except that
    /// under `caller-runs` it waits.
    ///
    /// Safe to cancel: no place is taken.
    #[track_caller]
    pub fn reserve(&self) -> impl Future<Output = Result<Reservation<K>, SubmitError>> + Send {
        let place = self.engine.reserve(Location::caller(), Patience::Waits);
        async { place.await.map(Reservation::new) }
    }

    /// Starts `section` at once, as a task of its own, so that it finishes even if the caller is
    /// cancelled. Shutdown waits for it, and it may submit jobs during the drain.
    ///
    /// It takes neither a slot nor a queue place. It is refused, without having been polled, if the
    /// executor is not running or 100,000 sections are in progress.
    #[track_caller]
    pub fn must_finish<F>(&self, section: F) -> Result<JobHandle<F::Output>, Rejected<F>>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        self.engine
            .start_section::<Tasks, F>(section, Location::caller())
    }

    /// Whether shutdown has begun, so that a long job can wind up.
    pub fn is_shutting_down(&self) -> bool {
        self.engine.is_shutting_down()
    }

    /// Waits until shutdown has begun. Safe to cancel.
    pub async fn shutting_down(&self) {
        self.engine.shutting_down().await;
    }
}

impl AsyncExecutor {
    /// Like [`submit`](Self::submit), for a closure that may block. It takes a slot like any job and
    /// runs on a new thread, so a [`ThreadPool`] is the place for many of them.
    #[track_caller]
    pub fn submit_blocking<F, T>(
        &self,
        job: F,
    ) -> impl Future<Output = Result<JobHandle<T>, Rejected<F>>> + Send
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        self.engine
            .submit::<Threads, F>(job, JobOptions::new(), Location::caller())
    }
}

impl<K> Clone for Executor<K> {
    fn clone(&self) -> Self {
        Self::new(self.engine.clone())
    }
}

impl<K> fmt::Debug for Executor<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Executor")
            .field("name", &self.name())
            .field("kind", &self.engine.kind)
            .finish()
    }
}
