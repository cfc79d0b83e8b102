//! From a caller's request to an object that is fit to lend.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Wake, Waker, ready};
use std::thread::{self, Thread};
use std::time::Instant;

use metapool_core::{AcquireError, AcquireErrorKind, Refusal, SharedError};
use tokio::task::coop;

use super::hook::{self, Mishap};
use super::{
    Backend, Chore, Item, Lease, Pool, PoolCore, Pooled, Reason, returns, standing, try_now,
};
use crate::Request;
use crate::admission::Waiter;
use crate::admission::clock::{Nanos, TICK};

pub(super) struct Checkout<'a, B: Backend> {
    core: &'a PoolCore<B>,
    waiter: Waiter,
    /// The hooks at work on the object that we were given.
    preparing: Option<Chore<B>>,
}

type Outcome<B> = Result<Lease<B>, AcquireError>;

impl<'a, B: Backend> Checkout<'a, B> {
    #[inline]
    pub(super) fn new(core: &'a PoolCore<B>, request: Request) -> Self {
        Self {
            core,
            waiter: Waiter::new(request.weight(1)),
            preparing: None,
        }
    }

    #[inline]
    fn lend(&self, mut entry: Pooled<B>) -> Lease<B> {
        entry.item.fresh = false;
        entry.lend(self.waiter.request.location);
        Lease(Some(entry))
    }

    /// Lends `entry` if nothing has to be waited for. Otherwise it is retired, or is being prepared.
    #[inline]
    fn inspect(&mut self, mut entry: Pooled<B>) -> Option<Lease<B>> {
        let pool = &self.core.layer;
        let window = pool.rules.validate_after();
        // An untimed use is known only to be within a tick or so of the last.
        let now = entry.begin(window != 0 && window < 2 * TICK);
        if let Some(reason) = pool.outdated(&entry.item, now) {
            self.waiter.retrying = true;
            returns::retire(entry, reason);
            return None;
        }
        let validate = needs_validation(pool, &entry.item, window, now);
        let Item { object, doubts, .. } = &mut entry.item;
        let ready = hook::catch::<_, ()>("activate", || {
            (!validate || matches!(try_now(|| pool.backend.validate(object)), Some(Ok(()))))
                && matches!(try_now(|| pool.backend.activate(object)), Some(Ok(())))
        });
        if matches!(ready, Ok(true)) {
            if validate {
                *doubts = pool.doubts.load(Relaxed);
            }
            return Some(self.lend(entry));
        }
        self.begin_preparing(entry, validate);
        None
    }

    #[inline(never)]
    fn begin_preparing(&mut self, mut entry: Pooled<B>, validate: bool) {
        let spare = entry.item.checkout.take();
        self.preparing = Some(returns::chore(spare, prepare(entry, validate)));
    }

    /// `None` means that the object was unfit, and that we need another.
    #[inline(never)]
    fn poll_preparing(&mut self, cx: &mut Context<'_>, waited: bool) -> Poll<Option<Outcome<B>>> {
        let Some(chore) = &mut self.preparing else {
            return Poll::Ready(None);
        };
        let Poll::Ready(prepared) = chore.poll(cx) else {
            ready!(self.waiter.poll_deadline(self.core, cx));
            return Poll::Ready(Some(Err(self.give_up())));
        };
        let chore = self.preparing.take();
        Poll::Ready(match prepared {
            Ok(mut entry) => {
                entry.item.checkout = chore;
                if waited {
                    entry.restart();
                }
                Some(Ok(self.lend(entry)))
            }
            Err(Some(cause)) => {
                let mut refusal =
                    Refusal::clone(&self.core.refusal(AcquireErrorKind::Down, 0, false));
                refusal.cause = Some(cause);
                Some(Err(refusal.into()))
            }
            Err(None) => {
                self.waiter.retrying = true;
                None
            }
        })
    }

    fn give_up(&mut self) -> AcquireError {
        self.orphan();
        self.waiter.unanswered(self.core)
    }

    /// Lets the hooks finish without us: an impatient caller must not cost the pool an object.
    #[cold]
    fn orphan(&mut self) {
        if let Some(chore) = self.preparing.take() {
            hook::finish(self.core, async move {
                if let Ok(mut entry) = chore.await {
                    entry.item.fresh = false;
                    let now = entry.seat.core.clock.now();
                    returns::give_back(entry, Some(now));
                }
            });
        }
    }

    pub(super) fn block(mut self) -> Outcome<B> {
        thread_local!(static UNPARK: Waker = Arc::new(Unpark(thread::current())).into());
        let core = self.core;
        let _runtime = core.runtime.get().map(|runtime| runtime.enter());
        let waker = UNPARK.with(Waker::clone);
        // Our own clock ends the wait, in case this thread is the one that should drive the timers.
        let mut end = None;
        loop {
            let poll = Pin::new(&mut coop::unconstrained(&mut self))
                .poll(&mut Context::from_waker(&waker));
            if let Poll::Ready(outcome) = poll {
                return outcome;
            }
            let now = Instant::now();
            let left = end
                .get_or_insert_with(|| now + self.waiter.remaining(core))
                .saturating_duration_since(now);
            if !left.is_zero() {
                thread::park_timeout(left);
            } else if self.preparing.is_some() {
                return Err(self.give_up());
            } else if let Some(lease) = self.waiter.settle(core).map(|entry| self.inspect(entry))? {
                return Ok(lease);
            }
        }
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

impl<B: Backend> Future for Checkout<'_, B> {
    type Output = Outcome<B>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Outcome<B>> {
        let this = self.get_mut();
        let mut waited = true;
        loop {
            if this.preparing.is_some()
                && let Some(outcome) = ready!(this.poll_preparing(cx, waited))
            {
                return Poll::Ready(outcome);
            }
            ready!(this.waiter.poll_budget(cx));
            let entry = ready!(this.waiter.poll(this.core, cx))?;
            if let Some(lease) = this.inspect(entry) {
                return Poll::Ready(Ok(lease));
            }
            waited = false;
        }
    }
}

impl<B: Backend> Drop for Checkout<'_, B> {
    #[inline]
    fn drop(&mut self) {
        self.waiter.cancel(self.core);
        if self.preparing.is_some() {
            self.orphan();
        }
    }
}

#[inline]
fn needs_validation<B: Backend>(
    pool: &Pool<B>,
    item: &Item<B>,
    window: Nanos,
    now: Option<Nanos>,
) -> bool {
    let Some(now) = now else {
        return window == 0 || pool.is_in_doubt(item);
    };
    let untouched = now.saturating_sub(item.idle_since.max(item.checked_at));
    // One that was made for a caller goes straight to it.
    let window = if item.fresh {
        window.max(5 * TICK)
    } else {
        window
    };
    untouched >= window || (pool.is_in_doubt(item) && !item.fresh)
}

/// Validates and activates. The error has a cause if trying another object would be pointless.
async fn prepare<B: Backend>(
    mut entry: Pooled<B>,
    validate: bool,
) -> Result<Pooled<B>, Option<SharedError>> {
    if validate && let Err(mishap) = self::validate(&mut entry).await {
        returns::reject(entry, mishap, Reason::Invalid);
        return Err(None);
    }
    let (pool, object) = (&entry.seat.core.layer, &mut entry.item.object);
    match hook::run(
        "activate",
        || pool.backend.activate(object),
        || pool.rules.validation_timeout(),
    )
    .await
    {
        Ok(()) => Ok(entry),
        Err(mishap) => {
            let fresh = entry.item.fresh;
            let cause = returns::reject(entry, mishap, Reason::Invalid);
            Err(fresh.then_some(cause))
        }
    }
}

/// Runs the backend's validation, and takes a success as a sign of life.
pub(super) async fn validate<B: Backend>(entry: &mut Pooled<B>) -> Result<(), Mishap<B::Error>> {
    let (core, item) = (&entry.seat.core, &mut entry.item);
    let (pool, object) = (&core.layer, &mut item.object);
    let doubts = pool.doubts.load(Relaxed);
    hook::run(
        "validate",
        || pool.backend.validate(object),
        || pool.rules.validation_timeout(),
    )
    .await?;
    (item.doubts, item.checked_at) = (doubts, entry.timing.stamp);
    if entry.timing.stamp > pool.answered_at.load(Relaxed) + TICK {
        pool.answered_at.store(entry.timing.stamp, Relaxed);
    }
    standing::sign_of_life(core);
    Ok(())
}
