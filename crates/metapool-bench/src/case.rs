use std::fmt;
use std::time::Duration;

use crate::{Bench, Figure, Outcome, Role, Target, Unit};

/// One comparison.
///
/// A contender is either *timed* (it is given a number of operations and returns how long they took;
/// the harness picks the number) or *measured* (it returns a figure in the case's [`Unit`]).
#[must_use = "a case does nothing until it is run"]
pub struct Case<'a> {
    bench: &'a mut Bench,
    name: String,
    unit: Unit,
    repeats: usize,
    contenders: Vec<Contender<'a>>,
    targets: Vec<(Option<String>, Target)>,
}

struct Contender<'a> {
    name: String,
    role: Role,
    sample: Box<dyn FnMut(Unit) -> f64 + 'a>,
}

impl<'a> Case<'a> {
    pub(crate) fn new(bench: &'a mut Bench, name: String) -> Self {
        let repeats = bench.repeats.get();
        Self {
            bench,
            name,
            unit: Unit::Nanos,
            repeats,
            contenders: Vec::new(),
            targets: Vec::new(),
        }
    }

    /// Sets the unit, which is [`Unit::Nanos`] by default.
    pub fn unit(mut self, unit: Unit) -> Self {
        self.unit = unit;
        self
    }

    /// Takes at most this many samples, for a case whose samples are slow.
    pub fn repeats(mut self, most: usize) -> Self {
        self.repeats = self.repeats.min(most).max(1);
        self
    }

    /// Adds metapool, timed.
    pub fn ours(self, name: &str, run: impl FnMut(u64) -> Duration + 'a) -> Self {
        self.timed(Role::Ours, name, run)
    }

    /// Adds a peer, timed.
    pub fn peer(self, name: &str, run: impl FnMut(u64) -> Duration + 'a) -> Self {
        self.timed(Role::Peer, name, run)
    }

    /// Adds a timed contender in any role.
    pub fn timed(self, role: Role, name: &str, mut run: impl FnMut(u64) -> Duration + 'a) -> Self {
        let length = self.bench.sample;
        let mut calibrated = None;
        self.add(role, name, move |unit| {
            let operations = *calibrated.get_or_insert_with(|| calibrate(&mut run, length));
            unit.of(operations, run(operations))
        })
    }

    /// Adds a contender that works out its own figure, once for each sample.
    pub fn measured(self, role: Role, name: &str, mut run: impl FnMut() -> f64 + 'a) -> Self {
        self.add(role, name, move |_| run())
    }

    /// Sets a target against the best peer.
    pub fn target(mut self, target: Target) -> Self {
        self.targets.push((None, target));
        self
    }

    /// Sets a target against the named contender.
    pub fn target_against(mut self, name: &str, target: Target) -> Self {
        self.targets.push((Some(name.to_owned()), target));
        self
    }

    /// Takes the samples and records the outcome.
    pub fn run(mut self) {
        eprintln!("{}/{}", self.bench.suite, self.name);
        let count = self.contenders.len();
        let mut samples = vec![Vec::new(); count];
        for round in 0..self.repeats {
            // Each round starts one further on, so that nobody always runs first.
            for index in (0..count).map(|turn| (turn + round) % count) {
                samples[index].push((self.contenders[index].sample)(self.unit));
            }
        }
        let figures = (self.contenders.into_iter().zip(samples))
            .map(|(contender, samples)| Figure::new(contender.name, contender.role, samples))
            .collect();
        let outcome = Outcome::new(
            self.bench.suite,
            self.name,
            self.unit,
            figures,
            &self.targets,
        );
        self.bench.outcomes.push(outcome);
    }

    fn add(mut self, role: Role, name: &str, sample: impl FnMut(Unit) -> f64 + 'a) -> Self {
        self.contenders.push(Contender {
            name: name.to_owned(),
            role,
            sample: Box::new(sample),
        });
        self
    }
}

impl fmt::Debug for Case<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Case")
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}

/// Finds how many operations fill a sample, which also warms the contender up.
fn calibrate(run: &mut impl FnMut(u64) -> Duration, length: Duration) -> u64 {
    const MOST: u64 = 1 << 32;
    // The first call pays for whatever is set up lazily.
    run(1);
    let mut operations = 1;
    loop {
        let took = run(operations).max(Duration::from_nanos(1));
        if took >= length / 2 || operations >= MOST {
            return ((operations as f64 * length.div_duration_f64(took)) as u64).clamp(1, MOST);
        }
        operations *= 4;
    }
}
