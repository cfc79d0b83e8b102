//! Notices callers who give up just after they are served.
//!
//! If callers share one deadline and let go of their slot when it passes, an overloaded first-come
//! queue loses nobody: each leaving holder makes room for the next caller, moments before that one's
//! deadline. To the gate these are ordinary returns. The hint is that wait plus hold is always the
//! same, although the holds are not what they used to be.
//!
//! Regular work can look like that too, so a hint only starts a trial: returns are held back until the
//! oldest waiter has passed the supposed deadline. If nobody gives up, the order is never disturbed.

use std::sync::Arc;

use super::clock::{MICROSECOND, MILLISECOND, Nanos};
use super::{Core, Layer};

/// Shorter waits are not worth a look.
const MIN_WAIT: Nanos = 10 * MILLISECOND;
/// By how many the returns that fit must outnumber those that do not.
const ENOUGH: u32 = 16;
/// After a failed trial, the next waits 16 times its length, doubling up to this many times.
const DOUBLINGS: u32 = 4;

#[derive(Debug, Default)]
pub(super) struct Cutoff {
    /// The wait plus hold that may be a deadline, and when it was first seen.
    total: Nanos,
    seen: Nanos,
    score: u32,
    /// The recent holds that were not under suspicion.
    usual_hold: Nanos,
    failed_trials: u32,
    next_trial: Nanos,
}

impl Cutoff {
    /// Takes in the return of a caller that had to wait. Gives the wait that nobody would outlast,
    /// if holders seem to be cut off.
    #[inline]
    pub(super) fn returned(&mut self, waited: Nanos, held: Nanos, now: Nanos) -> Option<Nanos> {
        if waited < MIN_WAIT {
            None
        } else {
            self.weigh(waited, held, now)
        }
    }

    /// The queue is empty, so what trials found about the last one no longer holds.
    #[inline]
    pub(super) fn drained(&mut self) {
        if self.failed_trials != 0 {
            *self = Self::default();
        }
    }

    fn weigh(&mut self, waited: Nanos, held: Nanos, now: Nanos) -> Option<Nanos> {
        let total = waited + held;
        // Timers fire up to a millisecond late, and later still on a busy machine.
        let slack = 1500 * MICROSECOND + total / 128;
        let same = total.abs_diff(self.total) <= slack;
        let unusual = held.abs_diff(self.usual_hold) > slack + self.usual_hold / 16
            || (self.usual_hold >= MILLISECOND && held < self.usual_hold * 3 / 4);
        if same && unusual && waited >= held {
            self.score = (self.score + 1).min(2 * ENOUGH);
        } else if self.score > 0 {
            self.score = self.score * 7 / 8;
        } else if same {
            self.seen = now;
        } else {
            // A deadline is met from below, and shortens holds. Any other change is the backend's.
            let suspect = total > self.total && held < self.usual_hold;
            self.usual_hold = if suspect {
                (3 * self.usual_hold + held) / 4
            } else {
                held
            };
            (self.total, self.seen) = (total, now);
        }
        // In a batch the total grows with the clock, so it cannot stay put for this long.
        let hinted = self.score >= ENOUGH
            && now >= self.next_trial
            && now.saturating_sub(self.seen) >= 12 * slack;
        hinted.then(|| {
            self.score = 0;
            self.total + slack
        })
    }
}

/// Ends a trial when it is dropped, which also happens if the runtime goes away.
pub(super) struct Trial<L: Layer> {
    core: Arc<Core<L>>,
    began: Nanos,
    ends: Nanos,
    gave_up: u64,
}

impl<L: Layer> Trial<L> {
    /// `gave_up` is how many waiters had ever given up when the trial began.
    pub(super) fn run(core: Arc<Core<L>>, ends: Nanos, gave_up: u64) {
        let runtime = core.runtime.get().cloned();
        let trial = Self {
            began: core.clock.now(),
            core,
            ends,
            gave_up,
        };
        if let Some(runtime) = runtime {
            runtime.spawn(async move {
                tokio::time::sleep_until(trial.core.clock.instant(trial.ends)).await;
                drop(trial);
            });
        }
    }
}

impl<L: Layer> Drop for Trial<L> {
    fn drop(&mut self) {
        let now = self.core.clock.now();
        let mut state = self.core.state.lock();
        if state.counts.gave_up() > self.gave_up {
            state.cutoff.failed_trials = 0;
            state.overload.cut_off(now);
        } else {
            let pause = now
                .saturating_sub(self.began)
                .saturating_mul(16 << state.cutoff.failed_trials);
            state.cutoff.next_trial = now.saturating_add(pause);
            state.cutoff.failed_trials = (state.cutoff.failed_trials + 1).min(DOUBLINGS);
        }
        let withheld = state.withheld.take();
        drop(state);
        withheld
            .into_iter()
            .flatten()
            .for_each(|entry| entry.release());
    }
}
