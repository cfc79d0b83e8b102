//! Lifecycle, health, metrics and tuning.

use std::{
    panic::Location,
    sync::{Arc, OnceLock, atomic::Ordering::Relaxed},
    time::Duration,
};

use async_trait::async_trait;
use metapool_core::{
    Abandoned, BoxError, Context, Deadline, Error, Health, Links, Live, MakeFallbackLimiter,
    ManagedLifecycle, ManagedResource, Metrics, MetricsSource, Occupy, Quota, RateLimiter, Slot,
    Tier, Tunable, one_line,
};
use parking_lot::Mutex;
use redis::ErrorKind;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::{
    OnBackendError, RedisLimiter, RedisLimiterSettings, Shared, counter::Counter, memory::Memory,
};
use crate::RedisClient;

pub(super) const TYPE: &str = "rate-limiter";
/// How often Redis is tried while it is away.
const PROBE: Duration = Duration::from_millis(200);
const SWEEP: Duration = Duration::from_secs(1);
/// How long [`Occupy`] waits for a permit.
const OCCUPY_WAIT: Duration = Duration::from_secs(30);

pub(super) struct LimiterResource {
    shared: Arc<Shared>,
    settings: Live<RedisLimiterSettings>,
    client: Mutex<Option<RedisClient>>,
    stopped: CancellationToken,
}

impl LimiterResource {
    pub(super) fn new(
        name: String,
        settings: RedisLimiterSettings,
        quota: Quota,
        fallback: MakeFallbackLimiter,
    ) -> (Self, RedisLimiter) {
        let shared = Arc::new(Shared {
            name,
            counter: OnceLock::new(),
            closed: false.into(),
            memory: Mutex::new(Memory::new(&settings, quota)),
            hasher: Default::default(),
            changed: Default::default(),
            outage: Default::default(),
            fallback: fallback(quota, settings.max_keys),
            available: quota.burst().into(),
            acquired: 0.into(),
            rejected: 0.into(),
        });
        let tuned = Arc::clone(&shared);
        let settings = Live::new(settings).on_change(move |settings| {
            // The settings' own check has been through this.
            let Ok(quota) = settings.quota() else { return };
            tuned.fallback.retune(quota, settings.max_keys);
            tuned.memory.lock().retune(settings, quota);
            tuned.available.fetch_min(quota.burst(), Relaxed);
            tuned.changed.notify_waiters();
        });
        let handle = RedisLimiter(Arc::clone(&shared));
        (
            Self {
                shared,
                settings,
                client: Mutex::default(),
                stopped: CancellationToken::new(),
            },
            handle,
        )
    }

    fn handle(&self) -> RedisLimiter {
        RedisLimiter(Arc::clone(&self.shared))
    }
}

/// Ends an outage once Redis takes writes again.
async fn probe(shared: &Shared, counter: &Counter) {
    loop {
        sleep(PROBE).await;
        if shared.outage.load().is_none() {
            // So that the health tells of it even if nobody calls.
            if let Some(error) = counter.client.connection().outage() {
                shared.fail(error);
            }
            continue;
        }
        let terms = shared.memory.lock().terms;
        match counter.probe(terms).await {
            Ok(()) => {
                shared.outage.store(None);
                shared.changed.notify_waiters();
                tracing::info!(resource = shared.name, "the rate limit is shared again");
            }
            Err(error) => drop(shared.fail(error)),
        }
    }
}

/// Forgets what has lapsed, and follows the refill for the gauge.
async fn sweep(limiter: &RedisLimiter) {
    let shared = &limiter.0;
    loop {
        sleep(SWEEP).await;
        shared.memory.lock().sweep();
        shared.fallback.sweep();
        if shared.available.load(Relaxed) < limiter.quota().burst()
            || shared.outage.load().is_some()
        {
            shared
                .available
                .store(limiter.remaining(None).await.unwrap_or(0), Relaxed);
        }
    }
}

#[async_trait]
impl ManagedLifecycle for LimiterResource {
    async fn start(&self, _: &Context) -> Result<(), BoxError> {
        let settings = self.settings.get();
        let client = self
            .client
            .lock()
            .clone()
            .ok_or("the limiter has not been linked to its `redis`")?;
        let prefix = settings
            .key_prefix
            .clone()
            .unwrap_or_else(|| format!("metapool:rate:{}", self.shared.name));
        let counter = Counter::new(client, &prefix, settings.algorithm);
        let terms = self.shared.memory.lock().terms;
        if let Err(error) = counter.probe(terms).await {
            // Whether the service may start without Redis is for the client's `required` to say.
            // A server that is there and refuses the script is a mistake to be shown now.
            let away = matches!(error.kind(), ErrorKind::Io | ErrorKind::Client)
                || counter.client.connection().outage().is_some();
            if !away || settings.on_backend_error == OnBackendError::Deny {
                return Err(error.into());
            }
            self.shared.fail(error);
        }
        let limiter = self.handle();
        self.shared.counter.get_or_init(|| counter);
        tokio::spawn(self.stopped.clone().run_until_cancelled_owned(async move {
            if let Some(counter) = limiter.0.counter.get() {
                tokio::join!(probe(&limiter.0, counter), sweep(&limiter));
            }
        }));
        Ok(())
    }

    /// Calls in flight belong to the client, which drains them.
    async fn stop(&self, _: Deadline) -> Vec<Abandoned> {
        self.force_close();
        Vec::new()
    }

    fn force_close(&self) {
        self.shared.closed.store(true, Relaxed);
        self.shared.changed.notify_waiters();
        self.stopped.cancel();
    }

    fn health(&self) -> Health {
        let Some(error) = self.shared.outage.load_full() else {
            return Health::up();
        };
        let reason = |effect| one_line(&format!("Redis is unavailable, so {effect}: {error}"));
        match self.shared.on_backend_error() {
            OnBackendError::Local => {
                Health::degraded(reason("this process enforces the limit by itself"))
            }
            OnBackendError::Allow => Health::degraded(reason("every call is admitted")),
            OnBackendError::Deny => Health::down(reason("every call is refused")),
        }
    }
}

impl MetricsSource for LimiterResource {
    fn collect(&self, metrics: &mut Metrics) {
        let Shared {
            available,
            acquired,
            rejected,
            memory,
            ..
        } = &*self.shared;
        metrics.rate_limiter(
            available.load(Relaxed),
            acquired.load(Relaxed),
            rejected.load(Relaxed),
        );
        metrics.gauge(
            "resource.waiting",
            "Callers or jobs that are waiting.",
            memory.lock().waiting as f64,
        );
    }
}

#[async_trait]
impl Occupy for LimiterResource {
    async fn occupy(&self, _: &'static Location<'static>) -> Result<Slot, BoxError> {
        self.handle().acquire(None, 1, OCCUPY_WAIT).await?;
        Ok(Slot::new(()))
    }
}

impl ManagedResource for LimiterResource {
    fn name(&self) -> &str {
        &self.shared.name
    }

    fn resource_type(&self) -> &str {
        TYPE
    }

    fn tier(&self) -> Tier {
        Tier::Limiter
    }

    fn link(&self, links: &mut Links<'_>) -> Result<(), Error> {
        if let Some(redis) = &self.settings.get().redis {
            *self.client.lock() = Some(links.get(redis)?);
        }
        Ok(())
    }

    fn tunable(&self) -> Option<&dyn Tunable> {
        Some(&self.settings)
    }

    fn occupy(&self) -> Option<&dyn Occupy> {
        Some(self)
    }

    fn rate_limiter(&self) -> Option<Arc<dyn RateLimiter>> {
        Some(Arc::new(self.handle()))
    }
}
