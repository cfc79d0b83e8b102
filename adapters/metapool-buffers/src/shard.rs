//! Idle blocks, kept where the threads that use them do not get in each other's way.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_utils::CachePadded;
use parking_lot::{Mutex, MutexGuard};

/// An allocation with room for `size` bytes.
#[derive(Default)]
pub(crate) struct Block {
    pub(crate) data: Vec<u8>,
    pub(crate) size: usize,
}

/// What all shards share. It is written only when memory is allocated or freed, or on a tune.
#[derive(Default)]
pub(crate) struct Ledger {
    /// Bytes in lent and idle blocks.
    pub(crate) resident: AtomicU64,
    /// Zero once the pool is closed, so that nothing is kept.
    pub(crate) budget: AtomicU64,
}

impl Ledger {
    #[inline]
    pub(crate) fn is_over_budget(&self) -> bool {
        self.resident.load(Relaxed) > self.budget.load(Relaxed)
    }

    pub(crate) fn free(&self, block: Block) {
        drop(block.data);
        self.resident.fetch_sub(block.size as u64, Relaxed);
    }
}

pub(crate) struct Shard {
    shelves: CachePadded<Mutex<Shelves>>,
    ledger: Arc<Ledger>,
}

#[derive(Default)]
pub(crate) struct Shelves {
    /// By size class: the logarithm of the size, rounded up. `max-capacity` is at most 2^30.
    idle: [Vec<Block>; 31],
    pub(crate) lent: u64,
    pub(crate) returned: u64,
}

impl Shelves {
    /// A block of the same class as `size`.
    #[inline]
    pub(crate) fn pop(&mut self, size: usize) -> Option<Block> {
        self.idle[class(size)].pop()
    }

    pub(crate) fn pop_largest(&mut self) -> Option<Block> {
        self.idle.iter_mut().rev().find_map(Vec::pop)
    }
}

impl Shard {
    pub(crate) fn new(ledger: Arc<Ledger>) -> Self {
        Self {
            shelves: CachePadded::default(),
            ledger,
        }
    }

    #[inline]
    pub(crate) fn lock(&self) -> MutexGuard<'_, Shelves> {
        self.shelves.lock()
    }

    #[inline]
    pub(crate) fn give_back(&self, mut block: Block) {
        block.data.clear();
        let mut shelves = self.lock();
        shelves.returned += 1;
        // Whoever goes over the budget then locks every shard. So either we see that here, under
        // the lock, or they find this block.
        if self.ledger.is_over_budget() {
            drop(shelves);
            self.ledger.free(block);
        } else {
            shelves.idle[class(block.size)].push(block);
        }
    }
}

#[inline]
fn class(size: usize) -> usize {
    size.next_power_of_two().ilog2() as usize
}
