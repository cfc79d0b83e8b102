//! Background work on idle objects. It never touches one that is lent.

use std::sync::atomic::Ordering::Relaxed;

use super::hook::{self, Mishap};
use super::{
    Backend, Engine, Fault, PoolCore, Pooled, Reason, checkout, returns, standing, supply,
};
use crate::admission::Phase;
use crate::admission::clock::{FOREVER, Nanos};

/// How many doubtful objects one tick sets about validating.
const RECHECKS: usize = 64;

pub(super) fn tick<B: Backend>(core: &PoolCore<B>) {
    let pool = &core.layer;
    let leaks = core.find_leaks();
    if pool.rules.reclaim_leaks() {
        leaks
            .into_iter()
            .for_each(|(index, since)| core.reclaim(index, since));
    }
    hook::notify(core, "on_tick", || {
        pool.backend.on_tick(&Engine::view(core))
    });
    trim(core);
    check_backend(core);
    standing::update(core, |supply, now| supply.review(pool, &core.load(), now));
    supply::replenish(core);
}

/// Retires the idle objects that are outdated or not needed.
pub(super) fn trim<B: Backend>(core: &PoolCore<B>) {
    let (pool, now) = (&core.layer, core.clock.now());
    let supply = pool.supply();
    let (floor, grace) = (
        supply.floor(&pool.rules),
        supply.target.map_or(FOREVER, |(_, grace)| grace),
    );
    drop(supply);
    let retired = core.sweep(|entry, live| {
        let (item, idle) = (&entry.item, now.saturating_sub(entry.item.idle_since));
        let reason = match pool.outdated(item, None) {
            Some(reason) => reason,
            None if now >= item.born + pool.rules.lifetime(item.luck) => Reason::Lifetime,
            None if live <= floor => return None,
            None if idle >= pool.rules.idle_timeout() => Reason::Idle,
            None if idle >= grace => Reason::Surplus,
            None => return None,
        };
        Some((Phase::Retiring, reason))
    });
    retired
        .into_iter()
        .for_each(|(entry, reason)| returns::retire(entry, reason));
}

/// Validates the objects that are in doubt. If there are none and the backend has been silent for a
/// while, asks it: through an idle object, else the next to return, else the backend's own probe.
fn check_backend<B: Backend>(core: &PoolCore<B>) {
    let (pool, now) = (&core.layer, core.clock.now());
    if pool.check_wanted.swap(false, Relaxed) {
        probe(core);
    }
    let (mut budget, mut stalest) = (RECHECKS, None::<Nanos>);
    let mut chosen = core.sweep(|entry, _| {
        stalest = Some(stalest.map_or(entry.item.checked_at, |at| at.min(entry.item.checked_at)));
        (budget > 0 && pool.is_in_doubt(&entry.item)).then(|| {
            budget -= 1;
            (Phase::Tending, ())
        })
    });
    let mut supply = pool.supply();
    let due =
        now >= supply.last_check.max(pool.answered_at.load(Relaxed)) + pool.rules.check_interval();
    if due {
        supply.last_check = now;
    }
    drop(supply);
    if due && chosen.is_empty() {
        chosen = core.sweep(|entry, _| {
            stalest
                .take_if(|at| entry.item.checked_at <= *at)
                .map(|_| (Phase::Tending, ()))
        });
        pool.check_wanted.store(chosen.is_empty(), Relaxed);
    }
    chosen.into_iter().for_each(|(entry, ())| check(entry));
}

/// Validates an object that nobody holds. Its idle time goes on counting.
#[cold]
pub(super) fn check<B: Backend>(mut entry: Pooled<B>) {
    entry.seat.enter(Phase::Tending);
    let core = entry.seat.core.clone();
    entry.timing.stamp = core.clock.now();
    let mut check = Box::pin(async move {
        let core = entry.seat.core.clone();
        match core
            .layer
            .closing
            .run_until_cancelled(checkout::validate(&mut entry))
            .await
        {
            Some(Ok(())) => returns::stock(entry),
            Some(Err(mishap)) => {
                core.layer.supply().prove = true;
                returns::reject(entry, mishap, Reason::Invalid);
            }
            None => returns::retire(entry, Reason::Closed),
        }
    });
    if hook::poll_here(&core, &mut check).is_none() {
        hook::finish(&core, check);
    }
}

fn probe<B: Backend>(core: &PoolCore<B>) {
    if std::mem::replace(&mut core.layer.supply().probing, true) {
        return;
    }
    let owned = core.clone();
    hook::finish(core, async move {
        let (core, pool) = (&owned, &owned.layer);
        let ask = || async { pool.backend.probe().await.transpose() };
        let asked = hook::run("probe", ask, || pool.rules.validation_timeout());
        let Some(answer) = pool.closing.run_until_cancelled(asked).await else {
            return;
        };
        let answer =
            answer.map_err(|mishap: Mishap<_>| (mishap.fault(&pool.backend), mishap.into_shared()));
        standing::update(core, |supply, now| {
            supply.probing = false;
            match answer {
                Ok(None) => {}
                Ok(Some(())) | Err((Fault::Full, _)) => supply.standing.answered(),
                Err((fault, cause)) => {
                    pool.doubt();
                    supply.standing.fail(fault, false, cause, now);
                }
            }
        });
    });
}
