//! Decides when to serve the newest waiter first.
//!
//! Under lasting overload a first-come queue grows until callers give up in it, and then serves each
//! of the others just as it leaves: the backend is busy and nobody gets an answer. Waiters that keep
//! giving up are the sign of that state, and serving the newest ends it.

use super::clock::{MILLISECOND, Nanos, SECOND};

/// A few cancellations, or many in one instant, are not overload.
const MIN_GIVE_UPS: u32 = 8;
const MIN_SPREAD: Nanos = 40 * MILLISECOND;
/// The least time that a run waits for its next give-up.
const MIN_RUN: Nanos = 100 * MILLISECOND;
/// One waiter in this many must give up for the order to turn, and for it to stay turned.
const ENTER_SHARE: u32 = 20;
const STAY_SHARE: u32 = 50;
/// Counts are halved at this total, so that they follow the recent past.
const MEMORY: u32 = 1024;

/// One run of give-ups. The default is none.
#[derive(Debug, Default)]
pub(crate) struct Overload {
    began: Nanos,
    /// The run is over if nobody has given up by this time. 0 when there is no run.
    ends: Nanos,
    gave_up: u32,
    served: u32,
    newest_first: bool,
}

impl Overload {
    #[inline]
    pub(crate) fn newest_first(&self, now: Nanos) -> bool {
        self.newest_first && now < self.ends
    }

    pub(crate) fn gave_up(&mut self, now: Nanos, waited: Nanos) {
        // A future that was polled once and dropped never meant to wait.
        if waited < MILLISECOND {
            return;
        }
        if now >= self.ends {
            *self = Self {
                began: now,
                ..Self::default()
            };
        }
        self.ends = now + waited.clamp(MIN_RUN, 5 * SECOND);
        self.gave_up += 1;
        self.newest_first |= self.gave_up >= MIN_GIVE_UPS
            && now.saturating_sub(self.began) >= MIN_SPREAD
            && self.one_in(ENTER_SHARE);
        self.forget();
    }

    /// Callers are giving up as soon as they are served. Once the order has turned, they will do so
    /// in the queue instead, which keeps it turned.
    pub(crate) fn cut_off(&mut self, now: Nanos) {
        *self = Self {
            began: now,
            ends: now + MIN_RUN,
            gave_up: MIN_GIVE_UPS,
            served: 0,
            newest_first: true,
        };
    }

    #[inline]
    pub(crate) fn served(&mut self) {
        if self.ends != 0 {
            self.served += 1;
            self.newest_first &= self.one_in(STAY_SHARE);
            self.forget();
        }
    }

    /// The queue is empty: whatever overload there was is over.
    #[inline]
    pub(crate) fn drained(&mut self) {
        if self.ends != 0 {
            *self = Self::default();
        }
    }

    fn one_in(&self, share: u32) -> bool {
        self.gave_up * share >= self.gave_up + self.served
    }

    fn forget(&mut self) {
        if self.gave_up + self.served >= MEMORY {
            self.gave_up /= 2;
            self.served /= 2;
        }
    }
}
