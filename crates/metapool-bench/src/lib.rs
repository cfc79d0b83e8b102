//! The benchmark harness.
//!
//! A case times metapool beside its peers. Their samples are interleaved, so that a change in the
//! machine's load falls on all of them, and medians are compared.
//!
//! ```no_run
//! use metapool_bench::{Bench, Target, time};
//!
//! fn run(bench: &mut Bench) {
//!     // Set up inside the `if`, so that a case that is filtered out costs nothing.
//!     if let Some(case) = bench.case("parse a number") {
//!         case.ours("metapool", |n| time(n, || "42".parse::<u8>()))
//!             .peer("floats", |n| time(n, || "42".parse::<f64>()))
//!             .target(Target::Faster(2.0))
//!             .run();
//!     }
//! }
//! ```

#![forbid(unsafe_code)]

mod case;
mod outcome;
mod report;
mod timing;

use std::num::NonZeroUsize;
use std::time::Duration;

pub use case::Case;
pub use outcome::{Figure, Outcome, Ratio, Role, Target, Unit};
pub use report::markdown;
pub use timing::{runtime, time, time_tasks, time_threads};

/// A suite's name, and the function that runs its cases.
pub type Suite = (&'static str, fn(&mut Bench));

/// One run of the benchmarks.
#[derive(Debug)]
pub struct Bench {
    filter: String,
    repeats: NonZeroUsize,
    sample: Duration,
    suite: &'static str,
    outcomes: Vec<Outcome>,
}

impl Bench {
    /// A run of the cases whose `suite/case` name contains `filter`. A filter that starts with a
    /// suite's whole name selects from that suite alone.
    pub fn new(filter: &str, repeats: NonZeroUsize, sample: Duration) -> Self {
        Self {
            filter: filter.to_owned(),
            repeats,
            sample,
            suite: "",
            outcomes: Vec::new(),
        }
    }

    /// Runs the suites.
    pub fn run(mut self, suites: &[Suite]) -> Vec<Outcome> {
        let named = suites
            .iter()
            .find(|(name, _)| self.filter.split('/').next() == Some(name));
        for (name, run) in named.map_or(suites, std::slice::from_ref) {
            self.suite = name;
            run(&mut self);
        }
        self.outcomes
    }

    /// Begins a case, unless the filter leaves it out.
    pub fn case(&mut self, name: impl Into<String>) -> Option<Case<'_>> {
        let name = name.into();
        self.wants(&name).then(|| Case::new(self, name))
    }

    /// Whether the filter selects a case, for work that several cases share.
    pub fn wants(&self, case: &str) -> bool {
        format!("{}/{case}", self.suite).contains(&self.filter)
    }
}
