//! A pool's figures.

use std::sync::atomic::Ordering::Relaxed;

use metapool_core::Metrics;
use metapool_core::metrics::Distribution;

use super::{Backend, PoolCore, Reason};

/// The sizes of a pool now, and its counts since it was built.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PoolStats {
    /// The most objects that it may have.
    pub limit: u64,
    /// The objects that it has, not counting those being created or destroyed.
    pub size: u64,
    /// Those that are lent.
    pub active: u64,
    /// Those that are not, including any being checked or cleaned.
    pub idle: u64,
    /// Objects being created.
    pub creating: u64,
    /// Callers waiting.
    pub waiting: u64,
    /// The size that it keeps without being asked.
    pub target: u64,
    /// Loans begun.
    pub borrowed: u64,
    /// Loans ended.
    pub released: u64,
    /// Objects created.
    pub created: u64,
    /// Objects that have left, for any reason.
    pub destroyed: u64,
    /// How long creations took.
    pub create_time: Distribution,
    exits: [u64; Reason::ALL.len()],
}

impl PoolStats {
    pub(super) fn of<B: Backend>(core: &PoolCore<B>) -> Self {
        let (usage, load, pool) = (core.usage(), core.load(), &core.layer);
        let exits = std::array::from_fn(|index| pool.exits[index].load(Relaxed));
        let create_time = pool.create_time.snapshot();
        Self {
            limit: load.limit,
            size: load.live,
            active: usage.in_use,
            idle: (load.live + load.reclaimed).saturating_sub(usage.in_use),
            creating: load.creating,
            waiting: load.waiting,
            target: pool.supply().floor(&pool.rules).min(load.limit),
            borrowed: core.lent(),
            released: usage.completed,
            created: create_time.count(),
            destroyed: exits.iter().sum(),
            create_time,
            exits,
        }
    }

    /// How many objects have left for this reason.
    pub fn discarded(&self, reason: Reason) -> u64 {
        self.exits[reason as usize]
    }

    /// The series that have the same name in every type of pool.
    pub(super) fn collect_shared(&self, metrics: &mut Metrics) {
        metrics.histogram(
            "resource.create.seconds",
            "How long it took to create or connect.",
            self.create_time.clone(),
        );
        for &reason in Reason::ALL {
            let help = "Objects or connections that left the pool, by reason.";
            metrics
                .counter("resource.discarded.total", help, self.discarded(reason))
                .label("reason", reason.as_str());
        }
    }

    pub(super) fn collect_as_objects(&self, metrics: &mut Metrics) {
        metrics.gauge(
            "object.active",
            "Objects that are lent.",
            self.active as f64,
        );
        metrics.gauge(
            "object.idle",
            "Objects that are not lent.",
            self.idle as f64,
        );
        metrics.gauge(
            "object.pending",
            "Callers waiting for an object.",
            self.waiting as f64,
        );
        metrics.gauge(
            "object.target",
            "The size that the pool keeps.",
            self.target as f64,
        );
        metrics.counter("object.borrowed.total", "Loans begun.", self.borrowed);
        metrics.counter("object.released.total", "Loans ended.", self.released);
        metrics.counter("object.created.total", "Objects created.", self.created);
        metrics.counter(
            "object.destroyed.total",
            "Objects that left the pool.",
            self.destroyed,
        );
    }
}
