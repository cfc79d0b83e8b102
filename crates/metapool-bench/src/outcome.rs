//! What a case found.

use std::time::Duration;

use serde::Serialize;

/// What a case's figures mean.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Unit {
    /// Nanoseconds for each operation.
    Nanos,
    /// Operations a second.
    PerSecond,
    /// A measured figure with this label, of which less is better.
    Lower(&'static str),
    /// A measured figure with this label, of which more is better.
    Higher(&'static str),
}

impl Unit {
    pub(crate) fn of(self, operations: u64, took: Duration) -> f64 {
        match self {
            Self::Nanos => took.as_secs_f64() * 1e9 / operations as f64,
            Self::PerSecond => operations as f64 / took.as_secs_f64(),
            Self::Lower(label) | Self::Higher(label) => {
                panic!("a timed contender cannot report {label}")
            }
        }
    }

    fn label(self) -> &'static str {
        match self {
            Self::Nanos => "ns",
            Self::PerSecond => "/s",
            Self::Lower(label) | Self::Higher(label) => label,
        }
    }

    /// How many times better `ours` is than `theirs`.
    fn advantage(self, ours: f64, theirs: f64) -> f64 {
        match self {
            Self::Nanos | Self::Lower(_) => theirs / ours,
            Self::PerSecond | Self::Higher(_) => ours / theirs,
        }
    }
}

/// A contender's part in a case.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// metapool. Targets apply to each contender in this role.
    Ours,
    /// A library to compare with.
    Peer,
    /// Shown, but compared only if a target names it.
    Reference,
}

/// What metapool is meant to reach.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Target {
    /// At least this many times better than the peer.
    Faster(f64),
    /// At most this many times the peer's cost.
    CostsAtMost(f64),
    /// A figure of at least this, whatever the peers do.
    AtLeast(f64),
    /// A figure of at most this, whatever the peers do.
    AtMost(f64),
}

/// One contender's samples.
#[derive(Debug, Serialize)]
pub struct Figure {
    /// The contender.
    pub name: String,
    /// Its part in the case.
    pub role: Role,
    /// The middle sample.
    pub median: f64,
    /// All samples, in ascending order.
    pub samples: Vec<f64>,
}

impl Figure {
    pub(crate) fn new(name: String, role: Role, mut samples: Vec<f64>) -> Self {
        samples.sort_by(f64::total_cmp);
        let median = samples[(samples.len() - 1) / 2].midpoint(samples[samples.len() / 2]);
        Self {
            name,
            role,
            median,
            samples,
        }
    }
}

/// One of our figures, set against a peer's and a target.
#[derive(Debug, Serialize)]
pub struct Ratio {
    /// Our contender.
    pub ours: String,
    /// The contender that it is compared with, if there is one.
    pub against: Option<String>,
    /// How many times better ours is. Below 1, the peer wins.
    pub advantage: Option<f64>,
    /// The target, if one was set.
    pub target: Option<Target>,
    /// Whether the target was reached.
    pub met: Option<bool>,
}

/// The result of one case.
#[derive(Debug, Serialize)]
pub struct Outcome {
    /// The suite's name.
    pub suite: &'static str,
    /// The case's name.
    pub case: String,
    /// The unit of the figures.
    pub unit: &'static str,
    /// One for each contender.
    pub figures: Vec<Figure>,
    /// One for each of our contenders and each target.
    pub ratios: Vec<Ratio>,
}

impl Outcome {
    pub(crate) fn new(
        suite: &'static str,
        case: String,
        unit: Unit,
        figures: Vec<Figure>,
        targets: &[(Option<String>, Target)],
    ) -> Self {
        let in_role = |role| figures.iter().filter(move |figure| figure.role == role);
        let merit = |figure: &Figure| unit.advantage(figure.median, 1.0);
        let best = in_role(Role::Peer).max_by(|a, b| merit(a).total_cmp(&merit(b)));
        let named = |name: &str| {
            let figure = figures.iter().find(|figure| figure.name == name);
            figure.unwrap_or_else(|| panic!("{case} has no contender {name:?}"))
        };

        let mut ratios = Vec::new();
        for ours in in_role(Role::Ours) {
            if targets.is_empty() {
                ratios.push(Ratio::new(unit, ours, best, None));
            }
            for (against, target) in targets {
                let peer = against.as_deref().map(named).or(best);
                ratios.push(Ratio::new(unit, ours, peer, Some(*target)));
            }
        }
        Self {
            suite,
            case,
            unit: unit.label(),
            figures,
            ratios,
        }
    }
}

impl Ratio {
    fn new(unit: Unit, ours: &Figure, peer: Option<&Figure>, target: Option<Target>) -> Self {
        let advantage = peer.map(|peer| unit.advantage(ours.median, peer.median));
        let relative = || advantage.expect("a relative target needs a peer");
        let met = target.map(|target| match target {
            Target::Faster(times) => relative() >= times,
            Target::CostsAtMost(times) => relative().recip() <= times,
            Target::AtLeast(figure) => ours.median >= figure,
            Target::AtMost(figure) => ours.median <= figure,
        });
        let against = peer.map(|peer| peer.name.clone());
        Self {
            ours: ours.name.clone(),
            against,
            advantage,
            target,
            met,
        }
    }
}
