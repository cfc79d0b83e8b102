//! One experiment: another limit, held until it is clear whether it is better.

use crate::measure::{Estimate, Tick, Window};

/// Goodput must grow by this share of a rise in concurrency for the rise to be worth it.
const WORTH_RAISING: f64 = 0.2;
/// Goodput may fall by this share of a cut in concurrency. The gap to [`WORTH_RAISING`] keeps the
/// limit from swinging between two values.
const WORTH_KEEPING: f64 = 0.12;
/// A trial that noise has not let decide by now is judged on what it has.
pub(super) const LONGEST_SECONDS: f64 = 5.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Direction {
    Up,
    Down,
}

#[derive(Debug)]
pub(super) struct Trial {
    pub(super) direction: Direction,
    pub(super) limit: u64,
    /// The figures of the limit that this one challenges.
    pub(super) base: Estimate,
    pub(super) window: Window,
    pub(super) seconds: f64,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Verdict {
    pub(super) found: Estimate,
    pub(super) better: bool,
    /// The difference was too large to be noise.
    pub(super) certain: bool,
    /// The change in goodput over the change in concurrency, both relative: 1 below the knee,
    /// 0 or less above it.
    pub(super) gain: f64,
}

impl Trial {
    pub(super) fn observe(&mut self, tick: Tick) -> Option<Verdict> {
        self.window.push(tick);
        self.seconds += tick.seconds;
        let found = self.window.estimate()?;
        let span = (found.in_use / self.base.in_use).ln();
        if span.is_nan() || span.abs() < 0.03 || (self.direction == Direction::Up) != (span > 0.0) {
            // Concurrency did not follow the limit, so there is nothing to compare. More room is
            // still right if it ended the waiting.
            let better = self.direction == Direction::Up && !found.has_demand();
            return Some(Verdict {
                found,
                better,
                certain: false,
                gain: 0.5,
            });
        }
        // With no success on either side, the ratio is 1: the smaller limit does as well.
        let gain = ((found.goodput + 1e-9) / (self.base.goodput + 1e-9)).ln() / span;
        let error = found.error_against(&self.base) / span.abs();
        let worth = match self.direction {
            Direction::Up => WORTH_RAISING,
            Direction::Down => WORTH_KEEPING,
        };
        // In noise, only a gain of 0 can be told from one of 1, so the bar moves between them.
        let bar = (worth + error).min(worth + 0.22);
        let certain = (gain - bar).abs() > 2.0 * error;
        let expired = self.seconds >= LONGEST_SECONDS.max(found.hold);
        let better = (gain > bar) == (self.direction == Direction::Up);
        (certain || expired || error < 0.06).then_some(Verdict {
            found,
            better,
            certain,
            gain,
        })
    }
}
