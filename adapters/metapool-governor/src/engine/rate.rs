//! governor's decisions, as a pure function of a bucket's debt.
//!
//! A governor limiter owns its clock and its state, and cannot change its quota. Here it is given
//! a clock that stays at zero and a store that holds nothing: each call passes the *debt*, the time
//! until the bucket is full again, which is GCRA's arrival time seen from now. So the state can
//! outlive a quota, and one limiter can judge any number of buckets.

use std::{cell::Cell, num::NonZeroU32, time::Duration};

use governor::{
    NotUntil, RateLimiter, clock::Clock, middleware::NoOpMiddleware, nanos::Nanos,
    state::StateStore,
};
use metapool_core::{Quota, RateLimitError};

/// Times and debts are nanoseconds up to this, about 146 years, so that sums cannot overflow.
pub(super) const HORIZON: u64 = 1 << 62;

pub(super) struct Rate {
    governor: RateLimiter<Debt, Passed, Zero, NoOpMiddleware<Nanos>>,
    /// Nanoseconds for one permit to come back.
    interval: u64,
    quota: Quota,
}

impl Rate {
    pub(super) fn new(quota: Quota) -> Self {
        let interval = quota.period() / quota.limit();
        let cells = NonZeroU32::new(quota.burst())
            .and_then(|burst| Some(governor::Quota::with_period(interval)?.allow_burst(burst)))
            .expect("a `Quota` has a burst, and at most one permit a nanosecond");
        Self {
            governor: RateLimiter::new(cells, Passed, Zero),
            interval: nanos(interval),
            quota,
        }
    }

    pub(super) fn quota(&self) -> Quota {
        self.quota
    }

    /// The debt after taking one permit, or how long until it can be taken.
    #[inline]
    pub(super) fn take_one(&self, debt: u64) -> Result<u64, u64> {
        let debt = Debt::new(debt);
        self.governor.check_key(&debt).map_err(wait)?;
        Ok(debt.0.get())
    }

    /// As `take_one`, for several.
    #[inline]
    pub(super) fn take(&self, debt: u64, permits: NonZeroU32) -> Result<u64, Refusal> {
        if permits == NonZeroU32::MIN {
            return self.take_one(debt).map_err(Refusal::Wait);
        }
        // Checked first because governor multiplies before it compares, which can overflow.
        self.fits(permits)?;
        let debt = Debt::new(debt);
        match self.governor.check_key_n(&debt, permits) {
            Ok(Ok(())) => Ok(debt.0.get()),
            Ok(Err(refusal)) => Err(Refusal::Wait(wait(refusal))),
            Err(capacity) => Err(Refusal::Never {
                permits: permits.get(),
                burst: capacity.0,
            }),
        }
    }

    pub(super) fn fits(&self, permits: NonZeroU32) -> Result<(), Refusal> {
        let (permits, burst) = (permits.get(), self.quota.burst());
        if permits > burst {
            Err(Refusal::Never { permits, burst })
        } else {
            Ok(())
        }
    }

    /// The time for `permits` to come back.
    pub(super) fn cost(&self, permits: u64) -> u64 {
        self.interval.saturating_mul(permits).min(HORIZON)
    }

    /// The debt of a bucket with nothing left.
    pub(super) fn empty(&self) -> u64 {
        self.cost(self.quota.burst().into())
    }

    pub(super) fn remaining(&self, debt: u64) -> u32 {
        (self.empty().saturating_sub(debt) / self.interval) as u32
    }

    /// The debt that stands for as many spent permits here as `debt` did under `old`.
    pub(super) fn convert(&self, debt: u64, old: &Rate) -> u64 {
        let scaled = u128::from(debt) * u128::from(self.interval) / u128::from(old.interval);
        scaled.min(HORIZON.into()) as u64
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Refusal {
    /// Not for this many nanoseconds.
    Wait(u64),
    Never {
        permits: u32,
        burst: u32,
    },
    NotStarted,
    Closed,
}

impl From<Refusal> for RateLimitError {
    #[inline]
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Wait(wait) => Self::Limited {
                retry_after: Duration::from_nanos(wait),
            },
            Refusal::Never { permits, burst } => Self::ExceedsBurst { permits, burst },
            Refusal::NotStarted => Self::NotStarted,
            Refusal::Closed => Self::Closed,
        }
    }
}

#[inline]
pub(super) fn nanos(duration: Duration) -> u64 {
    duration.as_nanos().min(HORIZON.into()) as u64
}

#[inline]
fn wait(refusal: NotUntil<Nanos>) -> u64 {
    refusal.earliest_possible().into()
}

/// Goes to governor in the place of a key, and comes back with the new debt.
#[derive(Clone, PartialEq, Eq)]
struct Debt(Cell<u64>);

impl Debt {
    #[inline]
    fn new(debt: u64) -> Self {
        Self(Cell::new(debt))
    }
}

// governor asks this of every key. Nothing is ever hashed.
impl std::hash::Hash for Debt {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.0.get().hash(state);
    }
}

struct Passed;

impl StateStore for Passed {
    type Key = Debt;

    #[inline]
    fn measure_and_replace<T, F, E>(&self, debt: &Debt, decide: F) -> Result<T, E>
    where
        F: Fn(Option<Nanos>) -> Result<(T, Nanos), E>,
    {
        let (outcome, next) = decide(Some(debt.0.get().into()))?;
        debt.0.set(next.into());
        Ok(outcome)
    }
}

struct Zero;

impl Clock for Zero {
    type Instant = Nanos;

    #[inline]
    fn now(&self) -> Nanos {
        Nanos::new(0)
    }
}
