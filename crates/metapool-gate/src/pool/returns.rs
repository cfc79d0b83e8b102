//! What becomes of an object when its holder is done with it.

use std::convert::Infallible;
use std::sync::atomic::Ordering::Relaxed;

use metapool_core::{SharedError, describe};
use tokio_util::sync::ReusableBoxFuture;

use super::hook::{self, Mishap};
use super::{Backend, Chore, Fault, Fitness, Pooled, Reason, Returned, standing, upkeep};
use crate::admission::clock::Nanos;
use crate::admission::{Entry, Phase};

/// `now` is missing for an untimed use.
#[inline]
pub(super) fn give_back<B: Backend>(mut entry: Pooled<B>, now: Option<Nanos>) {
    entry.item.idle_since = now.unwrap_or(entry.timing.stamp);
    let (backend, object) = (&entry.seat.core.layer.backend, &mut entry.item.object);
    match hook::catch("on_return", || backend.on_return(object)) {
        Ok(Returned::Keep) => restock(entry, now),
        Ok(Returned::Clean) => clean(entry, now),
        Ok(Returned::Discard(reason)) => discard(entry, reason),
        Err(mishap) => drop(reject(entry, mishap, Reason::Panicked)),
    }
}

#[inline]
fn restock<B: Backend>(entry: Pooled<B>, now: Option<Nanos>) {
    let core = &entry.seat.core;
    if now.is_some() {
        standing::sign_of_life(core);
        if core.layer.check_wanted.load(Relaxed) && core.layer.check_wanted.swap(false, Relaxed) {
            return upkeep::check(entry);
        }
    }
    shelve(entry, now);
}

/// Makes a sound object available, unless its time is up.
#[inline]
fn shelve<B: Backend>(entry: Pooled<B>, now: Option<Nanos>) {
    match entry.seat.core.layer.outdated(&entry.item, now) {
        Some(reason) => retire(entry, reason),
        None => entry.release_at(now),
    }
}

/// As [`shelve`], for an object that comes from background work.
pub(super) fn stock<B: Backend>(entry: Pooled<B>) {
    match entry.seat.core.layer.outdated(&entry.item, None) {
        Some(reason) => retire(entry, reason),
        None => entry.release(),
    }
}

pub(super) fn chore<B: Backend>(
    spare: Option<Chore<B>>,
    future: impl Future<Output = Result<Pooled<B>, Option<SharedError>>> + Send + 'static,
) -> Chore<B> {
    let Some(mut chore) = spare else {
        return ReusableBoxFuture::new(future);
    };
    chore.set(future);
    chore
}

#[inline(never)]
fn clean<B: Backend>(mut entry: Pooled<B>, now: Option<Nanos>) {
    let core = entry.seat.core.clone();
    let mut chore = chore(entry.item.cleanup.take(), run_cleanup(entry));
    match hook::poll_here(&core, &mut chore) {
        Some(Ok(mut entry)) => {
            entry.item.cleanup = Some(chore);
            restock(entry, now);
        }
        Some(Err(_)) => {}
        None => hook::finish(&core, async move {
            if let Ok(mut entry) = (&mut chore).await {
                let now = entry.seat.core.clock.now();
                (entry.item.cleanup, entry.item.idle_since) = (Some(chore), now);
                restock(entry, Some(now));
            }
        }),
    }
}

async fn run_cleanup<B: Backend>(mut entry: Pooled<B>) -> Result<Pooled<B>, Option<SharedError>> {
    let Entry { item, seat, .. } = &mut *entry;
    let (core, enter) = seat.split();
    let (pool, object) = (&core.layer, &mut item.object);
    let limit = || {
        enter(Phase::Tending);
        pool.rules.cleanup_timeout()
    };
    match hook::run("cleanup", || pool.backend.cleanup(object), limit).await {
        Ok(Fitness::Fit) => return Ok(entry),
        Ok(Fitness::Unfit(reason)) => discard(entry, reason),
        Err(mishap) => drop(reject(entry, mishap, Reason::Unclean)),
    }
    Err(None)
}

/// Retires an object that turned out badly.
#[cold]
fn discard<B: Backend>(entry: Pooled<B>, reason: Reason) {
    let core = &entry.seat.core;
    if matches!(
        reason,
        Reason::Broken | Reason::Invalid | Reason::Unresponsive
    ) {
        core.note_failure();
        // One that was in doubt anyway says nothing new about the others.
        if !core.layer.is_in_doubt(&entry.item) {
            core.layer.doubt();
        }
        standing::update(core, |supply, _| supply.standing.lose_witness());
    }
    retire(entry, reason);
}

/// Retires an object on which a hook went wrong, and keeps the cause for those who are refused.
#[cold]
pub(super) fn reject<B: Backend>(
    entry: Pooled<B>,
    mishap: Mishap<B::Error>,
    failed: Reason,
) -> SharedError {
    let core = &entry.seat.core;
    let reason = mishap.reason(failed);
    let cause = mishap.into_shared();
    tracing::debug!(resource = %core.name, %reason, cause = %describe(&*cause), "an object was discarded");
    standing::update(core, |supply, now| match reason {
        Reason::Unresponsive => {
            supply
                .standing
                .fail(Fault::Unresponsive, false, cause.clone(), now)
        }
        _ => supply.standing.note(cause.clone(), now),
    });
    discard(entry, reason);
    cause
}

/// Destroys an object. Its slot stays taken until that is done, so the backend never sees more
/// objects than the limit.
#[cold]
pub(super) fn retire<B: Backend>(mut entry: Pooled<B>, reason: Reason) {
    entry.seat.enter(Phase::Retiring);
    let core = entry.seat.core.clone();
    core.layer.count_exit(reason);
    let mut destroy = Box::pin(async move {
        let Entry { seat, item, .. } = *entry;
        let (pool, object) = (&seat.core.layer, item.object);
        let destroy = || async move {
            pool.backend.destroy(object).await;
            Ok::<_, Infallible>(())
        };
        if let Err(mishap) = hook::run("destroy", destroy, || pool.rules.cleanup_timeout()).await {
            tracing::warn!(resource = %seat.core.name, cause = %mishap.into_error(), "an object was dropped instead of destroyed");
        }
    });
    if hook::poll_here(&core, &mut destroy).is_none() {
        hook::finish(&core, destroy);
    }
}
