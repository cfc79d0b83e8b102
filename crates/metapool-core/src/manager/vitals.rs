//! A resource's state, and its health with the spikes smoothed out.

use std::cmp::Ordering;
use std::time::Duration;

use tokio::time::Instant;

use crate::{Health, State};

/// How long a worse status must last before it is believed.
const WORSEN_AFTER: Duration = Duration::from_millis(450);
/// How long a better one must. Longer, so that a resource on the edge stays marked.
const RECOVER_AFTER: Duration = Duration::from_millis(700);

pub(super) struct Vitals {
    pub(super) state: State,
    pub(super) health: Health,
    /// The direction in which the samples have differed from `health`, and since when.
    drift: Option<(Ordering, Instant)>,
}

impl Vitals {
    pub(super) fn new(state: State) -> Self {
        let health = match state {
            State::Running => Health::up(),
            State::Draining => Health::degraded("draining"),
            State::Created => Health::down("not started"),
            other => Health::down(other.as_str()),
        };
        Self {
            state,
            health,
            drift: None,
        }
    }

    /// Takes a sample in, and says whether the status has changed.
    pub(super) fn observe(&mut self, sample: Health, now: Instant) -> bool {
        let direction = sample.status.cmp(&self.health.status);
        let since = self
            .drift
            .filter(|(drift, _)| *drift == direction)
            .map_or(now, |(_, since)| since);
        let patience = match direction {
            Ordering::Equal => Duration::ZERO,
            Ordering::Greater => WORSEN_AFTER,
            Ordering::Less => RECOVER_AFTER,
        };
        if now - since < patience {
            self.drift = Some((direction, since));
            return false;
        }
        (self.health, self.drift) = (sample, None);
        direction != Ordering::Equal
    }
}
