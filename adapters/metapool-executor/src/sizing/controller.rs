//! Decides how many threads a pool should run. It reads no clock and no CPU counter of its own.
//!
//! CPU use picks the direction and throughput has the last word: every change is a trial, which is
//! measured and then kept or undone.

use std::time::Duration;

/// The shortest time over which throughput is measured.
const WINDOW: Duration = Duration::from_millis(150);
/// With no job finishing, one thread is added after this long per existing thread.
const STALL: Duration = Duration::from_millis(50);
/// How many are added at that pace. After them, each takes twice as long as the one before.
const PROMPT_RESCUES: u32 = 32;
const FIRST_REST: Duration = Duration::from_millis(500);
const LONGEST_REST: Duration = Duration::from_secs(16);
/// CPU use past which one more thread has nothing to run on.
const SATURATED: f64 = 0.95;
const SMALL_STEP: f64 = 1.25;
const LARGE_STEP: f64 = 2.0;
/// Growth is kept if it brings this share of a proportional gain.
const WORTHWHILE: f64 = 0.25;
/// Shrinking is kept if this share of the throughput remains.
const HARMLESS: f64 = 0.96;

/// What happened during one tick in which jobs were waiting for a thread.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Sample {
    pub(crate) elapsed: Duration,
    /// CPU time used, divided by the number of cores that the process may use.
    pub(crate) busy: Duration,
    pub(crate) completed: u64,
}

impl Sample {
    fn add(&mut self, other: Sample) {
        self.elapsed += other.elapsed;
        self.busy += other.busy;
        self.completed += other.completed;
    }

    fn load(self) -> Load {
        let seconds = self.elapsed.as_secs_f64().max(f64::EPSILON);
        Load {
            rate: self.completed as f64 / seconds,
            cpu: self.busy.as_secs_f64() / seconds,
        }
    }

    /// Whether enough jobs have finished for the rate to mean something.
    fn is_telling(self, size: usize) -> bool {
        let size = size as u64;
        (self.elapsed >= WINDOW && self.completed >= (2 * size).max(32))
            || (self.elapsed >= Duration::from_secs(1) && self.completed >= size.max(4))
    }
}

/// The room that the settings leave.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bounds {
    pub(crate) floor: usize,
    pub(crate) max: usize,
    pub(crate) cpu_low: f64,
    pub(crate) cpu_high: f64,
}

#[derive(Clone, Copy, Debug)]
struct Load {
    rate: f64,
    cpu: f64,
}

impl Load {
    fn resembles(self, other: Load) -> bool {
        (0.7..1.4).contains(&(self.rate / other.rate)) && (self.cpu - other.cpu).abs() < 0.25
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Direction {
    Up,
    Down,
}

#[derive(Clone, Copy, Debug, Default)]
enum Phase {
    #[default]
    Watching,
    /// The size has just changed from `from`, where the load was `before`.
    Trying { from: usize, before: Load },
    /// No trials until `left` has passed or the load stops resembling `load`.
    Resting { left: Duration, load: Load },
}

/// What trials have shown about the present workload.
#[derive(Debug, Default)]
struct Lessons {
    /// The direction of the latest trials that were kept, and how many in a row.
    streak: Option<(Direction, u32)>,
    /// The direction that last led nowhere.
    dead_end: Option<Direction>,
    rest: Duration,
    /// More threads are known not to help.
    enough: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Controller {
    size: usize,
    phase: Phase,
    lessons: Lessons,
    window: Sample,
    /// Completions to ignore, being of jobs that began before the last change.
    stale: u64,
    /// The time since a job last finished, and since then or the last rescue.
    silence: Duration,
    stall: Sample,
    /// The threads added since a job last finished.
    rescues: u32,
    /// The usual silence of this workload, which is no stall.
    usual_silence: Duration,
}

impl Controller {
    /// Whether the pool may add a thread on its own rather than turn a job away.
    pub(crate) fn allows_burst(&self, latest: Sample, bounds: Bounds) -> bool {
        latest.load().cpu <= bounds.cpu_high
            && !self.lessons.enough
            && !matches!(self.phase, Phase::Trying { .. })
    }

    /// Takes one tick's sample at `size` threads, and returns the size to run next.
    pub(crate) fn observe(&mut self, size: usize, sample: Sample, bounds: Bounds) -> usize {
        if size != self.size {
            // Someone else resized the pool, which spoils any trial.
            self.phase = Phase::Watching;
            self.size = size;
            self.window = Sample::default();
        }
        if let Phase::Resting { left, .. } = &mut self.phase {
            *left = left.saturating_sub(sample.elapsed);
        }
        if self.stale > 0 {
            self.stale = self.stale.saturating_sub(sample.completed);
        } else {
            self.window.add(sample);
        }
        if sample.completed == 0 {
            self.rescue(sample, bounds);
            return self.size;
        }
        self.usual_silence = std::mem::take(&mut self.silence).max(self.usual_silence * 3 / 4);
        (self.stall, self.rescues) = (Sample::default(), 0);
        if self.window.is_telling(size) {
            let load = std::mem::take(&mut self.window).load();
            self.decide(load, bounds);
        }
        self.size
    }

    /// While nothing finishes there is no throughput to judge by, and the running jobs may be
    /// waiting for a queued one. So threads are added singly, ever more slowly. Those that get stuck
    /// too cannot be taken back, which is why it soon all but stops.
    fn rescue(&mut self, sample: Sample, bounds: Bounds) {
        self.silence += sample.elapsed;
        self.stall.add(sample);
        let doublings = self.rescues.saturating_sub(PROMPT_RESCUES);
        let pause = (STALL * self.size as u32).saturating_mul(2_u32.saturating_pow(doublings));
        if self.silence < self.usual_silence * 3 || self.stall.elapsed < pause {
            return;
        }
        if std::mem::take(&mut self.stall).load().cpu < bounds.cpu_low && self.size < bounds.max {
            self.phase = Phase::Watching;
            self.rescues += 1;
            self.resize(self.size + 1);
        }
    }

    fn decide(&mut self, load: Load, bounds: Bounds) {
        match std::mem::take(&mut self.phase) {
            Phase::Watching => {}
            Phase::Resting { load: known, .. } if !load.resembles(known) => {
                self.lessons = Lessons::default();
            }
            Phase::Resting { left, .. } if left.is_zero() => {}
            resting @ Phase::Resting { .. } => return self.phase = resting,
            Phase::Trying { from, before } => {
                let gain = load.rate / before.rate;
                let growth = self.size as f64 / from as f64;
                let (direction, kept) = if self.size > from {
                    (Direction::Up, gain - 1.0 >= (growth - 1.0) * WORTHWHILE)
                } else {
                    (Direction::Down, gain >= HARMLESS)
                };
                self.lessons.enough = kept == (direction == Direction::Down);
                if !kept {
                    self.resize(from.clamp(bounds.floor, bounds.max));
                    return self.rest(direction, before);
                }
                let earlier = self.lessons.streak.map_or(0, |(_, count)| count);
                self.lessons.streak = Some((direction, earlier + 1));
                if !self.can_go(direction, load, bounds) {
                    return self.rest(direction, load);
                }
            }
        }
        if let Some(direction) = self.choose(load, bounds) {
            self.phase = Phase::Trying {
                from: self.size,
                before: load,
            };
            self.resize(self.step(direction, load).clamp(bounds.floor, bounds.max));
        }
    }

    fn can_go(&self, direction: Direction, load: Load, bounds: Bounds) -> bool {
        let grown = self.size > bounds.floor;
        match direction {
            // Work that waits needs many threads to fill the cores, so a climb that began under
            // `cpu_low` goes on for as long as it pays.
            Direction::Up => {
                self.size < bounds.max
                    && (load.cpu < bounds.cpu_low || (grown && load.cpu < SATURATED))
            }
            Direction::Down => grown,
        }
    }

    fn choose(&self, load: Load, bounds: Bounds) -> Option<Direction> {
        use Direction::{Down, Up};
        let order = match (self.lessons.streak, self.lessons.dead_end) {
            (Some((Up, _)), _) | (None, Some(Down)) => [Up, Down],
            (Some((Down, _)), _) | (None, Some(Up)) => [Down, Up],
            (None, None) if load.cpu > bounds.cpu_high => [Down, Up],
            (None, None) => [Up, Down],
        };
        order
            .into_iter()
            .find(|&direction| self.can_go(direction, load, bounds))
    }

    fn step(&self, direction: Direction, load: Load) -> usize {
        let streak = self.lessons.streak.map_or(0, |(_, count)| count);
        let size = self.size as f64;
        match direction {
            Direction::Up => {
                let bold = self.lessons.dead_end.is_none() || streak > 0;
                let most = if bold { LARGE_STEP } else { SMALL_STEP };
                (size * load.cpu.recip().clamp(SMALL_STEP, most)).ceil() as usize
            }
            Direction::Down => (size / if streak > 1 { LARGE_STEP } else { SMALL_STEP }) as usize,
        }
    }

    fn rest(&mut self, dead_end: Direction, load: Load) {
        let left = (self.lessons.rest * 2).clamp(FIRST_REST, LONGEST_REST);
        self.lessons = Lessons {
            streak: None,
            dead_end: Some(dead_end),
            rest: left,
            ..self.lessons
        };
        self.phase = Phase::Resting { left, load };
    }

    fn resize(&mut self, size: usize) {
        self.stale = self.size as u64;
        self.size = size;
        self.window = Sample::default();
    }
}

#[cfg(test)]
mod tests;
