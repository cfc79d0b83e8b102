//! Notices callers who give up just after they are served.
//!
//! If callers share one deadline and let go of their slot when it passes, an overloaded first-come
//! queue loses nobody: each leaving holder makes room for the next caller, moments before that one's
//! deadline. To the gate these are ordinary returns. What gives them away is that wait plus hold is
//! always the same, although the holds are not what they used to be. Work that runs to its end cannot
//! do that, because its length does not depend on how long it waited.

use super::clock::{MICROSECOND, MILLISECOND, Nanos};

/// Shorter waits are not worth a look.
const MIN_WAIT: Nanos = 10 * MILLISECOND;
/// By how many the returns that fit must outnumber those that do not.
const PROOF: u32 = 16;

#[derive(Debug, Default)]
pub(crate) struct Cutoff {
    /// The wait plus hold that may be a deadline, and when it was first seen.
    total: Nanos,
    seen: Nanos,
    score: u32,
    /// The recent holds that were not under suspicion.
    usual_hold: Nanos,
}

impl Cutoff {
    /// Takes in the return of a caller that had to wait. True when holders are being cut off.
    #[inline]
    pub(crate) fn returned(&mut self, waited: Nanos, held: Nanos, now: Nanos) -> bool {
        waited >= MIN_WAIT && self.weigh(waited, held, now)
    }

    fn weigh(&mut self, waited: Nanos, held: Nanos, now: Nanos) -> bool {
        let total = waited + held;
        // Timers fire up to a millisecond late, and later still on a busy machine.
        let slack = 1500 * MICROSECOND + total / 128;
        let fits = total.abs_diff(self.total) <= slack
            && held.abs_diff(self.usual_hold) > slack + self.usual_hold / 16
            && waited >= 2 * held;
        if fits {
            self.score = (self.score + 1).min(2 * PROOF);
        } else if self.score > 0 {
            self.score -= 1;
        } else {
            (self.total, self.seen) = (total, now);
            self.usual_hold = if self.usual_hold == 0 {
                held
            } else {
                (3 * self.usual_hold + held) / 4
            };
        }
        // In a batch the total grows with the clock, so it cannot stay put for this long.
        let proven = self.score >= PROOF && now.saturating_sub(self.seen) >= 12 * slack;
        if proven {
            (self.total, self.score) = (0, 0);
        }
        proven
    }
}
