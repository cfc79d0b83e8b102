//! The memory itself: idle blocks by size class, and the count of all that is allocated.
//!
//! The gate keeps lent bytes within the budget. So whenever the total would exceed it, freeing idle
//! blocks is enough to make room.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;

use crate::BufferSettings;

/// Below this, keeping track of a buffer takes more memory than the buffer.
const SMALLEST: usize = 256;

/// An allocation with room for `size` bytes.
#[derive(Default)]
pub(crate) struct Block {
    pub(crate) data: Vec<u8>,
    pub(crate) size: usize,
}

#[derive(Default)]
struct Shelf {
    idle: Vec<Block>,
    lent: u64,
    returned: u64,
}

pub(crate) struct Store {
    /// Indexed by the logarithm of the size, rounded up.
    shelves: Box<[CachePadded<Mutex<Shelf>>]>,
    /// Bytes in lent and idle blocks.
    resident: AtomicU64,
    /// Zero once the pool is closed, so that nothing is kept.
    budget: AtomicU64,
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
        let max_capacity = settings.max_capacity.as_u64() as usize;
        let store = Self {
            shelves: (0..=class(max_capacity))
                .map(|_| CachePadded::default())
                .collect(),
            resident: AtomicU64::new(0),
            budget: AtomicU64::new(0),
            default_capacity: AtomicUsize::new(0),
            max_capacity,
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
        self.budget.store(budget, SeqCst);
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
            let largest = self.budget.load(Relaxed).min(self.max_capacity as u64) as usize;
            capacity
                .max(SMALLEST)
                .next_power_of_two()
                .min(largest)
                .max(capacity)
                .max(1)
        })
    }

    /// An empty block, for a caller who holds a permit for its size. `None` if the system has no memory.
    #[inline]
    pub(crate) fn take(&self, size: usize) -> Option<Block> {
        let mut shelf = self.shelves[class(size)].lock();
        shelf.lent += 1;
        let idle = shelf.idle.pop();
        drop(shelf);
        match idle {
            Some(block) if block.size == size => Some(block),
            // Cut to a budget that has since changed.
            misfit => self.allocate(size, misfit),
        }
    }

    #[cold]
    fn allocate(&self, size: usize, misfit: Option<Block>) -> Option<Block> {
        misfit.into_iter().for_each(|block| self.free(block));
        self.resident.fetch_add(size as u64, SeqCst);
        self.make_room();
        let mut block = Block {
            data: Vec::new(),
            size,
        };
        // One byte that is never written: a full `Vec` would grow when `BufMut` asks it for room.
        if block.data.try_reserve_exact(size + 1).is_err() {
            self.shelves[class(size)].lock().lent -= 1;
            self.free(block);
            return None;
        }
        self.created.fetch_add(1, Relaxed);
        Some(block)
    }

    #[inline]
    pub(crate) fn give_back(&self, mut block: Block) {
        block.data.clear();
        let mut shelf = self.shelves[class(block.size)].lock();
        shelf.returned += 1;
        shelf.idle.push(block);
        drop(shelf);
        // Looked at after the push, so that either we or a concurrent shrink see the block.
        if self.is_over_budget() {
            self.make_room();
        }
    }

    #[inline]
    fn is_over_budget(&self) -> bool {
        self.resident.load(SeqCst) > self.budget.load(SeqCst)
    }

    /// Frees idle blocks, the largest first, until the total fits.
    #[cold]
    fn make_room(&self) {
        for shelf in self.shelves.iter().rev() {
            while self.is_over_budget() {
                let Some(block) = shelf.lock().idle.pop() else {
                    break;
                };
                self.free(block);
            }
        }
    }

    fn free(&self, block: Block) {
        drop(block.data);
        self.resident.fetch_sub(block.size as u64, SeqCst);
    }

    pub(crate) fn counts(&self) -> Counts {
        let (created, resident) = (self.created.load(Relaxed), self.resident.load(Relaxed));
        let mut counts = Counts {
            lent: 0,
            returned: 0,
            created,
            resident,
        };
        for shelf in self.shelves.iter().map(|shelf| shelf.lock()) {
            counts.lent += shelf.lent;
            counts.returned += shelf.returned;
        }
        counts
    }
}

#[inline]
fn class(size: usize) -> usize {
    size.next_power_of_two().ilog2() as usize
}
