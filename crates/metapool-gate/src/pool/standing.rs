//! What is known of the backend: whether it is in an outage, since when, and why.

use std::sync::atomic::Ordering::Relaxed;

use metapool_core::{AcquireErrorKind, Health, Refusal, SharedError, describe};

use super::supply::Supply;
use super::{Backend, Fault, PoolCore};
use crate::admission::clock::{MILLISECOND, Nanos, SECOND, nanos};

/// How long an object that worked vouches for a backend that takes no new ones.
const VOUCHES: Nanos = 2500 * MILLISECOND;
/// Outside an outage, an error is quoted to those who began to wait within this long of it.
const RELEVANT: Nanos = 5 * SECOND;

#[derive(Default)]
pub(super) struct Standing {
    last_error: Option<(SharedError, Nanos)>,
    /// When the backend last said that it had no room.
    full_at: Option<Nanos>,
    outage: Option<Outage>,
    refusing: bool,
}

struct Outage {
    since: Nanos,
    unresponsive: bool,
    /// Creation fails, so only a creation ends it. Any sign of life ends another outage.
    of_creation: bool,
    /// When an existing object last worked.
    witnessed: Option<Nanos>,
}

impl Standing {
    pub(super) fn note(&mut self, cause: SharedError, now: Nanos) {
        self.last_error = Some((cause, now));
    }

    pub(super) fn fail(&mut self, fault: Fault, of_creation: bool, cause: SharedError, now: Nanos) {
        self.note(cause, now);
        if fault == Fault::Full {
            self.full_at = Some(now);
            return self.recover();
        }
        let outage = self.outage.get_or_insert(Outage {
            since: now,
            unresponsive: false,
            of_creation,
            witnessed: None,
        });
        outage.unresponsive = fault == Fault::Unresponsive;
        outage.of_creation |= of_creation;
    }

    pub(super) fn recover(&mut self) {
        self.outage = None;
    }

    /// The backend answered, though not by creating anything.
    pub(super) fn answered(&mut self) {
        self.outage.take_if(|outage| !outage.of_creation);
    }

    pub(super) fn lose_witness(&mut self) {
        if let Some(outage) = &mut self.outage {
            outage.witnessed = None;
        }
    }

    pub(super) fn in_outage(&self) -> bool {
        self.outage.is_some()
    }

    /// The outage, unless existing objects still work.
    pub(super) fn down_since(&self, now: Nanos) -> Option<Nanos> {
        let outage = self.outage.as_ref()?;
        outage
            .witnessed
            .is_none_or(|at| now > at + VOUCHES)
            .then_some(outage.since)
    }

    fn cause(&self) -> String {
        self.last_error
            .as_ref()
            .map(|(cause, _)| describe(&**cause))
            .unwrap_or_default()
    }

    pub(super) fn health(&self, now: Nanos) -> Health {
        match &self.outage {
            None => Health::up(),
            Some(_) if self.down_since(now).is_none() => {
                Health::degraded(format!("it cannot grow: {}", self.cause()))
            }
            Some(outage) if outage.unresponsive => {
                Health::down(format!("the backend does not answer: {}", self.cause()))
            }
            Some(_) => Health::down(format!("the backend is failing: {}", self.cause())),
        }
    }

    pub(super) fn explain(&self, refusal: &mut Refusal, stuck: bool, now: Nanos) {
        use AcquireErrorKind::{Busy, Closed, Down, Unresponsive};
        let began = now.saturating_sub(nanos(refusal.waited));
        let error = self
            .last_error
            .as_ref()
            .filter(|(_, at)| self.in_outage() || at + RELEVANT >= began);
        refusal.cause = error
            .filter(|_| refusal.kind != Closed)
            .map(|(cause, _)| cause.clone());
        refusal.kind = match (&self.outage, refusal.kind) {
            (Some(outage), Busy | Down) if stuck || self.down_since(now).is_some() => {
                if outage.unresponsive {
                    Unresponsive
                } else {
                    Down
                }
            }
            (None, Busy) if stuck && self.full_at.is_none_or(|at| at + SECOND < began) => {
                Unresponsive
            }
            (_, kind) => kind,
        };
    }
}

/// Changes what is known, and then acts on it.
pub(super) fn update<B: Backend, T>(
    core: &PoolCore<B>,
    change: impl FnOnce(&mut Supply, Nanos) -> T,
) -> T {
    let (pool, now) = (&core.layer, core.clock.now());
    let mut supply = pool.supply();
    let output = change(&mut supply, now);
    let standing = &mut supply.standing;

    let troubled = standing.in_outage();
    let news = (pool.troubled.load(Relaxed) != troubled).then(|| {
        pool.troubled.store(troubled, Relaxed);
        standing.cause()
    });
    let refusing = standing
        .down_since(now)
        .is_some_and(|since| now >= since + pool.rules.fail_fast_after());
    let wake = (std::mem::replace(&mut standing.refusing, refusing) != refusing)
        .then(|| core.set_refusing(refusing));
    drop(supply);

    match news {
        Some(cause) if troubled => {
            tracing::warn!(resource = %core.name, %cause, "the backend is failing")
        }
        Some(_) => tracing::info!(resource = %core.name, "the backend has recovered"),
        None => {}
    }
    if let Some(wake) = wake {
        wake();
    }
    output
}

/// An existing object has just worked.
#[inline]
pub(super) fn sign_of_life<B: Backend>(core: &PoolCore<B>) {
    if core.layer.troubled.load(Relaxed) {
        update(core, |supply, now| {
            supply.standing.answered();
            if let Some(outage) = &mut supply.standing.outage {
                outage.witnessed = Some(now);
            }
        });
    }
}
