//! The mechanism under both layers: who holds a slot, and who gets the next one.
//!
//! A slot in use has one [`Entry`], which is owned by exactly one of: the slot's berth (idle), a
//! waiter's mailbox (granted), a guard (lent), or a background task. Two invariants carry the rest:
//!
//! 1. A berth that is not shut is on the idle stack. The stack may also hold slots that are busy.
//! 2. While anyone waits, or the limit is exceeded, or the gate is closed, the stack is empty.
//!
//! So in those states every return finds its berth shut and takes the lock: no wake-up is lost, and
//! no idle entry is left for a newcomer to take.

mod berth;
pub(crate) mod clock;
mod control;
mod cutoff;
mod entry;
mod holders;
#[cfg(test)]
mod models;
mod overload;
mod report;
mod state;
mod table;
mod wait;

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};

use crossbeam_utils::CachePadded;
use metapool_core::{AcquireErrorKind, Context, Refusal};
use tokio::runtime::Handle;
use tokio::sync::Notify;

use self::berth::Berth;
use self::clock::Clock;
pub(crate) use self::control::{Load, Owner};
pub(crate) use self::entry::{Entry, Seat};
use self::holders::{Holds, Record};
use self::state::State;
pub(crate) use self::state::{Phase, Status};
use self::table::Table;
pub use self::wait::Request;
pub(crate) use self::wait::Waiter;
use crate::Identity;
use crate::sync::{Mutex, per_thread};

/// What a layer adds to admission. No method is called under the lock, except `MINT`.
pub(crate) trait Layer: Sized + Send + Sync + 'static {
    /// What an entry carries.
    type Item: Send + 'static;

    /// Makes an item on the spot. Without it, the layer must reserve seats and offer entries.
    const MINT: Option<fn() -> Self::Item>;

    /// Someone has begun to wait while there is room, or room has come free.
    fn replenish(_core: &Arc<Core<Self>>) {}

    /// Disposes of an entry that may not stay.
    fn evict(entry: Box<Entry<Self>>, _why: Eviction) {
        drop(entry);
    }

    /// Takes back an entry that was granted to a waiter who has gone.
    fn unclaimed(entry: Box<Entry<Self>>) {
        entry.release();
    }

    /// Adds what the layer knows of its backend to a refusal. `stuck` says that the caller's time
    /// ran out although there was room and nobody else was served.
    fn explain(_core: &Core<Self>, _refusal: &mut Refusal, _stuck: bool) {}

    /// Housekeeping, once a tick.
    fn tick(_core: &Arc<Core<Self>>) {}

    /// Refuses all further work.
    fn close(core: &Arc<Core<Self>>) {
        core.close();
    }
}

/// Why an entry may not stay.
#[derive(Clone, Copy)]
pub(crate) enum Eviction {
    Surplus,
    Reclaimed,
    Closed,
}

/// The order of the fields puts the lock beside the `Arc`'s count, which a contended return also
/// writes, and keeps both away from what the fast path reads.
#[repr(C)]
pub(crate) struct Core<L: Layer> {
    state: Mutex<State<L>>,
    holds: Holds,
    drained: Notify,
    /// Which of the last ticks found callers hurt by waiting, newest in the lowest bit.
    pressure: AtomicU32,
    deserted: AtomicBool,
    pub(crate) name: Arc<str>,
    pub(crate) identity: Identity,
    pub(crate) runtime: OnceLock<Handle>,
    /// Where leaks are reported, if a manager started us.
    pub(crate) context: OnceLock<Context>,
    /// Indexed by the waiter's key in the queue.
    mail: Table<Berth<Entry<L>>>,
    slots: Table<CachePadded<Slot<L>>>,
    /// Counts housekeeping rounds, as a clock that is free to read. 0 while there are none.
    tick: AtomicU32,
    acquire_timeout: AtomicU64,
    leak_threshold: AtomicU64,
    hint: usize,
    pub(crate) clock: Clock,
    pub(crate) layer: L,
}

struct Slot<L: Layer> {
    berth: Berth<Entry<L>>,
    record: Record,
}

impl<L: Layer> Default for Slot<L> {
    fn default() -> Self {
        Self {
            berth: Berth::default(),
            record: Record::default(),
        }
    }
}

const HINTS: usize = 32;

per_thread! {
    // The tick and the slot of this thread's last return. Gates may share a hint: it is only a guess.
    static LAST_RETURN: [Cell<(u32, u32)>; HINTS] = [const { Cell::new((0, 0)) }; HINTS];
}

impl<L: Layer> Core<L> {
    pub(crate) fn new(name: &str, identity: Identity, layer: L) -> Arc<Self> {
        static GATES: AtomicUsize = AtomicUsize::new(0);
        Arc::new(Self {
            state: Mutex::new(State::new()),
            holds: Holds::default(),
            drained: Notify::new(),
            pressure: AtomicU32::new(0),
            deserted: AtomicBool::new(false),
            name: name.into(),
            identity,
            runtime: OnceLock::new(),
            context: OnceLock::new(),
            mail: Table::new(),
            slots: Table::new(),
            tick: AtomicU32::new(0),
            acquire_timeout: AtomicU64::new(0),
            leak_threshold: AtomicU64::new(0),
            hint: GATES.fetch_add(1, Relaxed),
            clock: Clock::new(),
            layer,
        })
    }

    /// Takes the slot that this thread last gave back, if it is still idle and has this weight.
    ///
    /// A hint lasts one tick. Light traffic then keeps to the top of the stack, and the other slots
    /// grow idle however many threads there are.
    #[inline]
    pub(crate) fn take_hinted(&self, weight: u64) -> Option<Box<Entry<L>>> {
        let (tick, index) = LAST_RETURN.with(|hints| hints[self.hint % HINTS].get());
        if tick != self.tick.load(Relaxed) {
            return None;
        }
        let slot = self.slots.get(index)?;
        if L::MINT.is_none() {
            return slot.berth.take();
        }
        // The record only spares a futile take: it may be out of date.
        let entry = (slot.record.weight.load(Relaxed) == weight).then(|| slot.berth.take())??;
        if entry.seat.weight() == weight {
            return Some(entry);
        }
        entry.release();
        None
    }

    #[inline]
    fn remember(&self, index: u32) {
        LAST_RETURN.with(|hints| hints[self.hint % HINTS].set((self.tick.load(Relaxed), index)));
    }

    /// Takes `weight` if that needs no waiting.
    pub(crate) fn take_now(
        self: &Arc<Self>,
        weight: u64,
        count_miss: bool,
    ) -> Result<Box<Entry<L>>, AcquireErrorKind> {
        let mut state = self.state.lock();
        let taken = state
            .admit(self, weight)
            .and_then(|entry| entry.ok_or(AcquireErrorKind::Busy));
        state.counts.rejected += u64::from(count_miss && taken.is_err());
        taken
    }
}
