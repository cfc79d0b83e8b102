//! Runs a backend's code so that neither a panic nor a hang in it can hurt the pool.

use std::fmt;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use metapool_core::{BoxError, SharedError, panic_message};
use tokio::runtime::Handle;
use tokio::time::{Sleep, sleep};

use super::{Backend, Fault, Pool, Reason};
use crate::admission::Core;
use crate::admission::clock::Nanos;

/// How a hook went wrong.
pub(super) enum Mishap<E> {
    Failed(E),
    Panicked(&'static str, String),
    TimedOut(&'static str, Nanos),
}

impl<E: Into<BoxError>> Mishap<E> {
    /// Why the object is retired. `failed` is the reason if the hook returned an error.
    pub(super) fn reason(&self, failed: Reason) -> Reason {
        match self {
            Self::Failed(_) => failed,
            Self::Panicked(..) => Reason::Panicked,
            Self::TimedOut(..) => Reason::Unresponsive,
        }
    }

    pub(super) fn fault<B: Backend<Error = E>>(&self, backend: &B) -> Fault {
        match self {
            Self::Failed(error) => {
                catch::<_, E>("fault", || backend.fault(error)).unwrap_or(Fault::Down)
            }
            Self::Panicked(..) => Fault::Down,
            Self::TimedOut(..) => Fault::Unresponsive,
        }
    }

    pub(super) fn into_error(self) -> BoxError {
        match self {
            Self::Failed(error) => error.into(),
            Self::Panicked(hook, message) => {
                Box::new(HookError(format!("`{hook}` panicked: {message}")))
            }
            Self::TimedOut(hook, limit) => Box::new(HookError(format!(
                "`{hook}` got no answer in {:.1?}",
                Duration::from_nanos(limit)
            ))),
        }
    }

    pub(super) fn into_shared(self) -> SharedError {
        Arc::from(self.into_error())
    }
}

#[derive(Debug)]
pub(super) struct HookError(pub(super) String);

impl fmt::Display for HookError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for HookError {}

#[inline]
pub(super) fn catch<T, E>(hook: &'static str, call: impl FnOnce() -> T) -> Result<T, Mishap<E>> {
    catch_unwind(AssertUnwindSafe(call))
        .map_err(|panic| Mishap::Panicked(hook, panic_message(&*panic)))
}

/// Calls a hook that has no result, and logs its panic.
pub(super) fn notify<B: Backend>(core: &Core<Pool<B>>, hook: &'static str, call: impl FnOnce()) {
    if let Err(mishap) = catch::<_, HookError>(hook, call) {
        tracing::warn!(resource = %core.name, cause = %mishap.into_error(), "a hook went wrong");
    }
}

/// Runs a hook. `limit` is asked for, and a timer set, only if it has to wait.
#[inline]
pub(super) async fn run<T, E, F: Future<Output = Result<T, E>>>(
    hook: &'static str,
    start: impl FnOnce() -> F,
    limit: impl FnOnce() -> Nanos,
) -> Result<T, Mishap<E>> {
    let mut future = pin!(catch(hook, start)?);
    let mut timer = pin!(None::<Sleep>);
    let (mut limit, mut allowed) = (Some(limit), 0);
    poll_fn(|cx| {
        if let Poll::Ready(output) = catch(hook, || future.as_mut().poll(cx))? {
            return Poll::Ready(output.map_err(Mishap::Failed));
        }
        if let Some(limit) = limit.take() {
            allowed = limit();
            timer.set(Some(sleep(Duration::from_nanos(allowed))));
        }
        let expired = timer
            .as_mut()
            .as_pin_mut()
            .is_some_and(|timer| timer.poll(cx).is_ready());
        if expired {
            Poll::Ready(Err(Mishap::TimedOut(hook, allowed)))
        } else {
            Poll::Pending
        }
    })
    .await
}

/// Polls `future` once, in the pool's runtime, whatever thread this is. `None` if it has to wait.
pub(super) fn poll_here<B: Backend, F: Future + Unpin>(
    core: &Core<Pool<B>>,
    future: &mut F,
) -> Option<F::Output> {
    // Without a runtime, timers and sockets panic. `finish` will drop the future unpolled.
    if core.is_deserted() {
        return None;
    }
    let _runtime = match (core.runtime.get(), Handle::try_current()) {
        // A lease was kept in a thread-local. To enter a runtime now would abort the process.
        (_, Err(error)) if error.is_thread_local_destroyed() => return None,
        (Some(ours), Ok(current)) if ours.id() == current.id() => None,
        (ours, _) => ours.map(Handle::enter),
    };
    // It may also go at this very moment, and we are in a `Drop`.
    match catch_unwind(AssertUnwindSafe(|| {
        Pin::new(future).poll(&mut Context::from_waker(Waker::noop()))
    })) {
        Ok(Poll::Ready(output)) => Some(output),
        Ok(Poll::Pending) | Err(_) => None,
    }
}

/// Finishes `future` in a task. A forced close drops what is under way at that moment.
pub(super) fn finish<B: Backend>(
    core: &Core<Pool<B>>,
    future: impl Future<Output = ()> + Send + 'static,
) {
    let Some(runtime) = core.runtime.get() else {
        return;
    };
    let forced = core.layer.forced.clone();
    if forced.is_cancelled() {
        runtime.spawn(future);
    } else {
        runtime.spawn(forced.run_until_cancelled_owned(future));
    }
}
