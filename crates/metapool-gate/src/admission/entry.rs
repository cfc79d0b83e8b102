//! The owner of a slot, and its way back.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::clock::Nanos;
use super::cutoff::Trial;
use super::holders::Timing;
use super::state::Deferred;
use super::{Core, Eviction, Layer, Phase, Status, berth};
use crate::WaitKey;

/// A claim on part of the limit. Dropping it frees that part, so no path can lose a slot.
pub(crate) struct Seat<L: Layer> {
    pub(crate) core: Arc<Core<L>>,
    pub(super) index: u32,
    pub(super) weight: u64,
    pub(super) phase: Phase,
    /// The queue entry of the waiter that this was granted to. The waiter collects without the
    /// lock, so that entry is removed when the seat next passes through it.
    pub(super) spent: Option<WaitKey>,
}

impl<L: Layer> Seat<L> {
    pub(crate) fn weight(&self) -> u64 {
        self.weight
    }

    /// The core, and a way to change the phase while that is borrowed.
    pub(crate) fn split(&mut self) -> (&Arc<Core<L>>, impl FnOnce(Phase) + Send) {
        let Self {
            core, index, phase, ..
        } = self;
        let core = &*core;
        (core, move |next| {
            core.state
                .lock()
                .count_phase(*index, std::mem::replace(phase, next), next)
        })
    }

    pub(crate) fn enter(&mut self, phase: Phase) {
        if self.phase != phase {
            self.split().1(phase);
        }
    }
}

impl<L: Layer> Drop for Seat<L> {
    fn drop(&mut self) {
        let core = self.core.clone();
        let creating = self.phase == Phase::Creating;
        let mut state = core.state.lock();
        state.set_phase(self, Phase::Ready);
        let trial = self
            .spent
            .and_then(|key| state.forget(key, core.clock.now()));
        if std::mem::take(&mut state.books[self.index as usize].reclaimed) {
            state.reclaimed -= 1;
        } else {
            state.used -= self.weight;
        }
        state.free.push(self.index);
        let closed = state.status == Status::Closed;
        drop(state);
        if let Some((ends, gave_up)) = trial {
            Trial::run(core.clone(), ends, gave_up);
        }
        if closed {
            core.drained.notify_waiters();
        } else if !creating {
            // A creation that ends decides for itself when to try again.
            L::replenish(&core);
        }
    }
}

/// A seat and what sits in it.
// Entries are written by whichever thread holds them, so two must not share a cache line.
#[repr(align(64))]
pub(crate) struct Entry<L: Layer> {
    /// Declared first, so that the item is gone before its seat is free.
    pub(crate) item: L::Item,
    pub(crate) seat: Seat<L>,
    pub(crate) timing: Timing,
}

impl<L: Layer> Entry<L> {
    pub(crate) fn new(seat: Seat<L>, item: L::Item) -> Box<Self> {
        Box::new(Self {
            item,
            seat,
            timing: Timing::default(),
        })
    }

    /// Makes the entry available: to a waiter if there is one, else to whoever comes next.
    pub(crate) fn release(self: Box<Self>) {
        let now = self.seat.core.clock.now();
        self.release_at(Some(now));
    }

    /// As `release`, at the time that [`end`](Self::end) gave.
    #[inline]
    pub(crate) fn release_at(self: Box<Self>, now: Option<Nanos>) {
        let Seat {
            core,
            index,
            phase,
            spent,
            ..
        } = &self.seat;
        // The berth of an entry that was waited for is shut.
        if *phase != Phase::Ready || spent.is_some() {
            return self.offer(now);
        }
        core.remember(*index);
        if let Err(entry) = berth::park(self, |entry| {
            Some(&entry.seat.core.slots.get(entry.seat.index)?.berth)
        }) {
            entry.offer(now);
        }
    }

    #[inline(never)]
    fn offer(mut self: Box<Self>, now: Option<Nanos>) {
        let core = self.seat.core.clone();
        let mut state = core.state.lock();
        let now = state
            .recent
            .update(now, self.timing.stamp, core.tick.load(Relaxed));
        let trial = self
            .seat
            .spent
            .take()
            .and_then(|key| state.forget(key, now));
        state.set_phase(&mut self.seat, Phase::Ready);
        if let Some(withheld) = &mut state.withheld {
            withheld.push(self);
            drop(state);
            return trial
                .into_iter()
                .for_each(|(ends, gave_up)| Trial::run(core.clone(), ends, gave_up));
        }

        let why = if state.status == Status::Closed {
            Eviction::Closed
        } else if state.reclaimed > 0 && state.books[self.seat.index as usize].reclaimed {
            Eviction::Reclaimed
        } else if state.has_surplus() {
            Eviction::Surplus
        } else if state.queue.is_empty() {
            state.overload.drained();
            state.cutoff.drained();
            return state.stack(&core, self);
        } else {
            if let Some((key, weight)) = state.next(now)
                && weight == self.seat.weight
                && (L::MINT.is_none() || state.room() == 0)
            {
                let waker = state.grant(&core, key, self, now);
                drop(state);
                return waker.into_iter().for_each(|waker| waker.wake());
            }
            // Its weight goes towards what the waiters want.
            Eviction::Surplus
        };
        let mut deferred = Deferred::new();
        state.evict(self, why, &mut deferred);
        state.dispatch(&core, &mut deferred);
        drop(state);
        deferred.run();
    }
}
