//! The two kinds of executor, and the sort of job that each takes.

use std::future::Pending;

use futures_util::future::BoxFuture;
use metapool_core::Work;

/// Marks an [`Executor`](crate::Executor) that runs futures as tokio tasks.
#[derive(Debug)]
pub enum Tasks {}

/// Marks an [`Executor`](crate::Executor) that runs blocking closures on threads of its own.
#[derive(Debug)]
pub enum Threads {}

/// Takes jobs of either sort whose types have been erased.
pub(crate) enum Erased {}

/// Says that a kind of executor takes jobs of type `J`: futures for [`Tasks`], and closures
/// without arguments for [`Threads`].
#[diagnostic::on_unimplemented(
    message = "this kind of executor cannot run a `{J}`",
    note = "an `AsyncExecutor` takes futures and a `ThreadPool` takes closures; both must be `Send + 'static`"
)]
pub trait Runs<J>: sealed::Sealed + 'static {
    /// The job's result.
    type Output: Send + 'static;

    #[doc(hidden)]
    type Blocking: FnOnce() -> Self::Output + Send + 'static;

    #[doc(hidden)]
    type Future: Future<Output = Self::Output> + Send + 'static;

    #[doc(hidden)]
    const BLOCKS: bool;

    #[doc(hidden)]
    fn into_work(job: J) -> Work<Self::Blocking, Self::Future>;
}

impl<F: Future<Output: Send> + Send + 'static> Runs<F> for Tasks {
    type Output = F::Output;
    type Blocking = fn() -> F::Output;
    type Future = F;
    const BLOCKS: bool = false;

    fn into_work(job: F) -> Work<Self::Blocking, F> {
        Work::Future(job)
    }
}

impl<F: FnOnce() -> T + Send + 'static, T: Send + 'static> Runs<F> for Threads {
    type Output = T;
    type Blocking = F;
    type Future = Pending<T>;
    const BLOCKS: bool = true;

    fn into_work(job: F) -> Work<F, Self::Future> {
        Work::Blocking(job)
    }
}

impl Runs<Work> for Erased {
    type Output = ();
    type Blocking = Box<dyn FnOnce() + Send>;
    type Future = BoxFuture<'static, ()>;
    const BLOCKS: bool = true;

    fn into_work(job: Work) -> Work {
        job
    }
}

mod sealed {
    pub trait Sealed {}
    impl Sealed for super::Tasks {}
    impl Sealed for super::Threads {}
    impl Sealed for super::Erased {}
}
