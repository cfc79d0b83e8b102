//! What tools can see of, and do to, a resource whose type they do not know.

use std::any::Any;
use std::fmt;
use std::panic::Location;
use std::time::Duration;

use async_trait::async_trait;

use crate::metrics::Distribution;
use crate::{BoxError, one_line};

/// A view of something limited: connections, permits, workers, bytes.
pub trait Capacity: Send + Sync {
    /// The setting that is the limit, such as `max-connections`.
    fn key(&self) -> &'static str;

    /// The use now, and the counts so far.
    fn usage(&self) -> Usage;

    /// Who holds a part of it, in any order.
    fn holders(&self) -> Vec<Holder>;
}

/// The use of a [`Capacity`]. Counts run from when the resource was built.
///
/// Start from `Usage::default()` and set what applies.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Usage {
    /// The limit.
    pub limit: u64,
    /// How much is held. It exceeds the limit for a while after a shrink.
    pub in_use: u64,
    /// Callers, or jobs, waiting now.
    pub waiting: u64,
    /// Holds that have ended, well or badly.
    pub completed: u64,
    /// Holds that are known to have ended badly, and failed attempts to reach the backend.
    pub failed: u64,
    /// Callers whose wait ran out.
    pub timeouts: u64,
    /// Callers that went away while waiting.
    pub cancelled: u64,
    /// Callers refused without waiting.
    pub rejected: u64,
    /// Holds that outlasted the leak threshold.
    pub leaks: u64,
    /// How long callers waited to be admitted.
    pub wait: Distribution,
    /// How long ended holds lasted.
    pub hold: Distribution,
}

/// One hold on a resource. Start from [`Holder::new`] and set what else is known.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Holder {
    /// The user's call that took it.
    pub location: Option<&'static Location<'static>>,
    /// The name of the `tracing` span that it was taken in.
    pub span: Option<String>,
    /// What it is for, such as SQL without its literals. It holds no secret.
    pub detail: Option<String>,
    /// How long it has been held.
    pub age: Duration,
    /// Whether it has outlasted the leak threshold.
    pub leaked: bool,
    /// Whether its holder said that it would be held for long, so that it is no leak.
    pub long_running: bool,
    /// Whether the task that holds it is waiting for another slot of the same resource.
    pub waiting_for_more: bool,
}

impl Holder {
    /// A hold taken at `location`, `age` ago.
    pub fn new(location: Option<&'static Location<'static>>, age: Duration) -> Self {
        Self {
            location,
            age,
            ..Self::default()
        }
    }

    /// Where it was taken: file and line, span and detail, as far as they are known.
    pub fn site(&self) -> String {
        let location = self
            .location
            .map(|at| format!("{}:{}", at.file(), at.line()));
        let span = self.span.as_ref().map(|span| format!("in span {span}"));
        let detail = self.detail.as_ref().map(|detail| format!("`{detail}`"));
        let parts: Vec<_> = [location, span, detail].into_iter().flatten().collect();
        if parts.is_empty() {
            "an unknown call site".to_owned()
        } else {
            one_line(&parts.join(" "))
        }
    }
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (for {:.1?})", self.site(), self.age)
    }
}

/// Takes part of a resource without knowing its type, for drills and tests.
#[async_trait]
pub trait Occupy: Send + Sync {
    /// Takes one slot, waiting as any caller would, and records `caller` as its holder.
    ///
    /// A rate limiter spends a permit, and its slot holds nothing. Safe to cancel.
    async fn occupy(&self, caller: &'static Location<'static>) -> Result<Slot, BoxError>;
}

/// What [`Occupy`] took. Dropping it gives that back.
#[derive(Debug)]
#[must_use = "dropping a slot gives it back"]
pub struct Slot {
    _guard: Box<dyn Any + Send>,
}

impl Slot {
    /// Wraps the resource's own guard.
    pub fn new(guard: impl Send + 'static) -> Self {
        Self {
            _guard: Box::new(guard),
        }
    }
}

/// Replaces a resource's connections without failing a caller.
#[async_trait]
pub trait Refresh: Send + Sync {
    /// Retires idle connections now and held ones when they return. It does not wait for holders.
    async fn refresh(&self) -> Result<(), BoxError>;
}
