//! The slow side: opening, resizing, housekeeping and closing.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use metapool_core::{Abandoned, AcquireErrorKind, Deadline};
use tokio::runtime::Handle;

use super::clock::{Nanos, TICK, nanos, nanos_or_forever};
use super::report::Watch;
use super::state::Deferred;
use super::{Core, Entry, Eviction, Layer, Phase, Seat, Status};
use crate::GateConfig;

/// The seats and waiters at one moment.
#[derive(Clone, Copy)]
pub(crate) struct Load {
    pub(crate) status: Status,
    pub(crate) limit: u64,
    /// Objects that exist and are to stay: idle, lent or being tended.
    pub(crate) live: u64,
    pub(crate) creating: u64,
    pub(crate) reclaimed: u64,
    pub(crate) waiting: u64,
    /// How many waiters have ever been served.
    pub(crate) served: u64,
    /// When the oldest waiter began to wait.
    pub(crate) oldest: Option<Nanos>,
}

/// Closes the gate when its last handle goes. Idle entries point back at the core, so it would
/// otherwise never be freed.
pub(crate) struct Owner<L: Layer>(pub(crate) Arc<Core<L>>);

impl<L: Layer> Drop for Owner<L> {
    fn drop(&mut self) {
        L::close(&self.0);
    }
}

/// Owned by the housekeeping task, so it is also dropped when the runtime goes away.
struct Housekeeper<L: Layer>(Arc<Core<L>>);

impl<L: Layer> Drop for Housekeeper<L> {
    fn drop(&mut self) {
        self.0.deserted.store(true, Relaxed);
        self.0.tick.store(0, Relaxed);
        if L::MINT.is_none() {
            // Nothing can be created any more.
            L::close(&self.0);
        }
        self.0.nudge();
    }
}

impl<L: Layer> super::state::State<L> {
    fn load(&self) -> Load {
        Load {
            status: self.status,
            limit: self.limit,
            live: self.in_phase(Phase::Ready) + self.in_phase(Phase::Tending),
            creating: self.in_phase(Phase::Creating),
            reclaimed: self.reclaimed,
            waiting: self.queue.len() as u64,
            served: self.waits.count(),
            oldest: self
                .queue
                .front()
                .and_then(|key| self.queue.get(key))
                .map(|waiter| waiter.since),
        }
    }
}

impl<L: Layer> Core<L> {
    pub(crate) fn load(&self) -> Load {
        self.state.lock().load()
    }

    /// Applies new rules. A lower limit revokes nothing: surplus entries leave as they come back.
    pub(crate) fn configure(self: &Arc<Self>, config: &GateConfig) {
        self.acquire_timeout
            .store(nanos(config.acquire_timeout), Relaxed);
        self.leak_threshold
            .store(nanos_or_forever(config.leak_threshold), Relaxed);
        let mut deferred = Deferred::new();
        let mut state = self.state.lock();
        if L::MINT.is_some() && config.limit < state.limit {
            state.refuse_above(config.limit, AcquireErrorKind::TooLarge, &mut deferred);
        }
        (state.limit, state.max_waiters, state.order) =
            (config.limit, config.max_waiters, config.queue_order);
        while state.has_surplus() && !state.stack.is_empty() {
            if let Some(idle) = state.unstack(self) {
                state.evict(idle, Eviction::Surplus, &mut deferred);
            }
        }
        state.dispatch(self, &mut deferred);
        drop(state);
        deferred.run();
    }

    /// Admits callers. Returns whether this call was the one that did it.
    pub(crate) fn open(&self) -> bool {
        let mut state = self.state.lock();
        let first = state.status == Status::Created;
        if first {
            state.status = Status::Open;
        }
        first
    }

    pub(crate) fn keep_house(self: &Arc<Self>, runtime: &Handle) {
        self.runtime.get_or_init(|| runtime.clone());
        self.tick.store(1, Relaxed);
        let housekeeper = Housekeeper(self.clone());
        runtime.spawn(async move {
            let Housekeeper(core) = &housekeeper;
            let mut watch = Watch::default();
            loop {
                tokio::time::sleep(Duration::from_nanos(TICK)).await;
                if core.load().status == Status::Closed {
                    return core.emptied().await;
                }
                core.tick
                    .store(core.tick.load(Relaxed).wrapping_add(1).max(1), Relaxed);
                core.nudge();
                core.watch(&mut watch);
                // It renders holders and logs, which is other people's code. The panic hook reports it.
                let _ = catch_unwind(AssertUnwindSafe(|| L::tick(core)));
            }
        });
    }

    /// Wakes those who have joined the queue since the last tick, so that they set their timers.
    fn nudge(&self) {
        let mut deferred = Deferred::<L>::new();
        let mut state = self.state.lock();
        let mut at = state.queue.back();
        while let Some(key) = at
            && let Some(waiter) = state.queue.get_mut(key).filter(|waiter| !waiter.nudged)
        {
            waiter.nudged = true;
            deferred.wake.extend(waiter.waker.take());
            at = state.queue.ahead_of(key);
        }
        drop(state);
        // Oldest first, so that those who are served meanwhile also run in their order.
        deferred.wake.reverse();
        deferred.run();
    }

    /// Refuses waiters and newcomers, and lets go of what is idle. Returns whether it was not yet closed.
    pub(crate) fn close(&self) -> bool {
        let mut deferred = Deferred::new();
        let mut state = self.state.lock();
        let first = std::mem::replace(&mut state.status, Status::Closed) != Status::Closed;
        state.refuse_above(0, AcquireErrorKind::Closed, &mut deferred);
        while !state.stack.is_empty() {
            if let Some(idle) = state.unstack(self) {
                state.evict(idle, Eviction::Closed, &mut deferred);
            }
        }
        let spare = std::mem::take(&mut state.spare);
        drop((state, spare));
        deferred.run();
        first
    }

    fn seats(&self) -> u64 {
        let state = self.state.lock();
        state.used + state.reclaimed
    }

    /// After [`close`](Self::close), waits until every seat is free.
    async fn emptied(&self) {
        loop {
            let freed = pin!(self.drained.notified());
            if self.seats() == 0 {
                return;
            }
            freed.await;
        }
    }

    /// Whether the runtime that kept house has shut down, or there is nothing left to keep.
    pub(crate) fn is_deserted(&self) -> bool {
        self.deserted.load(Relaxed)
    }

    /// After [`close`](Self::close), waits for the seats, and lists those that are not freed in time.
    pub(crate) async fn drain(&self, deadline: &Deadline) -> Vec<Abandoned> {
        if deadline.run(self.emptied()).await.is_some() {
            return Vec::new();
        }
        let (unit, holders) = (self.identity.unit, self.holders());
        let unfinished = if L::MINT.is_some() {
            0
        } else {
            (self.seats() as usize).saturating_sub(holders.len())
        };
        let left = [
            Abandoned::held(unit, holders),
            Abandoned::new(format!("{unit} that was still closing"), unfinished),
        ];
        left.into_iter().filter(|left| left.count > 0).collect()
    }

    /// While set, nobody may queue, and those who were waiting are refused.
    pub(crate) fn set_refusing(&self, refusing: bool) -> impl FnOnce() + use<L> {
        let mut deferred = Deferred::new();
        let mut state = self.state.lock();
        state.refusing = refusing;
        if refusing {
            state.refuse_above(0, AcquireErrorKind::Down, &mut deferred);
        }
        || deferred.run()
    }

    /// A seat for an item that is about to be made, if there is room and `plan` has a use for it.
    pub(crate) fn reserve<T>(
        self: &Arc<Self>,
        plan: impl FnOnce(&Load) -> Option<T>,
    ) -> Option<(Seat<L>, T)> {
        let mut state = self.state.lock();
        if state.status == Status::Closed || state.room() == 0 {
            return None;
        }
        let plan = plan(&state.load())?;
        let mut seat = state.seat(self, 1);
        state.set_phase(&mut seat, Phase::Creating);
        Some((seat, plan))
    }

    /// Shows each idle entry to `choose`, the longest stacked first, and takes those that it gives a
    /// phase. Callers do not notice: one that misses an entry meanwhile waits for the lock.
    pub(crate) fn sweep<T>(
        &self,
        mut choose: impl FnMut(&Entry<L>, u64) -> Option<(Phase, T)>,
    ) -> Vec<(Box<Entry<L>>, T)> {
        let mut chosen = Vec::new();
        let mut state = self.state.lock();
        for position in 0..state.stack.len() {
            let Some(mut entry) = self.slots.at(state.stack[position]).berth.take() else {
                continue;
            };
            match choose(
                &entry,
                state.in_phase(Phase::Ready) + state.in_phase(Phase::Tending),
            ) {
                Some((phase, why)) => {
                    state.set_phase(&mut entry.seat, phase);
                    chosen.push((entry, why));
                }
                None => state.stack(self, entry),
            }
        }
        chosen
    }

    /// Stops counting a slot against the limit, if the hold that began at `since` still lasts.
    pub(crate) fn reclaim(&self, index: u32, since: Nanos) {
        let mut state = self.state.lock();
        let slot = self.slots.at(index);
        // Shut first: a holder that has not yet cleared `since` must then return through the lock.
        if let Some(idle) = slot.berth.shut() {
            state.stack(self, idle);
        } else if slot.record.since.load(Relaxed) == since && !state.books[index as usize].reclaimed
        {
            state.books[index as usize].reclaimed = true;
            state.reclaimed += 1;
            state.used -= 1;
        }
    }

    pub(crate) fn enlist(&self) -> Result<(), AcquireErrorKind> {
        let mut state = self.state.lock();
        let full = state.waiting() >= state.max_waiters;
        let outcome = state.check_open().and(if full {
            Err(AcquireErrorKind::QueueFull)
        } else {
            Ok(())
        });
        match outcome {
            Ok(()) => state.enlisted += 1,
            Err(_) => state.counts.rejected += 1,
        }
        outcome
    }

    pub(crate) fn delist(&self, timed_out: bool) {
        let mut state = self.state.lock();
        state.enlisted -= 1;
        state.counts.timeouts += u64::from(timed_out);
    }

    pub(crate) fn note_rejection(&self) {
        self.state.lock().counts.rejected += 1;
    }
}
