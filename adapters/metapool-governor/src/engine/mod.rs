//! The limiter's state: one bucket for calls without a key, and one for each key.

mod bucket;
mod clock;
mod keys;
mod local;
mod rate;
mod wait;

use std::{
    num::NonZeroU32,
    sync::atomic::{
        AtomicU8, AtomicU64,
        Ordering::{AcqRel, Acquire, Relaxed, Release},
    },
};

use crossbeam_utils::CachePadded;
use metapool_core::{Quota, RateLimitError};
use parking_lot::Mutex;

pub(crate) use self::clock::Clock;
use self::{
    bucket::Bucket,
    keys::{Keys, Lookup},
    local::{Local, Locals},
    rate::{Rate, Refusal},
};

/// In `Engine::full_at`: ask under the lock.
const LOCKED: u64 = u64::MAX;

// The phases, which only go forward.
const CREATED: u8 = 0;
const OPEN: u8 = 1;
const CLOSED: u8 = 2;

pub(crate) struct Engine {
    /// The unkeyed bucket's `full_at`, which checks move on without a lock. It is `LOCKED`, and
    /// the true value is in `unkeyed`, while that lock is held, callers wait, or it is not open.
    full_at: CachePadded<AtomicU64>,
    /// Counts tunes. It changes only while `full_at` is `LOCKED`.
    version: AtomicU64,
    locals: Locals,
    clock: Clock,
    unkeyed: CachePadded<Mutex<(Bucket, Rate)>>,
    keys: Keys,
    phase: AtomicU8,
    line: CachePadded<wait::Line>,
}

/// Where a call's bucket is.
#[derive(Clone, Copy)]
enum Place {
    Unkeyed,
    Key(u64, Lookup),
}

pub(crate) struct Stats {
    pub(crate) acquired: u64,
    pub(crate) rejected: u64,
    pub(crate) waiting: usize,
    pub(crate) keys: usize,
}

impl Engine {
    pub(crate) fn new(quota: Quota, max_keys: usize, max_waiters: usize, clock: Clock) -> Self {
        Self {
            full_at: CachePadded::new(AtomicU64::new(LOCKED)),
            version: AtomicU64::new(0),
            locals: Locals::default(),
            clock,
            unkeyed: CachePadded::new(Mutex::new((Bucket::default(), Rate::new(quota)))),
            keys: Keys::new(quota, max_keys),
            phase: AtomicU8::new(CREATED),
            line: CachePadded::new(wait::Line::new(max_waiters)),
        }
    }

    #[inline(always)]
    pub(crate) fn check(&self, key: Option<&str>, permits: u32) -> Result<(), RateLimitError> {
        let Some(permits) = NonZeroU32::new(permits) else {
            return Ok(());
        };
        if key.is_none()
            && let Some(local) = self.locals.get()
            && let Some(outcome) = self.take_unlocked(local, permits)
        {
            local.count(outcome.is_ok());
            return outcome.map_err(Into::into);
        }
        self.check_locked(key, permits).map_err(Into::into)
    }

    #[inline(always)]
    fn take_unlocked(&self, local: &Local, permits: NonZeroU32) -> Option<Result<(), Refusal>> {
        let (version, rate) = &*local.rate.borrow();
        loop {
            let now = self.clock.now();
            let mut full_at = self.full_at.load(Acquire);
            let refusal = loop {
                // Read after `full_at`: a value written by a tune brings its version with it.
                if full_at == LOCKED || *version != self.version.load(Relaxed) {
                    return None;
                }
                let debt = match rate.take(full_at.saturating_sub(now), permits) {
                    Ok(debt) => debt,
                    Err(refusal) => break refusal,
                };
                match self
                    .full_at
                    .compare_exchange_weak(full_at, now + debt, AcqRel, Acquire)
                {
                    Ok(_) => return Some(Ok(())),
                    Err(changed) => full_at = changed,
                }
            };
            // If this thread was held up after reading the clock, what others took meanwhile looks
            // like debt. So a refusal stands only if `full_at` is older than the reading.
            if local.refused_at.get() == full_at {
                return Some(Err(refusal));
            }
            local.refused_at.set(full_at);
        }
    }

    #[inline(never)]
    fn check_locked(&self, key: Option<&str>, permits: NonZeroU32) -> Result<(), Refusal> {
        let outcome = self.with(self.place(key, Lookup::Track), |bucket, rate, now, _| {
            self.admitting()?;
            bucket.take(rate, now, permits)
        });
        self.count(outcome)
    }

    /// Counts a call's outcome, and brings this thread's copy of the rate up to date.
    #[inline]
    fn count(&self, outcome: Result<(), Refusal>) -> Result<(), Refusal> {
        let current = || {
            let unkeyed = self.unkeyed.lock();
            (self.version.load(Relaxed), Rate::new(unkeyed.1.quota()))
        };
        let local = self.locals.get_or(current);
        if local.rate.borrow().0 != self.version.load(Relaxed) {
            local.rate.replace(current());
        }
        local.count(outcome.is_ok());
        outcome
    }

    /// Asked under a bucket's lock, which `close` takes afterwards: so no waiter joins too late.
    #[inline]
    fn admitting(&self) -> Result<(), Refusal> {
        match self.phase.load(Relaxed) {
            OPEN => Ok(()),
            CREATED => Err(Refusal::NotStarted),
            _ => Err(Refusal::Closed),
        }
    }

    #[inline]
    fn place(&self, key: Option<&str>, lookup: Lookup) -> Place {
        key.map_or(Place::Unkeyed, |key| {
            Place::Key(self.keys.hash(key), lookup)
        })
    }

    /// Runs `act` on a locked bucket, with its rate, the time, and the way back to it.
    #[inline]
    fn with<T>(&self, place: Place, act: impl FnOnce(&mut Bucket, &Rate, u64, Place) -> T) -> T {
        match place {
            Place::Unkeyed => self.with_unkeyed(|bucket, rate, now| act(bucket, rate, now, place)),
            Place::Key(hash, lookup) => {
                self.keys
                    .with(hash, lookup, &self.clock, |bucket, rate, now, lookup| {
                        act(bucket, rate, now, Place::Key(hash, lookup))
                    })
            }
        }
    }

    fn with_unkeyed<T>(&self, act: impl FnOnce(&mut Bucket, &mut Rate, u64) -> T) -> T {
        let (bucket, rate) = &mut *self.unkeyed.lock();
        match self.full_at.swap(LOCKED, AcqRel) {
            LOCKED => {}
            full_at => bucket.full_at = full_at,
        }
        let outcome = act(bucket, rate, self.clock.now());
        if !bucket.has_waiters() && self.admitting().is_ok() {
            self.full_at.store(bucket.full_at, Release);
        }
        outcome
    }

    pub(crate) fn remaining(&self, key: Option<&str>) -> u32 {
        self.with(self.place(key, Lookup::Peek), |bucket, rate, now, _| {
            self.admitting().map_or(0, |()| bucket.remaining(rate, now))
        })
    }

    pub(crate) fn quota(&self) -> Quota {
        self.unkeyed.lock().1.quota()
    }

    /// Calls must not overlap, or keys could end up with another quota than the unkeyed bucket.
    pub(crate) fn retune(&self, quota: Quota, max_keys: usize) {
        self.keys.set_max(max_keys);
        if quota == self.quota() {
            return;
        }
        self.with_unkeyed(|bucket, rate, now| {
            let old = std::mem::replace(rate, Rate::new(quota));
            bucket.retune(&old, rate, now);
            self.version.fetch_add(1, Relaxed);
        });
        self.keys.retune(quota, &self.clock);
    }

    pub(crate) fn sweep(&self) {
        self.keys.sweep(&self.clock);
    }

    pub(crate) fn open(&self) {
        self.with_unkeyed(|_, _, _| self.phase.fetch_max(OPEN, Relaxed));
    }

    pub(crate) fn close(&self) {
        self.phase.store(CLOSED, Relaxed);
        let dismiss = |bucket: &mut Bucket| bucket.dismiss(|_| Some(Refusal::Closed));
        self.with_unkeyed(|bucket, _, _| dismiss(bucket));
        self.keys.each(dismiss);
    }

    pub(crate) fn overflowing(&self) -> bool {
        self.keys.overflowing()
    }

    pub(crate) fn stats(&self) -> Stats {
        let (acquired, rejected) = self.locals.totals();
        Stats {
            acquired,
            rejected,
            waiting: self.line.len(),
            keys: self.keys.len(),
        }
    }
}

impl std::fmt::Debug for Engine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.quota().fmt(f)
    }
}
