//! When to create objects, and how many at once.
//!
//! A pool that has objects starts one creation at a time, and more only if its queue would outlast
//! them. So a short burst is served by what is there, and does not leave a crowd of objects behind.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use metapool_core::{BoxError, describe};
use smallvec::SmallVec;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::hook::{self, HookError, Mishap};
use super::rules::Rules;
use super::standing::{self, Standing};
use super::{Backend, Fault, Item, Pool, PoolCore, Pooled, Reason, returns};
use crate::admission::clock::{MILLISECOND, Nanos, TICK};
use crate::admission::{Entry, Load, Seat, Status};

const FIRST_BACKOFF: Nanos = 25 * MILLISECOND;
/// Short enough that a backend's return is noticed within a second.
const LONGEST_BACKOFF: Nanos = 500 * MILLISECOND;

pub(super) struct Supply {
    pub(super) standing: Standing,
    /// The size that the backend asks for, and how long a surplus object may stay idle.
    pub(super) target: Option<(u64, Nanos)>,
    /// A background check failed: one creation will show whether the backend is still there.
    pub(super) prove: bool,
    pub(super) last_check: Nanos,
    pub(super) probing: bool,
    /// How many creations may run at once for waiters.
    window: u64,
    failures: u32,
    retry_at: Nanos,
    /// How long the last creation took.
    typical: Nanos,
    /// When the running creations last began or ended, and how many waiters had been served by then.
    progress: (Nanos, u64),
    hedging: bool,
    /// Cancels the attempts that are running.
    attempts: CancellationToken,
}

impl Supply {
    pub(super) fn new(attempts: CancellationToken) -> Self {
        Self {
            standing: Standing::default(),
            target: None,
            prove: false,
            last_check: 0,
            probing: false,
            window: 1,
            failures: 0,
            retry_at: 0,
            typical: 0,
            progress: (0, 0),
            hedging: false,
            attempts,
        }
    }

    /// The size that is kept without demand.
    pub(super) fn floor(&self, rules: &Rules) -> u64 {
        rules
            .min_size()
            .max(self.target.map_or(0, |(size, _)| size))
    }

    /// How long a creation may plausibly take.
    fn patience(&self) -> Nanos {
        (4 * self.typical).max(5 * TICK)
    }

    /// Whether the queue, at its recent pace, will still be there when a new object is ready.
    fn queue_will_last(&self, load: &Load, now: Nanos) -> bool {
        let (elapsed, served) = (
            now.saturating_sub(self.progress.0),
            load.served.saturating_sub(self.progress.1),
        );
        u128::from(load.waiting) * u128::from(elapsed)
            >= u128::from(served) * u128::from(self.typical)
    }

    fn plan(&mut self, rules: &Rules, load: &Load, now: Nanos) -> Option<Plan> {
        if load.status != Status::Open || now < self.retry_at {
            return None;
        }
        let (most, outage) = (rules.create_concurrency(), self.standing.in_outage());
        let below_floor = load.live + load.creating < self.floor(rules);
        let needed = below_floor || load.waiting > load.creating;
        // A probe on a frozen link may never learn that the backend is back, so hasty ones run beside it.
        let hedge = outage
            && load.creating > 0
            && !self.hedging
            && now >= self.progress.0 + self.patience();
        let go = match load.creating {
            0 => needed || outage || self.prove,
            _ if outage || self.failures > 0 => hedge,
            running if below_floor || load.live == 0 => needed && running < most,
            running => needed && running < self.window.min(most),
        };
        if !go {
            return None;
        }
        if load.creating == 0 {
            self.progress = (now, load.served);
        }
        self.prove = false;
        self.hedging |= hedge;
        let limit = if hedge {
            self.patience().min(rules.create_timeout())
        } else {
            rules.create_timeout()
        };
        Some(Plan {
            limit,
            hedge,
            cold: load.live == 0,
            cancel: self.attempts.clone(),
        })
    }

    fn succeeded(&mut self, plan: &Plan, load: &Load, now: Nanos) {
        self.standing.recover();
        (self.failures, self.retry_at) = (0, 0);
        if load.waiting <= 1 {
            self.window = 1;
        } else if !plan.cold && self.queue_will_last(load, now) {
            self.window = self.window.saturating_mul(2);
        }
        self.progress = (now, load.served);
    }

    /// Returns how long to wait before the next attempt.
    fn failed(&mut self, plan: &Plan, fault: Fault, now: Nanos) -> Nanos {
        if plan.hedge && fault == Fault::Unresponsive {
            return 0;
        }
        let longest = (FIRST_BACKOFF << self.failures.min(8)).min(LONGEST_BACKOFF);
        let backoff = fastrand::u64(longest / 2..=longest);
        self.failures = self.failures.saturating_add(1);
        self.retry_at = now + backoff;
        backoff
    }

    /// Once a tick: widens the window for a queue that is not moving, and notices creations that hang.
    pub(super) fn review<B: Backend>(&mut self, pool: &Pool<B>, load: &Load, now: Nanos) {
        let stalled = if load.creating == 0 {
            0
        } else {
            now.saturating_sub(self.progress.0)
        };
        match load.oldest {
            None => self.window = 1,
            Some(_) if load.live == 0 => {}
            Some(since)
                if stalled >= TICK && now >= since + TICK && self.queue_will_last(load, now) =>
            {
                self.window = u64::MAX;
            }
            Some(_) => {}
        }
        if !self.standing.in_outage() {
            if stalled >= self.patience().max(pool.rules.validation_timeout()) {
                let cause = Mishap::<HookError>::TimedOut("create", stalled).into_shared();
                self.standing.fail(Fault::Unresponsive, true, cause, now);
            }
        } else if load.live >= load.limit && self.standing.down_since(now).is_none() {
            // It has all that it may have, and they work.
            self.standing.recover();
        }
        // Attempts that hang in every free slot leave none for a hasty one. One of them begins again.
        let jammed = self.standing.in_outage()
            && !self.hedging
            && load.creating > 1
            && load.live + load.creating >= load.limit
            && stalled >= self.patience();
        if jammed {
            self.cancel_attempts(pool);
        }
    }

    fn cancel_attempts<B: Backend>(&mut self, pool: &Pool<B>) {
        std::mem::replace(&mut self.attempts, pool.closing.child_token()).cancel();
    }
}

struct Plan {
    limit: Nanos,
    hedge: bool,
    /// The pool had no objects, so the length of its queue said nothing.
    cold: bool,
    cancel: CancellationToken,
}

/// Starts whatever creations are called for.
pub(super) fn replenish<B: Backend>(core: &PoolCore<B>) {
    let Some(runtime) = core.runtime.get() else {
        return;
    };
    let (pool, now) = (&core.layer, core.clock.now());
    let mut attempts = SmallVec::<[_; 4]>::new();
    let mut supply = pool.supply();
    while let Some(attempt) = core.reserve(|load| supply.plan(&pool.rules, load, now)) {
        attempts.push(attempt);
    }
    drop(supply);
    for (seat, plan) in attempts {
        runtime.spawn(attempt(seat, plan));
    }
}

/// After a change of the rules: those who are already waiting get all the speed there is.
pub(super) fn hurry<B: Backend>(core: &PoolCore<B>) {
    let waiting = core.load().waiting > 0;
    standing::update(core, |supply, _| {
        if waiting {
            supply.window = u64::MAX;
        }
    });
    replenish(core);
}

async fn attempt<B: Backend>(seat: Seat<Pool<B>>, plan: Plan) {
    let core = seat.core.clone();
    let mut seat = Some(seat);
    let made = make(&core, &mut seat, &plan).await;
    let (pool, load) = (&core.layer, core.load());
    let mut backoff = 0;
    match made {
        None => standing::update(&core, |supply, _| supply.hedging &= !plan.hedge),
        Some(Ok(entry)) => {
            standing::update(&core, |supply, now| {
                supply.succeeded(&plan, &load, now);
                if plan.hedge {
                    // The earlier attempts are stuck on a link that this one did not need.
                    supply.hedging = false;
                    supply.cancel_attempts(pool);
                }
            });
            returns::stock(entry);
        }
        Some(Err((mishap, entry))) => {
            let (fault, reason) = (mishap.fault(&pool.backend), mishap.reason(Reason::Invalid));
            let cause = mishap.into_shared();
            core.note_failure();
            // The backoff is set before the seat is free, so that nobody tries again at once.
            backoff = standing::update(&core, |supply, now| {
                if fault != Fault::Full && !supply.standing.in_outage() {
                    pool.doubt();
                }
                supply.hedging &= !plan.hedge;
                supply.standing.fail(fault, true, cause, now);
                supply.failed(&plan, fault, now)
            });
            entry
                .into_iter()
                .for_each(|entry| returns::retire(entry, reason));
        }
    }
    drop(seat);
    pool.attempted.notify_waiters();
    if backoff > 0 {
        pool.closing
            .run_until_cancelled(tokio::time::sleep(Duration::from_nanos(backoff)))
            .await;
    }
    replenish(&core);
}

type Made<B> = Result<Pooled<B>, (Mishap<<B as Backend>::Error>, Option<Pooled<B>>)>;

/// Creates an object for the seat, and warms it if nobody is waiting. `None` if it was cancelled.
async fn make<B: Backend>(
    core: &PoolCore<B>,
    seat: &mut Option<Seat<Pool<B>>>,
    plan: &Plan,
) -> Option<Made<B>> {
    let pool = &core.layer;
    let (generation, began) = (pool.generation.load(Relaxed), core.clock.now());
    let create = hook::run("create", || pool.backend.create(), || plan.limit);
    let object = match plan.cancel.run_until_cancelled(create).await? {
        Ok(object) => object,
        Err(mishap) => return Some(Err((mishap, None))),
    };
    let now = core.clock.now();
    pool.create_time.record(Duration::from_nanos(now - began));
    pool.answered_at.store(now, Relaxed);
    pool.supply().typical = now - began;
    let item = Item {
        generation,
        doubts: pool.doubts.load(Relaxed),
        fresh: true,
        born: now,
        luck: fastrand::f64(),
        idle_since: now,
        checked_at: now,
        checkout: None,
        cleanup: None,
        object,
    };
    let mut made = Unwarmed(Some(Entry::new(seat.take()?, item)));
    if core.load().waiting == 0 {
        let item = &mut made.0.as_mut()?.item;
        item.fresh = false;
        let warm = hook::run(
            "warm",
            || pool.backend.warm(&mut item.object),
            || pool.rules.validation_timeout(),
        );
        if let Err(mishap) = pool.closing.run_until_cancelled(warm).await? {
            return Some(Err((mishap, made.0.take())));
        }
    }
    made.0.take().map(Ok)
}

/// Sees to it that an object is destroyed if its warming is cancelled.
struct Unwarmed<B: Backend>(Option<Pooled<B>>);

impl<B: Backend> Drop for Unwarmed<B> {
    fn drop(&mut self) {
        self.0
            .take()
            .into_iter()
            .for_each(|entry| returns::retire(entry, Reason::Closed));
    }
}

pub(super) async fn open<B: Backend>(core: &PoolCore<B>) -> Result<(), BoxError> {
    let pool = &core.layer;
    let runtime = core.runtime.get_or_init(Handle::current);
    if core.load().status != Status::Open {
        let entry = prove(core).await?;
        if core.open() {
            core.keep_house(runtime);
        }
        returns::stock(entry);
    }
    replenish(core);
    loop {
        let attempted = pin!(pool.attempted.notified());
        let (load, failing) = (core.load(), pool.supply().failures > 0);
        if failing
            || load.status == Status::Closed
            || load.live >= pool.rules.min_size().min(load.limit)
        {
            return Ok(());
        }
        // Also looks once a tick, since the rules may change and the pool may close.
        let _ = tokio::time::timeout(Duration::from_nanos(TICK), attempted).await;
    }
}

async fn prove<B: Backend>(core: &PoolCore<B>) -> Result<Pooled<B>, BoxError> {
    let pool = &core.layer;
    let refused = |why: &str| Box::new(HookError(why.to_owned())) as BoxError;
    let (seat, ()) = core
        .reserve(|_| Some(()))
        .ok_or_else(|| refused("the pool is closed, or has no free slot"))?;
    let plan = Plan {
        limit: pool.rules.create_timeout(),
        hedge: false,
        cold: true,
        cancel: pool.closing.clone(),
    };
    match make(core, &mut Some(seat), &plan)
        .await
        .ok_or_else(|| refused("the pool is closed"))?
    {
        Ok(entry) => {
            standing::update(core, |supply, _| supply.standing.recover());
            Ok(entry)
        }
        Err((mishap, entry)) => {
            let (fault, reason) = (mishap.fault(&pool.backend), mishap.reason(Reason::Invalid));
            entry
                .into_iter()
                .for_each(|entry| returns::retire(entry, reason));
            // The caller gets the error itself, so that it can be downcast. We keep its text.
            let error = mishap.into_error();
            let cause = Arc::new(HookError(describe(&*error)));
            core.note_failure();
            standing::update(core, |supply, now| {
                supply.standing.fail(fault, true, cause, now)
            });
            Err(error)
        }
    }
}
