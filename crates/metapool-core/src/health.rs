//! The health of one resource and of the whole.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;

crate::choice! {
    /// How well a resource serves its callers. Worse is greater.
    #[derive(PartialOrd, Ord, Serialize)]
    #[serde(rename_all = "lowercase")]
    pub enum Status {
        /// It serves its callers, even if it is full.
        Up = "up",
        /// Callers keep waiting, or get less than they should.
        Degraded = "degraded",
        /// Its backend does not answer, or it is not running.
        Down = "down",
    }
}

/// A status and its reason.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Health {
    /// The status.
    pub status: Status,
    /// Why, in words for an operator. It holds no secret.
    pub reason: Arc<str>,
}

impl Health {
    /// A status with its reason.
    pub fn new(status: Status, reason: impl Into<Arc<str>>) -> Self {
        Self {
            status,
            reason: reason.into(),
        }
    }

    /// Serving its callers.
    pub fn up() -> Self {
        Self::new(Status::Up, "running")
    }

    /// Serving, but callers are hurt.
    pub fn degraded(reason: impl Into<Arc<str>>) -> Self {
        Self::new(Status::Degraded, reason)
    }

    /// Not serving.
    pub fn down(reason: impl Into<Arc<str>>) -> Self {
        Self::new(Status::Down, reason)
    }

    /// The worse of the two; `self` if they are equally bad.
    #[must_use]
    pub fn or_worse(self, other: Self) -> Self {
        if other.status > self.status {
            other
        } else {
            self
        }
    }
}

impl fmt::Display for Health {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.status, self.reason)
    }
}

/// The health of a whole service.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HealthReport {
    /// The worst of the parts. A resource that is not required counts as degraded at worst.
    pub status: Status,
    /// Whether the service has started, is not shutting down, and has no required resource down.
    pub ready: bool,
    /// Each resource's name and health, in start order.
    pub resources: Vec<(Arc<str>, Health)>,
}

impl HealthReport {
    /// The health of the resource named `name`.
    pub fn get(&self, name: &str) -> Option<&Health> {
        self.resources
            .iter()
            .find(|(other, _)| **other == *name)
            .map(|(_, health)| health)
    }
}

impl fmt::Display for HealthReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.status)?;
        let mut unwell = self
            .resources
            .iter()
            .filter(|(_, health)| health.status != Status::Up);
        unwell.try_for_each(|(name, health)| write!(f, "; {name} is {health}"))
    }
}
