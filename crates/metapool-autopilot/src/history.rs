//! The last few seconds of one capacity, and what is usual for it.

use std::collections::VecDeque;

use metapool_core::Usage;
use tokio::time::Instant;

use crate::measure::{Estimate, FAILING, Scatter, Tick};

const RECENT_SECONDS: f64 = 3.0;
/// Calls that take this many times as long as usual show a backend that has slowed.
const SLOWED: f64 = 1.6;

#[derive(Clone, Copy, Debug)]
struct Moment {
    at: Instant,
    tick: Tick,
    waiting: f64,
    turned_away: u64,
}

/// The figures of the last three seconds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Recent {
    pub(crate) limit: u64,
    /// `None` if no call ended.
    pub(crate) calls: Option<Estimate>,
    /// The mean number of waiters.
    pub(crate) waiting: f64,
    /// Callers waited at every look.
    pub(crate) always_waiting: bool,
    /// The limit has held callers back within the last second.
    pub(crate) pressed: bool,
    /// Callers that timed out or were refused.
    pub(crate) turned_away: u64,
    /// The usual seconds in the backend.
    pub(crate) usual: Option<f64>,
    /// Calls have been timed while nobody waited, so `usual` is not that of an overload alone.
    pub(crate) seen_calm: bool,
}

impl Recent {
    /// How many times longer than usual calls take, if that is clearly more than noise.
    pub(crate) fn slowdown(&self) -> Option<f64> {
        let (calls, usual) = self.calls.zip(self.usual)?;
        let ratio = calls.hold / usual;
        // Scheduling alone can multiply a time that is well under a millisecond.
        (ratio > SLOWED * (1.0 + 2.0 * calls.error.min(0.5)) && calls.hold - usual > 0.001)
            .then_some(ratio)
    }

    pub(crate) fn failing(&self) -> bool {
        self.calls.is_some_and(|calls| calls.failed > FAILING)
    }

    /// The limit that would serve the present callers, who take `each` of it, in a step of at
    /// most `factor`.
    pub(crate) fn enough(&self, each: f64, factor: f64) -> u64 {
        let limit = self.limit as f64;
        let refused = self.calls.map_or(0.0, |calls| {
            self.turned_away as f64 / calls.seconds * calls.hold
        });
        (limit + each * (self.waiting + refused).max(1.0))
            .min(limit.max(1.0) * factor)
            .ceil() as u64
    }
}

#[derive(Debug)]
pub(crate) struct History {
    last: Usage,
    looked: Instant,
    scatter: Scatter,
    moments: VecDeque<Moment>,
    /// Ticks not yet folded into `usual`.
    unlearned: Tick,
    usual: Option<f64>,
    /// Batches folded into `usual`, of about a second each, other than those of a slowdown.
    lessons: f64,
    seen_calm: bool,
}

impl History {
    pub(crate) fn new(usage: Usage) -> Self {
        Self {
            last: usage,
            looked: Instant::now(),
            scatter: Scatter::default(),
            moments: VecDeque::new(),
            unlearned: Tick::default(),
            usual: None,
            lessons: 0.0,
            seen_calm: false,
        }
    }

    pub(crate) fn record(&mut self, usage: Usage) -> Tick {
        let since = |count: fn(&Usage) -> u64| count(&usage).saturating_sub(count(&self.last));
        let turned_away = since(|it| it.timeouts).saturating_add(since(|it| it.rejected));
        let failed = since(|it| it.failed) as f64;
        // An attempt that never reached the backend has failed without completing.
        let calls = (since(|it| it.completed) as f64).max(failed);
        // Hold times may be a sample of the calls.
        let hold = usage
            .hold
            .since(&self.last.hold)
            .mean()
            .or(usage.hold.mean())
            .unwrap_or_default();
        let held = hold.as_secs_f64() * calls;
        let waited = usage
            .wait
            .sum
            .saturating_sub(self.last.wait.sum)
            .as_secs_f64();
        let now = Instant::now();
        let seconds = (now - std::mem::replace(&mut self.looked, now)).as_secs_f64();
        let busiest = (usage.in_use.max(self.last.in_use) as f64).max(held / seconds);
        let mut tick = Tick {
            seconds,
            calls,
            failed,
            held,
            in_use: usage.in_use as f64,
            // Waiting beside free slots is for something else, such as a connect or a per-key limit.
            pressed: (usage.waiting > 0 || turned_away > 0 || waited > held / 10.0)
                && busiest >= usage.limit as f64 / 2.0,
            scattered: false,
            usual: self.usual,
        };
        // Quick calls end in bursts, so one look can find most slots between two callers. The time
        // for which they were held says how many were in use. That of slow calls comes too late to.
        if tick.pressed && hold.as_secs_f64() < seconds {
            tick.in_use = tick.in_use.max((held / seconds).min(usage.limit as f64));
        }
        tick.scattered = self.scatter.observe(tick);
        while self
            .moments
            .front()
            .is_some_and(|moment| self.age(moment) >= RECENT_SECONDS)
        {
            self.moments.pop_front();
        }
        self.moments.push_back(Moment {
            at: now,
            tick,
            waiting: usage.waiting as f64,
            turned_away,
        });
        self.last = usage;
        self.learn(tick);
        tick
    }

    fn age(&self, moment: &Moment) -> f64 {
        (self.looked - moment.at).as_secs_f64()
    }

    fn learn(&mut self, tick: Tick) {
        if tick.failed > tick.calls * FAILING {
            return;
        }
        let batch = &mut self.unlearned;
        batch.seconds += tick.seconds;
        batch.calls += tick.calls;
        batch.held += tick.held;
        batch.pressed |= tick.pressed;
        if batch.seconds < 1.0 || batch.calls < 10.0 || batch.held == 0.0 {
            return;
        }
        let hold = batch.held / batch.calls;
        self.seen_calm |= !std::mem::take(batch).pressed;
        let usual = self.usual.get_or_insert(hold);
        // A slowdown becomes the usual only after many minutes, so that an incident is not learned.
        // But a moment of quick calls, such as a warm-up, is no standard to hold the rest to.
        let memory = if hold > *usual * SLOWED {
            (5.0 * self.lessons.powi(2)).min(1000.0)
        } else {
            self.lessons += 1.0;
            self.lessons.min(60.0)
        };
        *usual *= (hold / *usual).powf(memory.recip());
    }

    pub(crate) fn recent(&self) -> Recent {
        let moments = || self.moments.iter();
        Recent {
            limit: self.last.limit,
            calls: Estimate::of(moments().map(|moment| &moment.tick)),
            waiting: moments().map(|moment| moment.waiting).sum::<f64>()
                / moments().len().max(1) as f64,
            always_waiting: moments()
                .next()
                .is_some_and(|first| self.age(first) >= RECENT_SECONDS / 2.0)
                && moments().all(|moment| moment.waiting > 0.0),
            pressed: moments().any(|moment| moment.tick.pressed && self.age(moment) < 1.0),
            turned_away: moments().map(|moment| moment.turned_away).sum(),
            usual: self.usual,
            seen_calm: self.seen_calm,
        }
    }
}

/// The last few readings of a rate limiter's counts of admitted and refused calls.
#[derive(Debug, Default)]
pub(crate) struct Permits(VecDeque<(Instant, f64, f64)>);

impl Permits {
    pub(crate) fn record(&mut self, admitted: f64, refused: f64) {
        if self.0.len() == 4 {
            self.0.pop_front();
        }
        self.0.push_back((Instant::now(), admitted, refused));
    }

    /// Both, by the second.
    pub(crate) fn rates(&self) -> Option<(f64, f64)> {
        let (first, last) = self
            .0
            .front()
            .zip(self.0.back())
            .filter(|(first, last)| first.0 < last.0)?;
        let seconds = (last.0 - first.0).as_secs_f64();
        Some(((last.1 - first.1) / seconds, (last.2 - first.2) / seconds))
    }
}
