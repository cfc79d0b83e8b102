//! When a periodic job runs.

use std::fmt;
use std::time::Duration;

use metapool_core::instant_after;
use tokio::time::Instant;

use crate::RunResult;

/// The resolution of the timer wheel.
const TICK: Duration = Duration::from_millis(1);
/// Longer periods are cut to this, so that adding one to an instant cannot overflow.
const LONGEST: Duration = Duration::from_secs(30 * 365 * 86_400);

/// What a fixed-rate job does about runs that fell due while it was queued or still running.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Missed {
    /// They are dropped and counted. The next run is at the next multiple of the period.
    #[default]
    Skip,
    /// They are all made, one after another, until the job is back on time.
    CatchUp,
}

/// When a periodic job runs. The next run is set only when one ends, so runs never overlap.
#[must_use]
pub struct Schedule {
    rule: Rule,
    first: Option<Duration>,
    missed: Missed,
}

type NextDelay = Box<dyn FnMut(Option<&RunResult>) -> Option<Duration> + Send>;

enum Rule {
    Rate(Duration),
    Delay(Duration),
    Custom(NextDelay),
}

impl Schedule {
    /// A run every `period`, however long each takes. The shortest period is a millisecond.
    pub fn fixed_rate(period: Duration) -> Self {
        Self::new(Rule::Rate(period.clamp(TICK, LONGEST)))
    }

    /// A pause of `delay` from the end of one run to the next. The shortest is a millisecond.
    pub fn fixed_delay(delay: Duration) -> Self {
        Self::new(Rule::Delay(delay.max(TICK)))
    }

    /// Asks `next` for the delay before each run, giving it the result of the run before, if any.
    /// The series ends when it returns `None`, or panics.
    pub fn from_fn(
        next: impl FnMut(Option<&RunResult>) -> Option<Duration> + Send + 'static,
    ) -> Self {
        Self::new(Rule::Custom(Box::new(next)))
    }

    /// The delay before the first run, which is otherwise like any other.
    pub fn first_after(mut self, delay: Duration) -> Self {
        self.first = Some(delay);
        self
    }

    /// What a fixed-rate job does about missed runs. Other schedules miss none.
    pub fn missed(mut self, policy: Missed) -> Self {
        self.missed = policy;
        self
    }

    fn new(rule: Rule) -> Self {
        Self {
            rule,
            first: None,
            missed: Missed::default(),
        }
    }

    pub(crate) fn first(&mut self) -> Option<Instant> {
        let delay = self.first.or_else(|| match &mut self.rule {
            Rule::Rate(delay) | Rule::Delay(delay) => Some(*delay),
            Rule::Custom(next) => next(None),
        });
        delay.map(instant_after)
    }

    /// When the run after the one that was `due` is, and how many are skipped on the way.
    pub(crate) fn next(&mut self, due: Instant, result: &RunResult) -> Option<(Instant, u64)> {
        match &mut self.rule {
            Rule::Rate(period) => {
                let (next, now) = (due + *period, Instant::now());
                if next >= now || self.missed == Missed::CatchUp {
                    return Some((next, 0));
                }
                let skipped = (now - next).as_nanos().div_ceil(period.as_nanos());
                Some((
                    next + Duration::from_nanos_u128(skipped * period.as_nanos()),
                    skipped as u64,
                ))
            }
            Rule::Delay(delay) => Some((instant_after(*delay), 0)),
            Rule::Custom(next) => Some((instant_after(next(Some(result))?), 0)),
        }
    }
}

impl fmt::Debug for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut debug = f.debug_struct("Schedule");
        match &self.rule {
            Rule::Rate(period) => debug
                .field("fixed_rate", period)
                .field("missed", &self.missed),
            Rule::Delay(delay) => debug.field("fixed_delay", delay),
            Rule::Custom(_) => &mut debug,
        };
        debug
            .field("first_after", &self.first)
            .finish_non_exhaustive()
    }
}
