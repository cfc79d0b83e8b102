//! The workers, whether threads or tasks, and when to call one.
//!
//! A worker is running a job, idle, or *searching*: awake, and certain to look at the queue before
//! it sleeps. Only a few are called at once, and each that finds a job calls the next.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::task::AtomicWaker;

use super::{Effect, Ledger, Phase, Place};

/// How an idle worker is called.
#[derive(Default)]
pub(crate) struct Bell {
    /// Written only under the ledger's lock. False exactly while the bell is in `Crew::idle`.
    rung: AtomicBool,
    pub(crate) waker: AtomicWaker,
}

impl Bell {
    pub(crate) fn is_rung(&self) -> bool {
        self.rung.load(Ordering::Acquire)
    }
}

#[derive(Default)]
pub(crate) struct Crew {
    pub(crate) size: usize,
    pub(crate) searching: usize,
    /// How many workers may be called at once.
    pub(crate) fanout: usize,
    /// The latest is called first, so that those not needed reach their keep-alive.
    idle: Vec<Arc<Bell>>,
}

impl Ledger {
    /// The queued jobs that a worker could start now.
    pub(crate) fn startable(&self) -> usize {
        self.in_line().min(self.free()) + self.len(Place::Awaited).min(self.free_for_awaited())
    }

    /// Whether a new job would start without anyone being called.
    pub(crate) fn is_covered(&self) -> bool {
        self.crew.searching >= self.free().min(self.crew.fanout)
    }

    pub(super) fn call_workers(&mut self) {
        let wanted = self.startable().min(self.crew.fanout);
        self.ring_idle(wanted.saturating_sub(self.crew.searching));
        let core = if self.phase == Phase::Running {
            self.limits.core
        } else {
            0
        };
        while self.crew.searching < wanted || self.crew.size < core {
            self.crew.size += 1;
            self.crew.searching += 1;
            self.effects.push(Effect::Hire);
        }
    }

    pub(super) fn ring_idle(&mut self, count: usize) {
        for _ in 0..count {
            let Some(bell) = self.crew.idle.pop() else {
                return;
            };
            bell.rung.store(true, Ordering::Release);
            self.crew.searching += 1;
            self.effects.push(Effect::Ring(bell));
        }
    }

    /// Whether a worker that found no job should end.
    pub(crate) fn is_overstaffed(&self) -> bool {
        self.crew.size > self.slots || self.phase == Phase::Stopped
    }

    pub(crate) fn rest(&mut self, bell: &Arc<Bell>) {
        bell.rung.store(false, Ordering::Relaxed);
        self.crew.idle.push(bell.clone());
    }

    /// Lets an idle worker go at the end of its keep-alive, unless it is needed.
    pub(crate) fn dismiss(&mut self, bell: &Arc<Bell>) -> bool {
        let position = self
            .crew
            .idle
            .iter()
            .position(|idle| Arc::ptr_eq(idle, bell));
        let Some(position) = position.filter(|_| self.crew.size > self.limits.core) else {
            return false;
        };
        self.crew.idle.remove(position);
        self.crew.size -= 1;
        self.slots = self.slots.min(self.crew.size).max(self.limits.floor);
        true
    }
}
