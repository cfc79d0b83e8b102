//! Everything under the lock. An entry is never dropped here, since its seat would take the lock.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use metapool_core::AcquireErrorKind;
use smallvec::SmallVec;
use tokio::task;

use super::clock::{Nanos, Recent};
use super::cutoff::Cutoff;
use super::overload::Overload;
use super::report::Waits;
use super::{Core, Entry, Eviction, Layer, Seat};
use crate::{QueueOrder, WaitKey, WaitQueue};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    Created,
    Open,
    Closed,
}

/// What a seat is being used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    /// Idle, or with a caller.
    Ready,
    Creating,
    /// Being cleaned or checked in the background.
    Tending,
    Retiring,
}

pub(super) struct Queued {
    /// Taken by whoever wakes the waiter.
    pub(super) waker: Option<Waker>,
    pub(super) since: Nanos,
    /// When it was granted an entry.
    pub(super) served: Nanos,
    pub(super) weight: u64,
    pub(super) task: Option<task::Id>,
    /// Whether housekeeping has told it to set its own timer.
    pub(super) nudged: bool,
    /// Why it was put out of the queue with nothing.
    pub(super) refused: Option<AcquireErrorKind>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Book {
    /// Keeps a slot from being on the stack twice.
    stacked: bool,
    /// Its holder leaked it, and it no longer counts against the limit.
    pub(super) reclaimed: bool,
}

#[derive(Clone, Default)]
pub(super) struct Counts {
    pub(super) timeouts: u64,
    pub(super) cancelled: u64,
    pub(super) rejected: u64,
    pub(super) leaks: u64,
    /// Time spent in the queue by those who left it with nothing.
    pub(super) wasted: Duration,
}

impl Counts {
    pub(super) fn gave_up(&self) -> u64 {
        self.timeouts + self.cancelled
    }
}

/// In the order of how often a contended gate touches them.
#[repr(C)]
pub(super) struct State<L: Layer> {
    pub(super) recent: Recent,
    pub(super) last_served: Nanos,
    pub(super) queue: WaitQueue<Queued>,
    pub(super) waits: Waits,
    pub(super) overload: Overload,
    pub(super) status: Status,
    pub(super) order: QueueOrder,
    /// Set during a long outage: nobody may queue.
    pub(super) refusing: bool,
    /// During a trial, the entries that have been returned since it began.
    pub(super) withheld: Option<Vec<Box<Entry<L>>>>,
    pub(super) limit: u64,
    /// The weight of every seat that counts against the limit, idle ones included.
    pub(super) used: u64,
    /// Seats by phase. `Ready` is not kept.
    pub(super) phases: [u64; 4],
    pub(super) reclaimed: u64,
    pub(super) max_waiters: usize,
    /// Callers that wait in a line of the adapter's own.
    pub(super) enlisted: usize,
    /// Slots that may be idle, the most recently stacked last.
    pub(super) stack: Vec<u32>,
    pub(super) books: Vec<Book>,
    pub(super) free: Vec<u32>,
    /// Minted entries of no weight, kept to save an allocation.
    pub(super) spare: Vec<Box<Entry<L>>>,
    pub(super) cutoff: Cutoff,
    pub(super) counts: Counts,
    /// The slots held longest at the last tick, in a gate too large to search for each refusal.
    pub(super) oldest: SmallVec<[u32; 3]>,
}

/// What has to wait until the lock is released, because it runs other people's code.
pub(super) struct Deferred<L: Layer> {
    pub(super) wake: SmallVec<[Waker; 2]>,
    pub(super) evict: Vec<(Box<Entry<L>>, Eviction)>,
}

impl<L: Layer> Deferred<L> {
    pub(super) fn new() -> Self {
        Self {
            wake: SmallVec::new(),
            evict: Vec::new(),
        }
    }

    pub(super) fn run(self) {
        self.wake.into_iter().for_each(Waker::wake);
        self.evict
            .into_iter()
            .for_each(|(entry, why)| L::evict(entry, why));
    }
}

impl<L: Layer> State<L> {
    pub(super) fn new() -> Self {
        Self {
            recent: Recent::default(),
            last_served: 0,
            queue: WaitQueue::default(),
            waits: Waits::default(),
            overload: Overload::default(),
            status: Status::Created,
            order: QueueOrder::Fifo,
            refusing: false,
            withheld: None,
            limit: 0,
            used: 0,
            phases: [0; 4],
            reclaimed: 0,
            max_waiters: 0,
            enlisted: 0,
            stack: Vec::new(),
            books: Vec::new(),
            free: Vec::new(),
            spare: Vec::new(),
            cutoff: Cutoff::default(),
            counts: Counts::default(),
            oldest: SmallVec::new(),
        }
    }

    pub(super) fn waiting(&self) -> usize {
        self.queue.len() + self.enlisted
    }

    pub(super) fn in_phase(&self, phase: Phase) -> u64 {
        match phase {
            Phase::Ready => self.used - self.phases[1..].iter().sum::<u64>(),
            _ => self.phases[phase as usize],
        }
    }

    pub(super) fn room(&self) -> u64 {
        self.limit.saturating_sub(self.used)
    }

    /// Whether more is kept than the limit allows, not counting what is already on its way out.
    pub(super) fn has_surplus(&self) -> bool {
        self.used - self.in_phase(Phase::Retiring) > self.limit
    }

    #[inline]
    pub(super) fn check_open(&self) -> Result<(), AcquireErrorKind> {
        match self.status {
            Status::Open => Ok(()),
            Status::Created => Err(AcquireErrorKind::NotStarted),
            Status::Closed => Err(AcquireErrorKind::Closed),
        }
    }

    /// An entry for a newcomer. `None` means that it has to wait, and that the stack is empty.
    #[inline]
    pub(super) fn admit(
        &mut self,
        core: &Arc<Core<L>>,
        weight: u64,
    ) -> Result<Option<Box<Entry<L>>>, AcquireErrorKind> {
        self.check_open()?;
        if weight > self.limit {
            return Err(AcquireErrorKind::TooLarge);
        }
        if !self.queue.is_empty() {
            return Ok(None);
        }
        while let Some(&top) = self.stack.last() {
            // Left on the stack, so that its return needs no lock.
            let Some(idle) = core
                .slots
                .at(top)
                .berth
                .take()
                .or_else(|| self.unstack(core))
            else {
                continue;
            };
            if idle.seat.weight == weight {
                return Ok(Some(idle));
            }
            self.shelve(idle);
            if self.room() >= weight {
                break;
            }
        }
        Ok(self.mint(core, weight))
    }

    /// Pops one slot and shuts its berth. If it is busy, its return will now take the lock.
    pub(super) fn unstack(&mut self, core: &Core<L>) -> Option<Box<Entry<L>>> {
        let index = self.stack.pop()?;
        self.books[index as usize].stacked = false;
        core.slots.at(index).berth.shut()
    }

    pub(super) fn stack(&mut self, core: &Core<L>, entry: Box<Entry<L>>) {
        let index = entry.seat.index;
        if !std::mem::replace(&mut self.books[index as usize].stacked, true) {
            self.stack.push(index);
        }
        core.slots.at(index).berth.fill(entry);
    }

    pub(super) fn seat(&mut self, core: &Arc<Core<L>>, weight: u64) -> Seat<L> {
        let index = self.free.pop().unwrap_or_else(|| {
            self.books.push(Book::default());
            (self.books.len() - 1) as u32
        });
        core.slots.at(index);
        self.used += weight;
        Seat {
            core: core.clone(),
            index,
            weight,
            phase: Phase::Ready,
            spent: None,
        }
    }

    fn mint(&mut self, core: &Arc<Core<L>>, weight: u64) -> Option<Box<Entry<L>>> {
        let item = L::MINT.filter(|_| weight <= self.room())?;
        let mut entry = self
            .spare
            .pop()
            .unwrap_or_else(|| Entry::new(self.seat(core, 0), item()));
        entry.seat.weight = weight;
        self.used += weight;
        Some(entry)
    }

    /// Frees a minted entry's weight.
    pub(super) fn shelve(&mut self, mut entry: Box<Entry<L>>) {
        self.used -= std::mem::take(&mut entry.seat.weight);
        self.spare.push(entry);
    }

    #[inline]
    pub(super) fn set_phase(&mut self, seat: &mut Seat<L>, phase: Phase) {
        self.count_phase(seat.index, std::mem::replace(&mut seat.phase, phase), phase);
    }

    #[inline]
    pub(super) fn count_phase(&mut self, index: u32, from: Phase, to: Phase) {
        if from != to && !self.books[index as usize].reclaimed {
            self.phases[from as usize] -= u64::from(from != Phase::Ready);
            self.phases[to as usize] += u64::from(to != Phase::Ready);
        }
    }

    pub(super) fn evict(
        &mut self,
        mut entry: Box<Entry<L>>,
        why: Eviction,
        deferred: &mut Deferred<L>,
    ) {
        if L::MINT.is_none() {
            self.set_phase(&mut entry.seat, Phase::Retiring);
        } else if self.status != Status::Closed {
            return self.shelve(entry);
        }
        deferred.evict.push((entry, why));
    }

    /// The waiter whose turn it is, and the weight that it wants.
    #[inline]
    pub(super) fn next(&self, now: Nanos) -> Option<(WaitKey, u64)> {
        let newest = self.order == QueueOrder::Adaptive && self.overload.newest_first(now);
        let key = if newest {
            self.queue.back()
        } else {
            self.queue.front()
        }?;
        Some((key, self.queue.get(key)?.weight))
    }

    /// Puts `entry` in a waiter's mailbox, and returns the waker to call.
    #[inline]
    pub(super) fn grant(
        &mut self,
        core: &Core<L>,
        key: WaitKey,
        mut entry: Box<Entry<L>>,
        now: Nanos,
    ) -> Option<Waker> {
        entry.seat.spent = Some(key);
        entry.timing.granted(now);
        core.mail.at(key.0).fill(entry);
        let waiter = self.queue.unlink(key)?;
        waiter.served = now;
        let (waker, waited) = (waiter.waker.take(), now.saturating_sub(waiter.since));
        self.waits.record(waited);
        self.last_served = now;
        self.overload.served(now, waited);
        waker
    }

    /// Removes the queue entry of a waiter that was served, now that its hold is over. If that begins
    /// a trial, returns the arguments for `Trial::run`, which the caller must call.
    #[inline]
    #[must_use]
    pub(super) fn forget(&mut self, key: WaitKey, now: Nanos) -> Option<(Nanos, u64)> {
        let Queued { since, served, .. } = self.queue.remove(key)?;
        let patience = self.cutoff.returned(
            served.saturating_sub(since),
            now.saturating_sub(served),
            now,
        )?;
        if self.order == QueueOrder::Fifo
            || self.withheld.is_some()
            || self.overload.newest_first(now)
        {
            return None;
        }
        let ends = self.queue.get(self.queue.front()?)?.since + patience;
        // A head that is far from the supposed deadline shows that there is no standing queue.
        (ends < now + patience * 2 / 3).then(|| {
            self.withheld = Some(Vec::new());
            (ends, self.counts.gave_up())
        })
    }

    /// Serves waiters in turn for as long as there is room to mint for them.
    pub(super) fn dispatch(&mut self, core: &Arc<Core<L>>, deferred: &mut Deferred<L>) {
        if L::MINT.is_none() || self.queue.is_empty() {
            return;
        }
        let now = core.clock.now();
        while let Some((key, weight)) = self.next(now)
            && let Some(entry) = self.mint(core, weight)
        {
            deferred.wake.extend(self.grant(core, key, entry, now));
        }
    }

    /// Puts out of the queue each waiter that wants more than `most`.
    pub(super) fn refuse_above(
        &mut self,
        most: u64,
        kind: AcquireErrorKind,
        deferred: &mut Deferred<L>,
    ) {
        let keys: Vec<_> = self
            .queue
            .iter()
            .filter(|(_, waiter)| waiter.weight > most)
            .map(|(key, _)| key)
            .collect();
        for key in keys {
            if let Some(waiter) = self.queue.unlink(key) {
                waiter.refused = Some(kind);
                deferred.wake.extend(waiter.waker.take());
            }
        }
    }
}
