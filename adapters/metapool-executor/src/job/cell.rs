use std::future::poll_fn;
use std::marker::PhantomData;
use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::task::{Poll, Waker};

use futures_util::future::BoxFuture;
use metapool_core::{JobContext, JobError, Work, panic_message};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::{Done, Frame, Header, Job, Outcome, block_on};
use crate::Runs;

pub(crate) struct Cell<K: Runs<J>, J> {
    header: Header,
    inner: Mutex<Inner<J, K::Output>>,
    kind: PhantomData<fn() -> K>,
}

struct Inner<J, T> {
    stage: Stage<J, T>,
    interrupted: bool,
    /// Whoever awaits the handle.
    watcher: Option<Waker>,
}

enum Stage<J, T> {
    Queued(J),
    /// With the waker of the worker, once a future has been pending.
    Running(Option<Waker>),
    Finished(Result<T, JobError>),
    Taken,
}

impl<K: Runs<J>, J: Send + 'static> Cell<K, J> {
    pub(crate) fn new(job: J, context: JobContext) -> Arc<Self> {
        Arc::new(Self {
            header: Header {
                context,
                index: AtomicU32::new(u32::MAX),
            },
            inner: Mutex::new(Inner {
                stage: Stage::Queued(job),
                interrupted: false,
                watcher: None,
            }),
            kind: PhantomData,
        })
    }

    /// Takes back a job that was refused.
    pub(crate) fn reclaim(&self) -> J {
        match mem::replace(&mut self.inner.lock().stage, Stage::Taken) {
            Stage::Queued(job) => job,
            _ => unreachable!("the ledger neither starts nor fails a job that it refuses"),
        }
    }

    /// Takes the job to run it, unless it was cancelled or abandoned on the way to its worker.
    fn begin(&self) -> Result<Work<K::Blocking, K::Future>, JobError> {
        let mut inner = self.inner.lock();
        if inner.interrupted {
            return Err(JobError::Cancelled);
        }
        match mem::replace(&mut inner.stage, Stage::Running(None)) {
            Stage::Queued(job) => Ok(K::into_work(job)),
            _ => unreachable!("a job is given to one worker, and failing it interrupts it"),
        }
    }

    async fn poll_to_end(&self, future: K::Future, frame: Frame) -> Result<K::Output, JobError> {
        let frame = Frame {
            blocking: false,
            ..frame
        };
        let context = &self.header.context;
        let mut slot = pin!(Some(future));
        let mut watched = false;
        poll_fn(|cx| {
            let poll = match slot.as_mut().as_pin_mut() {
                Some(future) if !(watched && self.inner.lock().interrupted) => {
                    shielded(frame, context, || future.poll(cx))
                }
                _ => Err(JobError::Cancelled),
            };
            let result = match poll {
                Ok(Poll::Ready(output)) => Ok(output),
                Err(error) => Err(error),
                Ok(Poll::Pending) if self.watch(cx.waker()) => {
                    watched = true;
                    return Poll::Pending;
                }
                Ok(Poll::Pending) => Err(JobError::Cancelled),
            };
            // Its destructors are part of the job: they may panic, or submit follow-up work.
            Poll::Ready(shielded(frame, context, || slot.set(None)).and(result))
        })
        .await
    }

    /// Arranges for an interrupt to wake the worker. False if one has come already.
    fn watch(&self, worker: &Waker) -> bool {
        let mut inner = self.inner.lock();
        if let Stage::Running(waker) = &mut inner.stage {
            register(waker, worker);
        }
        !inner.interrupted
    }

    /// Runs a blocking job for an async worker. Tokio's blocking pool would not do: a runtime
    /// waits for it when dropped, so a stuck job would keep the process alive.
    async fn call_aside(&self, call: K::Blocking, frame: Frame) -> Result<K::Output, JobError> {
        let (sender, receiver) = oneshot::channel();
        let (context, runtime) = (
            self.header.context.clone(),
            tokio::runtime::Handle::current(),
        );
        let thread = std::thread::Builder::new()
            .name("metapool-blocking".to_owned())
            .spawn(move || {
                let _runtime = runtime.enter();
                drop(sender.send(shielded(
                    Frame {
                        blocking: true,
                        ..frame
                    },
                    &context,
                    call,
                )));
            });
        thread.map_err(|error| {
            JobError::Panicked(format!("no thread could be started: {error}").into())
        })?;
        receiver.await.unwrap_or(Err(JobError::Abandoned))
    }

    fn end(&self, result: Result<K::Output, JobError>, done: Done<'_>) {
        done(matches!(result, Err(JobError::Panicked(_))));
        self.publish(result, false);
    }

    /// The first result stands.
    fn publish(&self, result: Result<K::Output, JobError>, interrupt: bool) {
        let mut inner = self.inner.lock();
        inner.interrupted |= interrupt;
        let mut displaced = Stage::Finished(result);
        if matches!(inner.stage, Stage::Queued(_) | Stage::Running(_)) {
            mem::swap(&mut inner.stage, &mut displaced);
        }
        let watcher = inner.watcher.take();
        drop(inner);
        match displaced {
            Stage::Running(Some(worker)) if interrupt => worker.wake(),
            Stage::Running(_) => {}
            unused => drop(catch_unwind(AssertUnwindSafe(|| drop(unused)))),
        }
        if let Some(watcher) = watcher {
            watcher.wake();
        }
    }
}

/// Runs a piece of a job, in its context, and turns a panic into its error.
fn shielded<T>(frame: Frame, context: &JobContext, run: impl FnOnce() -> T) -> Result<T, JobError> {
    let outcome = frame.scope(|| catch_unwind(AssertUnwindSafe(|| context.scope(run))));
    outcome.map_err(|panic| JobError::Panicked(panic_message(&*panic).into()))
}

fn register(slot: &mut Option<Waker>, waker: &Waker) {
    match slot {
        Some(known) => known.clone_from(waker),
        None => *slot = Some(waker.clone()),
    }
}

impl<K: Runs<J>, J: Send + 'static> Job for Cell<K, J> {
    fn header(&self) -> &Header {
        &self.header
    }

    fn run(&self, frame: Frame, done: Done<'_>) {
        let result = self.begin().and_then(|work| match work {
            Work::Blocking(call) => shielded(
                Frame {
                    blocking: true,
                    ..frame
                },
                &self.header.context,
                call,
            ),
            Work::Future(future) => block_on(self.poll_to_end(future, frame)),
        });
        self.end(result, done);
    }

    fn drive<'a>(&'a self, frame: Frame, done: Done<'a>) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            let result = match self.begin() {
                Ok(Work::Future(future)) => self.poll_to_end(future, frame).await,
                Ok(Work::Blocking(call)) => Box::pin(self.call_aside(call, frame)).await,
                Err(error) => Err(error),
            };
            self.end(result, done);
        })
    }

    fn fail(&self, error: JobError) {
        self.publish(Err(error), true);
    }

    fn interrupt(&self) {
        let mut inner = self.inner.lock();
        inner.interrupted = true;
        if let Stage::Running(worker) = &mut inner.stage
            && let Some(worker) = worker.take()
        {
            drop(inner);
            worker.wake();
        }
    }
}

impl<K: Runs<J>, J: Send + 'static> Outcome<K::Output> for Cell<K, J> {
    fn poll_result(&self, waker: &Waker) -> (Poll<Result<K::Output, JobError>>, bool) {
        let mut inner = self.inner.lock();
        if matches!(inner.stage, Stage::Queued(_) | Stage::Running(_)) {
            register(&mut inner.watcher, waker);
            return (Poll::Pending, matches!(inner.stage, Stage::Queued(_)));
        }
        match mem::replace(&mut inner.stage, Stage::Taken) {
            Stage::Finished(result) => (Poll::Ready(result), false),
            _ => panic!("a `JobHandle` was polled after it had given its result"),
        }
    }

    fn is_finished(&self) -> bool {
        matches!(self.inner.lock().stage, Stage::Finished(_) | Stage::Taken)
    }
}
