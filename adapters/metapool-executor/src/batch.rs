//! Many jobs at once.

use std::fmt;
use std::future::poll_fn;
use std::panic::Location;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};

use futures_util::stream::{FuturesUnordered, StreamExt};
use metapool_core::{JobError, Rejected};

use crate::job::Cell;
use crate::{Executor, JobHandle, JobOptions, Runs};

impl<K> Executor<K> {
    /// Runs every job and returns their results in the same order. One that fails, or is refused
    /// and handed back, does not stop the others.
    ///
    /// If this call is dropped, the jobs that were accepted still run, and the rest do not.
    #[track_caller]
    pub fn run_all<J: Send + 'static>(
        &self,
        jobs: impl IntoIterator<Item = J>,
    ) -> impl Future<Output = Vec<Result<K::Output, Failure<J>>>> + Send
    where
        K: Runs<J>,
    {
        let (jobs, site) = (Vec::from_iter(jobs), Location::caller());
        async move {
            let mut submitted = Vec::with_capacity(jobs.len());
            for job in jobs {
                submitted.push(
                    self.engine
                        .submit::<K, J>(job, JobOptions::new(), site)
                        .await,
                );
            }
            let mut results = Vec::with_capacity(submitted.len());
            for job in submitted {
                results.push(match job {
                    Ok(handle) => handle.await.map_err(Failure::Job),
                    Err(rejected) => Err(Failure::Rejected(rejected)),
                });
            }
            results
        }
    }

    /// Runs the jobs until one returns `Ok`, and [cancels](JobHandle::cancel) the rest.
    ///
    /// If this call is dropped, all are cancelled.
    #[track_caller]
    pub fn first_success<J: Send + 'static, T: Send + 'static, E: Send + 'static>(
        &self,
        jobs: impl IntoIterator<Item = J>,
    ) -> impl Future<Output = Result<T, AllFailed<J, E>>> + Send
    where
        K: Runs<J, Output = Result<T, E>>,
    {
        let (jobs, site) = (Vec::from_iter(jobs), Location::caller());
        async move {
            let mut race = Race {
                running: FuturesUnordered::new(),
                failures: Vec::new(),
            };
            for job in jobs {
                // It is an entrant already, since it may start, in the winner's slot for one,
                // before its submission has returned.
                let cell = Cell::<K, J>::new(job, self.engine.capture());
                let entrant = Entrant(JobHandle::new(cell.clone(), self.engine.clone()));
                let mut submission = pin!(self.engine.submit_cell(cell, JobOptions::new(), site));
                // An early winner must not wait for the last job to find room.
                let step = poll_fn(|cx| match race.poll_winner(cx) {
                    Poll::Ready(Some(winner)) => Poll::Ready(Ok(winner)),
                    _ => submission.as_mut().poll(cx).map(Err),
                });
                match step.await {
                    Ok(winner) => return Ok(winner),
                    Err(Ok(_)) => race.running.push(entrant),
                    Err(Err(rejected)) => race.failures.push(Failure::Rejected(rejected)),
                }
            }
            let winner = poll_fn(|cx| race.poll_winner(cx)).await;
            winner.ok_or(AllFailed {
                failures: race.failures,
            })
        }
    }
}

struct Race<J, T, E> {
    running: FuturesUnordered<Entrant<Result<T, E>>>,
    failures: Vec<Failure<J, E>>,
}

impl<J, T, E> Race<J, T, E> {
    /// `None` once no job is running.
    fn poll_winner(&mut self, cx: &mut Context<'_>) -> Poll<Option<T>> {
        while let Some(result) = std::task::ready!(self.running.poll_next_unpin(cx)) {
            self.failures.push(match result {
                Ok(Ok(winner)) => return Poll::Ready(Some(winner)),
                Ok(Err(error)) => Failure::Returned(error),
                Err(error) => Failure::Job(error),
            });
        }
        Poll::Ready(None)
    }
}

/// A job that is cancelled when its race ends.
struct Entrant<T>(JobHandle<T>);

impl<T> Future for Entrant<T> {
    type Output = Result<T, JobError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.0).poll(cx)
    }
}

impl<T> Drop for Entrant<T> {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

/// Why one of several jobs gave no value.
pub enum Failure<J, E = std::convert::Infallible> {
    /// It was refused, and is handed back.
    Rejected(Rejected<J>),
    /// It was accepted, but did not run to its end.
    Job(JobError),
    /// It returned this error, in [`first_success`](Executor::first_success).
    Returned(E),
}

impl<J, E: fmt::Debug> fmt::Debug for Failure<J, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rejected(rejected) => rejected.fmt(f),
            Self::Job(error) => f.debug_tuple("Job").field(error).finish(),
            Self::Returned(error) => f.debug_tuple("Returned").field(error).finish(),
        }
    }
}

impl<J, E: fmt::Display> fmt::Display for Failure<J, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rejected(rejected) => rejected.fmt(f),
            Self::Job(error) => error.fmt(f),
            Self::Returned(error) => error.fmt(f),
        }
    }
}

impl<J, E: fmt::Debug + fmt::Display> std::error::Error for Failure<J, E> {}

/// No job of [`first_success`](Executor::first_success) succeeded.
#[non_exhaustive]
pub struct AllFailed<J, E> {
    /// One for each job, in the order in which they failed.
    pub failures: Vec<Failure<J, E>>,
}

impl<J, E: fmt::Debug> fmt::Debug for AllFailed<J, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("AllFailed").field(&self.failures).finish()
    }
}

impl<J, E: fmt::Display> fmt::Display for AllFailed<J, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.failures.first() {
            Some(first) => write!(
                f,
                "all {} jobs failed; the first: {first}",
                self.failures.len()
            ),
            None => f.write_str("there were no jobs to run"),
        }
    }
}

impl<J, E: fmt::Debug + fmt::Display> std::error::Error for AllFailed<J, E> {}
