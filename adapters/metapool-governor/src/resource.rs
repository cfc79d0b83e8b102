use std::{
    panic::Location,
    sync::{Arc, Weak},
    time::Duration,
};

use async_trait::async_trait;
use metapool_core::{
    Abandoned, BoxError, Context, Deadline, Health, Live, ManagedLifecycle, ManagedResource,
    Metrics, MetricsSource, Occupy, RateLimiter, Slot, Tier, Tunable,
};
use parking_lot::Mutex;
use tokio::{task::AbortHandle, time::sleep};

use crate::{GovernorLimiter, engine::Engine, settings::GovernorSettings};

pub(crate) const TYPE: &str = "rate-limiter";

const SWEEP_EVERY: Duration = Duration::from_secs(1);
const OCCUPY_WAIT: Duration = Duration::from_secs(30);

pub(crate) struct Managed {
    name: String,
    limiter: GovernorLimiter,
    settings: Live<GovernorSettings>,
    sweeper: Mutex<Option<AbortHandle>>,
}

impl Managed {
    pub(crate) fn new(name: String, limiter: GovernorLimiter, settings: GovernorSettings) -> Self {
        let engine = Arc::clone(&limiter.engine);
        let settings = Live::new(settings).on_change(move |settings| {
            engine.set_max_waiters(settings.max_waiters);
            // Settings without a quota have been refused by now.
            if let Ok(quota) = settings.quota() {
                engine.retune(quota, settings.max_keys);
            }
        });
        Self {
            name,
            limiter,
            settings,
            sweeper: Mutex::default(),
        }
    }
}

impl ManagedResource for Managed {
    fn name(&self) -> &str {
        &self.name
    }

    fn resource_type(&self) -> &str {
        TYPE
    }

    fn tier(&self) -> Tier {
        Tier::Limiter
    }

    fn tunable(&self) -> Option<&dyn Tunable> {
        Some(&self.settings)
    }

    fn occupy(&self) -> Option<&dyn Occupy> {
        Some(self)
    }

    fn rate_limiter(&self) -> Option<Arc<dyn RateLimiter>> {
        Some(Arc::new(self.limiter.clone()))
    }
}

#[async_trait]
impl ManagedLifecycle for Managed {
    async fn start(&self, _: &Context) -> Result<(), BoxError> {
        let engine = &self.limiter.engine;
        engine.open();
        *self.sweeper.lock() = Some(tokio::spawn(sweep(Arc::downgrade(engine))).abort_handle());
        Ok(())
    }

    /// Nothing is ever held, so there is nothing to wait for. Waiters are told that it is closed.
    async fn stop(&self, _: Deadline) -> Vec<Abandoned> {
        self.force_close();
        Vec::new()
    }

    fn force_close(&self) {
        self.limiter.engine.close();
        if let Some(sweeper) = self.sweeper.lock().take() {
            sweeper.abort();
        }
    }

    /// Refusing is a limiter's job, so that alone leaves it up.
    fn health(&self) -> Health {
        if self.limiter.engine.overflowing() {
            Health::degraded("`max-keys` was reached, so new keys share their limits")
        } else {
            Health::up()
        }
    }
}

impl MetricsSource for Managed {
    fn collect(&self, metrics: &mut Metrics) {
        let stats = self.limiter.engine.stats();
        metrics.rate_limiter(self.limiter.available(), stats.acquired, stats.rejected);
        metrics.gauge("ratelimiter.keys", "Keys being tracked.", stats.keys as f64);
        metrics.gauge(
            "ratelimiter.waiting",
            "Callers waiting for permits.",
            stats.waiting as f64,
        );
    }
}

#[async_trait]
impl Occupy for Managed {
    async fn occupy(&self, _: &'static Location<'static>) -> Result<Slot, BoxError> {
        self.limiter.wait(OCCUPY_WAIT).await?;
        Ok(Slot::new(()))
    }
}

async fn sweep(engine: Weak<Engine>) {
    loop {
        sleep(SWEEP_EVERY).await;
        let Some(engine) = engine.upgrade() else {
            return;
        };
        engine.sweep();
    }
}
