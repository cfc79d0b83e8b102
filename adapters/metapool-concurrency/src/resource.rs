use std::sync::Arc;

use async_trait::async_trait;
use metapool_core::metrics::Histogram;
use metapool_core::{
    Abandoned, BoxError, Capacity, ConcurrencyLimiter, Context, Deadline, Health, Live,
    ManagedLifecycle, ManagedResource, Metrics, MetricsSource, Occupy, Tier, Tunable,
};
use metapool_gate::{Gate, Identity};
use parking_lot::Mutex;

use crate::ConcurrencyLimit;
use crate::dispatch::Dispatch;
use crate::keys::Keys;
use crate::settings::ConcurrencySettings;

pub(crate) const IDENTITY: Identity = Identity {
    resource_type: "concurrency-limiter",
    limit_key: "max-concurrent",
    unit: "permit",
    tier: Tier::Limiter,
};

pub(crate) struct Managed {
    dispatch: Arc<Dispatch>,
    settings: Live<ConcurrencySettings>,
}

impl Managed {
    pub(crate) fn new(name: &str, settings: ConcurrencySettings) -> (Self, ConcurrencyLimit) {
        let total =
            |settings: &ConcurrencySettings| settings.gate_config(settings.max_concurrent as u64);
        let per_key = |settings: &ConcurrencySettings| settings.max_per_key.unwrap_or(usize::MAX);
        let dispatch = Arc::new(Dispatch {
            gate: Gate::new(name, IDENTITY, total(&settings)),
            keys: Keys::new(per_key(&settings)),
            acquire_timeout: Mutex::new(settings.acquire_timeout),
            key_waits: Histogram::default(),
        });
        let tuned = Arc::clone(&dispatch);
        let settings = Live::new(settings).on_change(move |settings| {
            *tuned.acquire_timeout.lock() = settings.acquire_timeout;
            tuned.gate.configure(total(settings));
            tuned.keys.set_max(per_key(settings));
        });
        (
            Self {
                dispatch: Arc::clone(&dispatch),
                settings,
            },
            ConcurrencyLimit { dispatch },
        )
    }
}

impl ManagedResource for Managed {
    fn name(&self) -> &str {
        self.dispatch.gate.name()
    }

    fn resource_type(&self) -> &str {
        IDENTITY.resource_type
    }

    fn tier(&self) -> Tier {
        IDENTITY.tier
    }

    fn concurrency_limiter(&self) -> Option<Arc<dyn ConcurrencyLimiter>> {
        Some(Arc::new(ConcurrencyLimit {
            dispatch: Arc::clone(&self.dispatch),
        }))
    }

    fn capacity(&self) -> Option<&dyn Capacity> {
        Some(&self.dispatch.gate)
    }

    fn occupy(&self) -> Option<&dyn Occupy> {
        Some(&self.dispatch.gate)
    }

    fn tunable(&self) -> Option<&dyn Tunable> {
        Some(&self.settings)
    }
}

#[async_trait]
impl ManagedLifecycle for Managed {
    async fn start(&self, context: &Context) -> Result<(), BoxError> {
        self.dispatch.gate.start(context).await
    }

    async fn stop(&self, deadline: Deadline) -> Vec<Abandoned> {
        self.dispatch.close();
        self.dispatch.gate.stop(deadline).await
    }

    fn force_close(&self) {
        self.dispatch.close();
    }

    fn health(&self) -> Health {
        self.dispatch.gate.health()
    }
}

impl MetricsSource for Managed {
    fn collect(&self, metrics: &mut Metrics) {
        let Dispatch {
            keys, key_waits, ..
        } = &*self.dispatch;
        metrics.gauge(
            "concurrency.keys",
            "Keys that have a holder or a waiter.",
            keys.len() as f64,
        );
        metrics.histogram(
            "concurrency.key.wait.seconds",
            "Waits behind calls of the same key.",
            key_waits.snapshot(),
        );
    }
}
