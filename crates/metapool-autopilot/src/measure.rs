//! From a capacity's counters to figures, and how far each can be trusted.

use std::collections::VecDeque;

/// Above this share of failed calls, the backend counts as failing.
pub(crate) const FAILING: f64 = 0.01;
/// Calls that take this many times as long as usual are taken to be timing out.
const OVERDUE: f64 = 3.0;

/// What happened between two looks at a capacity.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tick {
    pub(crate) seconds: f64,
    /// Calls that ended, failed ones included.
    pub(crate) calls: f64,
    pub(crate) failed: f64,
    /// Seconds for which those calls held their slots, added up.
    pub(crate) held: f64,
    pub(crate) in_use: f64,
    /// The limit made callers wait, or turned them away.
    pub(crate) pressed: bool,
    /// Hold times vary so much that calls end at random moments, not in waves. See [`Scatter`].
    pub(crate) scattered: bool,
    /// The usual seconds in the backend, once that is known.
    pub(crate) usual: Option<f64>,
}

impl Tick {
    /// Whether calls that take `hold` seconds may be timing out. One that its caller gave up on
    /// often ends like any other, and is known only by having taken so long.
    pub(crate) fn is_overdue(&self, hold: f64) -> bool {
        // Scheduling alone can multiply a time of a few milliseconds.
        self.usual
            .is_some_and(|usual| hold > OVERDUE * usual + 0.02)
    }
}

/// Judges how much hold times vary, from one tick's mean to the next, so that drift does not count.
#[derive(Debug, Default)]
pub(crate) struct Scatter {
    last: Option<Tick>,
    variance: f64,
    samples: f64,
}

impl Scatter {
    pub(crate) fn observe(&mut self, tick: Tick) -> bool {
        if tick.held > 0.0
            && tick.calls > 0.0
            && let Some(last) = self.last.replace(tick)
        {
            let change = (tick.held / tick.calls * last.calls / last.held).ln();
            let variance = change.powi(2) / (tick.calls.recip() + last.calls.recip());
            self.samples = (self.samples + 1.0).min(100.0);
            self.variance += (variance.min(2.0) - self.variance) / self.samples;
        }
        self.variance > 0.3
    }
}

/// The figures of a run of ticks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Estimate {
    pub(crate) seconds: f64,
    pub(crate) calls: f64,
    /// Successful calls a second.
    pub(crate) goodput: f64,
    /// Mean seconds in the backend.
    pub(crate) hold: f64,
    /// The standard error of `goodput`, as a share of it.
    pub(crate) error: f64,
    pub(crate) in_use: f64,
    /// The share of calls that failed.
    pub(crate) failed: f64,
    /// The share of ticks in which the limit held callers back.
    pub(crate) pressed: f64,
}

impl Estimate {
    /// `None` if no call ended.
    pub(crate) fn of<'a>(ticks: impl Iterator<Item = &'a Tick> + Clone) -> Option<Self> {
        let sum = |figure: &dyn Fn(&Tick) -> f64| ticks.clone().map(figure).sum::<f64>();
        let (count, seconds, calls) = (sum(&|_| 1.0), sum(&|t| t.seconds), sum(&|t| t.calls));
        if calls == 0.0 || seconds == 0.0 {
            return None;
        }
        let (held, failed) = (sum(&|t| t.held), sum(&|t| t.failed) / calls);
        let (hold, in_use) = (held / calls, sum(&|t| t.in_use) / count);
        // Counting follows a new limit at once. But slow calls of like length end in waves, which
        // a short window cuts unevenly, so their rate comes from Little's law.
        let counted =
            hold < seconds / count / 4.0 || sum(&|t| f64::from(t.scattered)) > count / 2.0;
        let (rate, error) = if counted {
            let rate = calls / seconds;
            (
                rate,
                sum(&|t| (t.calls - rate * t.seconds).powi(2)).sqrt() / calls,
            )
        } else {
            (
                in_use / hold,
                sum(&|t| (t.held - hold * t.calls).powi(2)).sqrt() / held,
            )
        };
        let failure_variance = failed / (calls * (1.0 - failed)).max(1.0);
        Some(Self {
            seconds,
            calls,
            goodput: rate * (1.0 - failed),
            hold,
            // A handful of calls can agree by chance, hence the term that fades with their number.
            error: (error.powi(2) + (1.5 / calls).powi(2) + failure_variance).sqrt(),
            in_use,
            failed,
            pressed: sum(&|t| f64::from(t.pressed)) / count,
        })
    }

    /// Whether callers would use a higher limit.
    pub(crate) fn has_demand(&self) -> bool {
        self.pressed >= 0.25
    }

    /// The standard error of the ratio between this estimate and another.
    pub(crate) fn error_against(&self, other: &Self) -> f64 {
        self.error.hypot(other.error)
    }
}

/// The latest ticks under one limit.
#[derive(Clone, Debug, Default)]
pub(crate) struct Window(VecDeque<Tick>);

impl Window {
    const MOST_TICKS: usize = 300;
    const FEWEST_TICKS: usize = 5;
    /// Older ticks would add more staleness than precision.
    const PRECISE: f64 = 0.01;

    pub(crate) fn push(&mut self, tick: Tick) {
        if self.0.len() == Self::MOST_TICKS {
            self.0.pop_front();
        }
        self.0.push_back(tick);
    }

    pub(crate) fn last(&self, ticks: usize) -> Option<Estimate> {
        Estimate::of(self.0.iter().rev().take(ticks))
    }

    /// The estimate from as few of the latest ticks as make it precise; `None` until enough
    /// calls have ended.
    pub(crate) fn estimate(&self) -> Option<Estimate> {
        let scattered = self.0.back()?.scattered;
        let enough = |found: &Estimate| {
            found.calls
                >= if scattered {
                    11.0
                } else {
                    found.in_use.max(6.0)
                }
        };
        if self.0.len() < Self::FEWEST_TICKS {
            return None;
        }
        let mut recent = self
            .spans()
            .filter_map(|ticks| self.last(ticks))
            .filter(enough);
        let precise = recent.find(|found| found.error <= Self::PRECISE);
        precise.or_else(|| self.last(usize::MAX).filter(enough))
    }

    /// If the latest calls clearly differ from those before, forgets the earlier ones and returns
    /// the ratio of the new hold time to the old.
    pub(crate) fn forget_before_shift(&mut self) -> Option<f64> {
        let (ticks, ratio) = self.spans().find_map(|ticks| {
            let after = self.last(ticks).filter(|found| found.calls >= 12.0)?;
            let before = Estimate::of(self.0.iter().rev().skip(ticks))?;
            // A short span can miss the tail of the distribution, and so understate its error.
            let expected = before.error * (before.calls / after.calls).sqrt();
            let error = after.error.max(expected).hypot(before.error);
            let ratio = after.hold / before.hold;
            (ratio.is_normal() && ratio.ln().abs() > 0.1 + 4.0 * error).then_some((ticks, ratio))
        })?;
        self.0.drain(..self.0.len() - ticks / 2);
        Some(ratio)
    }

    /// The most slots in use at once, if the window is full and the limit held nobody back in it.
    pub(crate) fn unhindered_peak(&self) -> Option<f64> {
        let unhindered =
            self.0.len() == Self::MOST_TICKS && !self.0.iter().any(|tick| tick.pressed);
        unhindered.then(|| self.0.iter().map(|tick| tick.in_use).fold(0.0, f64::max))
    }

    fn spans(&self) -> impl Iterator<Item = usize> + use<> {
        let all = self.0.len();
        (0..)
            .map(|doublings| (2 * Self::FEWEST_TICKS) << doublings)
            .take_while(move |&n| n < all)
    }
}
