//! Time as nanoseconds since a gate was made, on tokio's clock, so that paused time applies.

use std::time::Duration;

use tokio::time::Instant;

/// A time or a span in nanoseconds. As a time it is never 0, which leaves 0 to mean "not set".
pub(crate) type Nanos = u64;

pub(crate) const MICROSECOND: Nanos = 1_000;
pub(crate) const MILLISECOND: Nanos = 1_000_000;
pub(crate) const SECOND: Nanos = 1_000_000_000;

/// How often housekeeping runs.
pub(crate) const TICK: Nanos = 100 * MILLISECOND;

/// Longer spans are cut to this, so that sums cannot overflow.
pub(crate) const FOREVER: Nanos = 30 * 365 * 24 * 3600 * SECOND;

#[inline]
pub(crate) fn nanos(span: Duration) -> Nanos {
    span.as_nanos().min(FOREVER.into()) as Nanos
}

/// For settings where 0 turns a limit off.
pub(crate) fn nanos_or_forever(span: Duration) -> Nanos {
    if span.is_zero() { FOREVER } else { nanos(span) }
}

pub(crate) struct Clock(Instant);

impl Clock {
    pub(crate) fn new() -> Self {
        Self(Instant::now())
    }

    #[inline]
    pub(crate) fn now(&self) -> Nanos {
        self.0.elapsed().as_nanos() as Nanos + 1
    }

    pub(crate) fn instant(&self, time: Nanos) -> Instant {
        self.0 + Duration::from_nanos(time.saturating_sub(1))
    }
}

/// A clock reading that is too coarse to time anything, but several times cheaper to take. It shows
/// that next to no time has passed, which ticks cannot: none come while the runtime is stalled.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Moment(u64);

impl Moment {
    #[inline]
    pub(crate) fn now() -> Self {
        // Models must take the same path on every run.
        if cfg!(test) {
            return Self::default();
        }
        Self(coarsetime::Instant::now_without_cache_update().as_ticks())
    }
}

/// The latest time that a return has brought to the lock. While slots turn over within microseconds,
/// it stands in for the clock, which would cost more than the rest of a hand-over.
#[derive(Default)]
pub(crate) struct Recent {
    time: Nanos,
    tick: u32,
    /// How many joining waiters may go by it. Only the return of a hot slot adds to this.
    uses: u32,
}

impl Recent {
    /// The time of a return. `now` is missing if its slot is hot, and so was timed within this tick.
    #[inline]
    pub(crate) fn update(&mut self, now: Option<Nanos>, stamp: Nanos, tick: u32) -> Nanos {
        self.time = self.time.max(now.unwrap_or(stamp));
        self.uses = if now.is_some() {
            0
        } else {
            (self.uses + 1).min(4)
        };
        self.tick = tick;
        self.time
    }

    /// A time that is at most a tick early, if the gate is that busy and its runtime has not stalled.
    #[inline]
    pub(crate) fn guess(&mut self, tick: u32) -> Option<Nanos> {
        (self.uses > 0 && self.tick == tick).then(|| {
            self.uses -= 1;
            self.time
        })
    }
}
