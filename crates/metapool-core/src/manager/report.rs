//! What a shutdown did, and what it left.

use std::fmt;
use std::process::{ExitCode, Termination};
use std::sync::Arc;
use std::time::Duration;

use crate::Abandoned;

/// What a shutdown did. Returned from `main`, it prints itself and gives the exit code.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ShutdownReport {
    /// How long the drain took, not counting `drain-delay`.
    pub took: Duration,
    /// Whether it was cut short, as by a second signal.
    pub forced: bool,
    /// Each resource, in the order in which it stopped.
    pub resources: Vec<ResourceReport>,
}

impl ShutdownReport {
    /// Whether every resource stopped with nothing abandoned.
    pub fn is_clean(&self) -> bool {
        self.resources.iter().all(ResourceReport::is_clean)
    }

    /// The part about the resource named `name`.
    pub fn get(&self, name: &str) -> Option<&ResourceReport> {
        self.resources
            .iter()
            .find(|resource| *resource.name == *name)
    }
}

impl fmt::Display for ShutdownReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verdict = if self.is_clean() {
            "clean"
        } else {
            "not clean"
        };
        let forced = if self.forced { ", forced" } else { "" };
        write!(f, "shutdown took {:.1?}: {verdict}{forced}", self.took)?;
        self.resources
            .iter()
            .try_for_each(|resource| write!(f, "\n  {resource}"))
    }
}

impl Termination for ShutdownReport {
    fn report(self) -> ExitCode {
        use std::io::Write;
        // Unlike `eprintln!`, this does not panic when the reader of the pipe has gone.
        let _ = writeln!(std::io::stderr(), "{self}");
        if self.is_clean() {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        }
    }
}

/// How one resource stopped.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ResourceReport {
    /// Its name.
    pub name: Arc<str>,
    /// How long it took.
    pub took: Duration,
    /// What it left unfinished.
    pub abandoned: Vec<Abandoned>,
    /// What went wrong in its own code: a panic, or a stop that did not return.
    pub fault: Option<String>,
}

impl ResourceReport {
    pub(super) fn new(name: Arc<str>) -> Self {
        Self {
            name,
            took: Duration::ZERO,
            abandoned: Vec::new(),
            fault: None,
        }
    }

    /// Whether it stopped with nothing abandoned.
    pub fn is_clean(&self) -> bool {
        self.abandoned.is_empty() && self.fault.is_none()
    }

    /// How many things it abandoned, of all kinds.
    pub fn abandoned_count(&self) -> usize {
        self.abandoned.iter().map(|left| left.count).sum()
    }
}

impl fmt::Display for ResourceReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: stopped in {:.1?}", self.name, self.took)?;
        if let Some(fault) = &self.fault {
            write!(f, "\n    {fault}")?;
        }
        self.abandoned
            .iter()
            .try_for_each(|left| write!(f, "\n    {left}"))
    }
}
