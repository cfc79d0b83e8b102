//! The search for the smallest limit that gives full throughput.
//!
//! Below the backend's knee, goodput rises in step with concurrency; above it, only the time in
//! the backend does. So the search tries a nearby limit and compares. It assumes no ideal latency,
//! which is why a backend that becomes slower or faster for good does not mislead it.

mod trial;
mod unloaded;

use self::trial::Direction::{Down, Up};
use self::trial::{Direction, LONGEST_SECONDS, Trial, Verdict};
use self::unloaded::{Uncertain, Unloaded};
use crate::measure::{Estimate, FAILING, Tick, Window};

const SMALLEST_STEP: f64 = 1.2;
const LARGEST_STEP: f64 = 2.0;
/// Between rounds of trials: short after a move, and longer each time that the limit is confirmed.
const FIRST_REST_SECONDS: f64 = 1.5;
const REST_SECONDS: f64 = 10.0;
/// A lower limit costs throughput, so one that lost is not tried again for this long, unless calls
/// become slower.
const RECHECK_SECONDS: f64 = 60.0;
/// How far back failures count against growth.
const RECENT_TICKS: usize = 10;

/// A limit to put in force, and why.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Move {
    pub(crate) limit: u64,
    pub(crate) reason: String,
}

#[derive(Debug)]
pub(crate) struct Search {
    min: u64,
    max: u64,
    /// The best limit known. In force, except during a trial.
    home: u64,
    at_home: Window,
    trial: Option<Trial>,
    /// Every tick, whatever the limit was.
    recent: Window,
    /// Calls admitted under the last limit that have yet to end. Ticks count once they have.
    unsettled: f64,
    /// What this round has still to try, next last.
    untried: Vec<Direction>,
    step: f64,
    now: f64,
    last_call: f64,
    next_round: f64,
    rest: f64,
    last_lowered: f64,
    hold_when_lower_lost: Option<f64>,
    unloaded: Unloaded,
    /// Trials have shown that the backend does no more under a higher limit.
    saturated: bool,
}

impl Search {
    pub(crate) fn new(limit: u64, min: u64, max: u64) -> Self {
        Self {
            min,
            max,
            home: limit,
            at_home: Window::default(),
            trial: None,
            recent: Window::default(),
            // The first calls to end are the short ones.
            unsettled: limit as f64 / 2.0,
            untried: round(Down),
            step: 1.5,
            now: 0.0,
            last_call: 0.0,
            next_round: 0.0,
            rest: FIRST_REST_SECONDS,
            last_lowered: 0.0,
            hold_when_lower_lost: None,
            unloaded: Unloaded::default(),
            saturated: false,
        }
    }

    /// The limit that the search takes to be in force.
    pub(crate) fn limit(&self) -> u64 {
        self.trial.as_ref().map_or(self.home, |trial| trial.limit)
    }

    pub(crate) fn is_saturated(&self) -> bool {
        self.saturated
    }

    pub(crate) fn observe(&mut self, tick: Tick) -> Option<Move> {
        let before = self.limit();
        self.now += tick.seconds;
        self.recent.push(tick);
        if tick.calls > 0.0 {
            self.last_call = self.now;
        }
        let reason = self.abandon_trial().or_else(|| {
            if self.unsettled > 0.0 || tick.in_use > before as f64 {
                self.unsettled -= tick.calls;
                return None;
            }
            let Some(trial) = &mut self.trial else {
                return self.rest(tick);
            };
            let verdict = trial.observe(tick)?;
            self.trial.take().map(|trial| self.conclude(trial, verdict))
        })?;
        let limit = self.limit();
        (limit != before).then(|| {
            self.unsettled = tick.in_use.max(1.0) * if tick.scattered { 0.2 } else { 1.0 };
            Move { limit, reason }
        })
    }

    fn failing(&self) -> bool {
        [1, RECENT_TICKS]
            .iter()
            .any(|&n| self.recent.last(n).is_some_and(|e| e.failed > FAILING))
    }

    /// Whether calls have stopped ending, be it for a hung backend or for want of callers.
    fn silent(&self, hold: f64) -> bool {
        self.now - self.last_call > (5.0 * hold).max(1.0)
    }

    fn abandon_trial(&mut self) -> Option<String> {
        let trial = self.trial.as_ref()?;
        let reason = if trial.direction == Up && self.failing() {
            "calls failed under the higher limit"
        } else if self.silent(trial.base.hold) {
            "no call ended under the limit on trial"
        } else {
            return None;
        };
        self.trial = None;
        self.step = SMALLEST_STEP;
        self.next_round = self.now + REST_SECONDS;
        Some(reason.into())
    }

    fn rest(&mut self, tick: Tick) -> Option<String> {
        self.at_home.push(tick);
        if let Some(slowdown) = self.at_home.forget_before_shift() {
            self.hold_when_lower_lost = None;
            self.saturated &= slowdown > 1.0;
            self.step = slowdown.max(slowdown.recip()).clamp(1.4, LARGEST_STEP);
            self.untried = round(if slowdown > 1.0 { Down } else { Up });
        }
        let base = self.at_home.estimate()?;
        if self.untried.is_empty() && self.now >= self.next_round {
            self.untried = round(Up);
        }
        // A trial is no more precise than what it is compared with.
        if base.error > self.step.ln() / 7.0 && base.seconds < LONGEST_SECONDS / 2.0 {
            return None;
        }
        self.trim(&base).or_else(|| self.begin_trial(base, tick))
    }

    /// Gives up room that nobody has used for a long while, so that a surge meets a limit.
    fn trim(&mut self, base: &Estimate) -> Option<String> {
        let peak = self
            .at_home
            .unhindered_peak()
            .filter(|_| !self.silent(base.hold))?;
        let limit = (2 * (peak as u64).saturating_add(2)).max(self.min);
        (limit < self.home / 4 * 3).then(|| {
            self.home = limit;
            self.at_home = Window::default();
            format!("at most {peak} slots were in use for 30 s")
        })
    }

    fn begin_trial(&mut self, base: Estimate, latest: Tick) -> Option<String> {
        let overdue = latest.is_overdue(base.hold);
        // `base` is slow to show that the backend has begun to hang, and the latest tick is not.
        let hanging = if latest.calls > 0.0 {
            latest.is_overdue(latest.held / latest.calls)
        } else {
            base.goodput * latest.seconds > 5.0
        };
        // The noisier the backend, the further a trial must go to see a difference.
        let noise = base.error * (base.seconds / LONGEST_SECONDS).sqrt();
        let step = self.step.max((5.0 * noise).exp().min(1.8));
        while let Some(direction) = self.untried.pop() {
            if direction == Up && hanging && !overdue {
                self.untried.push(Up);
                break;
            }
            self.next_round = self.now + REST_SECONDS;
            let (limit, question) = match direction {
                Up => (
                    self.higher(&base, step).filter(|_| !overdue),
                    "callers wait: trying whether more slots do more than",
                ),
                Down => (
                    self.lower(&base, step),
                    "trying whether fewer slots do as much as",
                ),
            };
            if let Some(limit) = limit {
                self.trial = Some(Trial {
                    direction,
                    limit,
                    base,
                    window: Window::default(),
                    seconds: 0.0,
                });
                return Some(format!("{question} {}", figures(self.home, &base)));
            }
        }
        None
    }

    /// The slowdown at home, when trials are slow enough for it to be worth skipping some.
    fn hint(&self, base: &Estimate) -> Option<Uncertain> {
        self.unloaded
            .slowdown(base)
            .filter(|_| base.error > 0.02 || base.hold > 0.2)
    }

    fn higher(&self, base: &Estimate, step: f64) -> Option<u64> {
        let crowded = self.hint(base).is_some_and(|by| by.value - by.error > 0.14);
        let wanted = base.has_demand() && !crowded && !self.failing() && !self.silent(base.hold);
        let limit = ((self.home as f64 * step).round() as u64).max(self.home.saturating_add(1));
        (wanted && self.home < self.max).then(|| limit.min(self.max))
    }

    fn lower(&self, base: &Estimate, step: f64) -> Option<u64> {
        let due = self.now >= self.last_lowered + RECHECK_SECONDS;
        let uncrowded = self
            .hint(base)
            .is_some_and(|by| by.value + 0.7 * by.error < 0.12);
        let slower = self
            .hold_when_lower_lost
            .map(|hold| (base.hold / hold).ln());
        let needless = if base.has_demand() {
            !due && (uncrowded || slower.is_some_and(|by| by < 0.1))
        } else {
            // Nobody waits, and a trial would make them: only slower calls are worth that.
            uncrowded || slower.is_some_and(|by| by < 0.3)
        };
        let excess = self
            .unloaded
            .slowdown(base)
            .map_or(0.0, |by| by.value - by.error / 2.0);
        let step = step.max((0.8 * excess).exp().min(2.5));
        // Only a limit below what is in use changes anything.
        let used = base.in_use.min(self.home as f64);
        let limit = ((used / step).round().min((used - 0.5).floor()) as u64).max(self.min);
        (!needless && limit as f64 <= used - 0.5).then_some(limit)
    }

    fn conclude(&mut self, trial: Trial, verdict: Verdict) -> String {
        let Verdict {
            found,
            better,
            certain,
            gain,
        } = verdict;
        let (direction, base) = (trial.direction, trial.base);
        let outcome = format!(
            "{}, against {}",
            figures(trial.limit, &found),
            figures(self.home, &base)
        );
        let stride = (found.in_use / base.in_use).max(base.in_use / found.in_use);
        self.unloaded
            .learn(if direction == Up { &base } else { &found }, gain);
        match direction {
            Up => self.saturated = gain < 0.5 || (better && gain <= 0.7 && found.has_demand()),
            Down => {
                self.last_lowered = self.now;
                self.saturated |= better;
            }
        }
        let long =
            std::mem::replace(&mut self.step, SMALLEST_STEP) > SMALLEST_STEP && stride > 1.45;
        if !better {
            self.next_round = self.now + self.rest;
            self.rest = (self.rest * 1.6).min(REST_SECONDS);

            let knee_within_stride = match direction {
                Up => (certain && gain < -0.2) || found.error < 0.03,
                Down => certain && gain < 0.8,
            };
            if long && knee_within_stride {
                self.untried.push(direction);
            } else if direction == Down && (certain || !base.has_demand()) {
                self.hold_when_lower_lost = Some(base.hold);
            }
            return outcome;
        }
        self.hold_when_lower_lost = None;
        self.home = trial.limit;
        if certain {
            self.rest = FIRST_REST_SECONDS;
        }
        self.at_home = trial.window;
        if direction == Down || gain > 0.7 {
            self.untried = round(direction);
            if certain && stride.is_finite() {
                self.step = (stride * stride).clamp(SMALLEST_STEP, LARGEST_STEP);
            }
        } else {
            self.untried = round(Down);
            // Goodput rose in step with concurrency up to the knee, which says where that is.
            let knee = base.in_use * found.goodput / base.goodput;
            let limit = ((knee * 1.18).ceil() as u64).max(self.min);
            if knee.is_normal() && limit < self.home && found.has_demand() {
                self.home = limit;
                self.at_home = Window::default();
            }
        }
        outcome
    }
}

/// Both directions, to be popped starting with `first`.
fn round(first: Direction) -> Vec<Direction> {
    vec![if first == Up { Down } else { Up }, first]
}

fn figures(limit: u64, found: &Estimate) -> String {
    format!(
        "{limit} ({:.0} calls/s, {:.1} ms each)",
        found.goodput,
        found.hold * 1e3
    )
}
