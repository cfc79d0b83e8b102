//! The memory itself: which block serves a request, and when one is allocated or freed.
//!
//! The gate keeps lent bytes within the budget. So whenever the total would exceed it, freeing idle
//! blocks is enough to make room.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use crate::BufferSettings;
use crate::shard::{Block, Ledger, Shard};

/// Below this, keeping track of a buffer takes more memory than the buffer.
const SMALLEST: usize = 256;
const SHARDS: usize = 16;

pub(crate) struct Store {
    /// Each has its own `Arc`, so that a buffer's hold on it is not a write that all threads share.
    shards: [Arc<Shard>; SHARDS],
    ledger: Arc<Ledger>,
    default_capacity: AtomicUsize,
    max_capacity: usize,
    created: AtomicU64,
}

pub(crate) struct Counts {
    pub(crate) lent: u64,
    pub(crate) returned: u64,
    pub(crate) created: u64,
    pub(crate) resident: u64,
}

impl Store {
    pub(crate) fn new(settings: &BufferSettings) -> Self {
        let ledger = Arc::new(Ledger::default());
        let store = Self {
            shards: std::array::from_fn(|_| Arc::new(Shard::new(ledger.clone()))),
            ledger,
            default_capacity: AtomicUsize::new(0),
            max_capacity: settings.max_capacity.as_u64() as usize,
            created: AtomicU64::new(0),
        };
        store.configure(settings);
        store
    }

    pub(crate) fn configure(&self, settings: &BufferSettings) {
        self.default_capacity
            .store(settings.default_capacity.as_u64() as usize, Relaxed);
        self.set_budget(settings.max_bytes.as_u64());
    }

    pub(crate) fn set_budget(&self, budget: u64) {
        self.ledger.budget.store(budget, Relaxed);
        self.make_room();
    }

    pub(crate) fn default_capacity(&self) -> usize {
        self.default_capacity.load(Relaxed)
    }

    /// The size of the block that serves `capacity`, or `None` if that is over `max-capacity`.
    ///
    /// It is the next power of two, cut down so that rounding never makes a request too large.
    #[inline]
    pub(crate) fn size_for(&self, capacity: usize) -> Option<usize> {
        (capacity <= self.max_capacity).then(|| {
            let largest = self
                .ledger
                .budget
                .load(Relaxed)
                .min(self.max_capacity as u64) as usize;
            capacity
                .max(SMALLEST)
                .next_power_of_two()
                .min(largest)
                .max(capacity)
                .max(1)
        })
    }

    /// An empty block and the shard to give it back to, for a caller who holds a permit for its size.
    /// `None` if the system has no memory.
    #[inline]
    pub(crate) fn take(&self, size: usize) -> Option<(Block, Arc<Shard>)> {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static HOME: usize = THREADS.fetch_add(1, Relaxed) % SHARDS);

        let home = &self.shards[HOME.with(|home| *home)];
        let mut shelves = home.lock();
        let idle = shelves.pop(size);
        let block = match idle {
            Some(block) if block.size == size => block,
            _ => {
                drop(shelves);
                let block = self.find(size, idle)?;
                shelves = home.lock();
                block
            }
        };
        shelves.lent += 1;
        Some((block, home.clone()))
    }

    /// Takes another shard's block, or allocates.
    #[cold]
    fn find(&self, size: usize, misfit: Option<Block>) -> Option<Block> {
        let elsewhere = self
            .shards
            .iter()
            .filter_map(|shard| shard.lock().pop(size));
        for block in misfit.into_iter().chain(elsewhere) {
            if block.size == size {
                return Some(block);
            }
            // It was cut to a budget that has since changed.
            self.ledger.free(block);
        }
        self.ledger.resident.fetch_add(size as u64, Relaxed);
        self.make_room();
        let mut block = Block {
            data: Vec::new(),
            size,
        };
        // One byte that is never written: a full `Vec` would grow when `BufMut` asks it for room.
        if block.data.try_reserve_exact(size + 1).is_err() {
            self.ledger.free(block);
            return None;
        }
        self.created.fetch_add(1, Relaxed);
        Some(block)
    }

    /// Frees idle blocks until the total fits.
    fn make_room(&self) {
        for shard in &self.shards {
            while self.ledger.is_over_budget() {
                let Some(block) = shard.lock().pop_largest() else {
                    break;
                };
                self.ledger.free(block);
            }
        }
    }

    pub(crate) fn counts(&self) -> Counts {
        let (created, resident) = (
            self.created.load(Relaxed),
            self.ledger.resident.load(Relaxed),
        );
        let mut counts = Counts {
            lent: 0,
            returned: 0,
            created,
            resident,
        };
        for shelves in self.shards.iter().map(|shard| shard.lock()) {
            counts.lent += shelves.lent;
            counts.returned += shelves.returned;
        }
        counts
    }
}
