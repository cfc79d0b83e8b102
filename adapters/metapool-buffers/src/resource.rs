//! Lifecycle, health, metrics and tuning.

use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use async_trait::async_trait;
use metapool_core::{
    Abandoned, BoxError, Capacity, Context, Deadline, Health, Live, ManagedLifecycle,
    ManagedResource, Metrics, MetricsSource, Occupy, Slot, Tier, Tunable,
};
use metapool_gate::{Gate, Identity, Request};

use crate::store::Store;
use crate::{BufferPool, BufferSettings};

pub(crate) const IDENTITY: Identity = Identity {
    resource_type: "memory",
    limit_key: "max-bytes",
    unit: "leaked buffer",
    tier: Tier::Backend,
};

pub(crate) struct Memory {
    pub(crate) pool: BufferPool,
    settings: Live<BufferSettings>,
    /// Buffers that were still out at stop, and had not yet been counted as leaks.
    left_out: AtomicU64,
}

impl Memory {
    pub(crate) fn new(name: &str, settings: BufferSettings) -> Self {
        let gate = Gate::new(
            name,
            IDENTITY,
            settings.gate_config(settings.max_bytes.as_u64()),
        );
        let pool = BufferPool {
            gate,
            store: Arc::new(Store::new(&settings)),
        };
        let tuned = pool.clone();
        let settings = Live::new(settings).on_change(move |settings| {
            tuned.store.configure(settings);
            tuned
                .gate
                .configure(settings.gate_config(settings.max_bytes.as_u64()));
        });
        Self {
            pool,
            settings,
            left_out: AtomicU64::new(0),
        }
    }
}

#[async_trait]
impl ManagedLifecycle for Memory {
    async fn start(&self, context: &Context) -> Result<(), BoxError> {
        self.pool.gate.start(context).await
    }

    async fn stop(&self, deadline: Deadline) -> Vec<Abandoned> {
        let left = self.pool.gate.stop(deadline).await;
        let holders = left.iter().flat_map(|abandoned| &abandoned.holders);
        self.left_out.store(
            holders.filter(|holder| !holder.leaked).count() as u64,
            Relaxed,
        );
        left
    }

    fn force_close(&self) {
        self.pool.gate.force_close();
        self.pool.store.set_budget(0);
    }

    fn health(&self) -> Health {
        self.pool.gate.health()
    }
}

impl MetricsSource for Memory {
    fn collect(&self, metrics: &mut Metrics) {
        let (usage, counts) = (self.pool.gate.usage(), self.pool.store.counts());
        let leaked = usage.leaks + self.left_out.load(Relaxed);
        metrics.gauge(
            "memory.outstanding",
            "Buffers that are lent.",
            (counts.lent - counts.returned) as f64,
        );
        metrics.gauge(
            "memory.used.bytes",
            "The capacity of the buffers that are lent.",
            usage.in_use as f64,
        );
        metrics.gauge(
            "memory.resident.bytes",
            "The capacity of lent and idle buffers.",
            counts.resident as f64,
        );
        metrics.counter("memory.allocated.total", "Buffers lent.", counts.lent);
        metrics.counter(
            "memory.released.total",
            "Buffers given back.",
            counts.returned,
        );
        metrics.counter(
            "memory.created.total",
            "Buffers that took new memory from the system.",
            counts.created,
        );
        metrics.counter(
            "memory.leaked.total",
            "Buffers held past the leak threshold, or at stop.",
            leaked,
        );
    }
}

#[async_trait]
impl Occupy for Memory {
    /// Takes the largest buffer that fits, since a budget would take too many small ones to fill.
    async fn occupy(&self, caller: &'static Location<'static>) -> Result<Slot, BoxError> {
        let (usage, settings) = (self.pool.gate.usage(), self.settings.get());
        let weight = match usage.limit.saturating_sub(usage.in_use) {
            0 => settings.default_capacity.as_u64(),
            free => free.min(settings.max_capacity.as_u64()),
        };
        // The permit alone keeps other callers out, and takes no memory.
        Ok(Slot::new(
            self.pool
                .gate
                .acquire(Request::at(Some(caller)).weight(weight))
                .await?,
        ))
    }
}

impl ManagedResource for Memory {
    fn name(&self) -> &str {
        self.pool.gate.name()
    }

    fn resource_type(&self) -> &str {
        IDENTITY.resource_type
    }

    fn tunable(&self) -> Option<&dyn Tunable> {
        Some(&self.settings)
    }

    fn capacity(&self) -> Option<&dyn Capacity> {
        Some(&self.pool.gate)
    }

    fn occupy(&self) -> Option<&dyn Occupy> {
        Some(self)
    }
}
