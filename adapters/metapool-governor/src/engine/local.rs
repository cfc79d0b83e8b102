//! What each thread keeps for itself, so that a check writes to no shared memory but the bucket.

use std::{
    cell::{Cell, RefCell},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;
use thread_local::ThreadLocal;

use super::rate::Rate;

#[derive(Default)]
pub(super) struct Locals {
    /// A thread that ends leaves its entry to the next one, so no count is lost.
    threads: ThreadLocal<CachePadded<Local>>,
    counts: Mutex<Vec<Arc<CachePadded<Counts>>>>,
}

pub(super) struct Local {
    /// A copy of the rate, and its version.
    pub(super) rate: RefCell<(u64, Rate)>,
    /// The bucket's `full_at` when this thread last found it short.
    pub(super) refused_at: Cell<u64>,
    counts: Arc<CachePadded<Counts>>,
}

#[derive(Default)]
struct Counts {
    acquired: AtomicU64,
    rejected: AtomicU64,
}

impl Locals {
    #[inline]
    pub(super) fn get(&self) -> Option<&Local> {
        self.threads.get().map(|local| &**local)
    }

    #[inline]
    pub(super) fn get_or(&self, rate: impl FnOnce() -> (u64, Rate)) -> &Local {
        self.threads.get_or(|| {
            let counts = Arc::default();
            self.counts.lock().push(Arc::clone(&counts));
            CachePadded::new(Local {
                rate: RefCell::new(rate()),
                refused_at: Cell::new(0),
                counts,
            })
        })
    }

    /// Calls admitted and calls refused.
    pub(super) fn totals(&self) -> (u64, u64) {
        self.counts
            .lock()
            .iter()
            .fold((0, 0), |(acquired, rejected), counts| {
                (
                    acquired + counts.acquired.load(Relaxed),
                    rejected + counts.rejected.load(Relaxed),
                )
            })
    }
}

impl Local {
    #[inline]
    pub(super) fn count(&self, admitted: bool) {
        let count = if admitted {
            &self.counts.acquired
        } else {
            &self.counts.rejected
        };
        // Only this thread writes it, so it needs no locked instruction.
        count.store(count.load(Relaxed) + 1, Relaxed);
    }
}
