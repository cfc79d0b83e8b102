//! Lifecycle, health, metrics and tuning.

use std::{
    panic::Location,
    sync::{Arc, OnceLock, atomic::Ordering::Relaxed},
    time::Duration,
};

use async_trait::async_trait;
use metapool_core::{
    Abandoned, BoxError, Context, Deadline, DistributedLock, Error, Health, Holder, Links, Live,
    LockBackend, LockNotice, LockNotices, LockOptions, LockStore, LockStoreError, ManagedLifecycle,
    ManagedResource, Metrics, MetricsSource, Occupy, Slot, Tier, Tunable, instant_after, one_line,
};
use parking_lot::Mutex;
use tokio::{
    runtime::Handle,
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{
    Lock, LockSettings, acquire,
    lock::{Shared, Started},
    process::ProcessStore,
};

pub(crate) const TYPE: &str = "lock";
/// The key that [`Occupy`] holds.
const OCCUPIED_KEY: &str = "metapool:occupy";
/// The least time between two checks of the store.
const CHECK_PAUSE: Duration = Duration::from_millis(100);
/// What a start leaves of its time limit when it waits for a recovery to end.
const START_MARGIN: Duration = Duration::from_secs(1);

pub(crate) struct LockResource {
    shared: Arc<Shared>,
    settings: Live<LockSettings>,
    start_timeout: Duration,
    backend: Mutex<Option<Arc<dyn LockBackend>>>,
    health: Arc<Mutex<Health>>,
    closed: CancellationToken,
}

impl LockResource {
    pub(crate) fn new(
        name: Arc<str>,
        settings: LockSettings,
        start_timeout: Duration,
    ) -> (Self, Lock) {
        let settings = Live::new(settings);
        let shared = Arc::new(Shared {
            name,
            settings: settings.subscribe(),
            started: OnceLock::new(),
            lines: Arc::default(),
            ledger: Default::default(),
            doubt: Arc::default(),
            draining: CancellationToken::new(),
            counts: Default::default(),
            owners: Default::default(),
        });
        let resource = Self {
            shared: Arc::clone(&shared),
            settings,
            start_timeout,
            backend: Mutex::default(),
            health: Arc::new(Mutex::new(Health::up())),
            closed: CancellationToken::new(),
        };
        (resource, Lock(shared))
    }

    fn open_store(&self) -> Result<Arc<dyn LockStore>, BoxError> {
        let (lines, doubt) = (
            Arc::clone(&self.shared.lines),
            Arc::clone(&self.shared.doubt),
        );
        let notices: LockNotices = Arc::new(move |notice| match notice {
            LockNotice::Offered(owner) => lines.offered(owner),
            LockNotice::Moved { key, ask_again_in } => {
                lines.moved(key, instant_after(ask_again_in))
            }
            LockNotice::Reset => {
                lines.wake_all();
                doubt.notify_one();
            }
        });
        let settings = self.settings.get();
        if settings.redis.is_none() {
            return Ok(Arc::new(ProcessStore::new(notices)));
        }
        let backend = self
            .backend
            .lock()
            .clone()
            .ok_or("the lock has not been linked to its `redis`")?;
        let prefix = settings
            .key_prefix
            .clone()
            .unwrap_or_else(|| format!("metapool:lock:{}", self.shared.name));
        Ok(backend.open(
            &prefix,
            settings.max_lease.unwrap_or(settings.lease),
            notices,
        ))
    }
}

fn health_after(check: &Result<Duration, LockStoreError>) -> Health {
    match check {
        Ok(Duration::ZERO) => Health::up(),
        Ok(_) => Health::degraded(
            "the store is new or has restarted, and grants nothing until `max-lease` has passed",
        ),
        Err(error) => Health::down(one_line(&format!("the store is unavailable: {error}"))),
    }
}

/// Checks the store whenever there is doubt, and for as long as it is unwell.
async fn monitor(
    shared: Arc<Shared>,
    store: Arc<dyn LockStore>,
    health: Arc<Mutex<Health>>,
    mut recovery: Duration,
) {
    loop {
        if recovery.is_zero() {
            shared.doubt.notified().await;
        } else {
            let _ = timeout(recovery, shared.doubt.notified()).await;
        }
        recovery = loop {
            let check = store.check().await;
            *health.lock() = health_after(&check);
            match check {
                Ok(recovery) => break recovery,
                Err(_) => sleep(CHECK_PAUSE).await,
            }
        };
        shared.lines.wake_all();
        sleep(CHECK_PAUSE).await;
    }
}

#[async_trait]
impl ManagedLifecycle for LockResource {
    async fn start(&self, _: &Context) -> Result<(), BoxError> {
        let began = Instant::now();
        let store = self.open_store()?;
        let mut recovery = store.check().await?;
        *self.health.lock() = health_after(&Ok(recovery));
        // A started lock should work. If there is no time for that, it starts degraded.
        if !recovery.is_zero() && began.elapsed() + recovery + START_MARGIN < self.start_timeout {
            tracing::info!(
                resource = &*self.shared.name,
                "the lock store is new or has restarted; waiting {recovery:?} for any lease that it forgot"
            );
            sleep(recovery).await;
            recovery = store.check().await?;
            *self.health.lock() = health_after(&Ok(recovery));
        }
        let started = Started {
            store: Arc::clone(&store),
            runtime: Handle::current(),
        };
        if self.shared.started.set(started).is_ok() {
            let monitor = monitor(
                Arc::clone(&self.shared),
                store,
                Arc::clone(&self.health),
                recovery,
            );
            tokio::spawn(self.closed.clone().run_until_cancelled_owned(monitor));
        }
        Ok(())
    }

    async fn stop(&self, deadline: Deadline) -> Vec<Abandoned> {
        self.shared.draining.cancel();
        deadline.run(self.shared.ledger.drain()).await;
        // Their code may still be running, so they are left to run out and are not released.
        let holders: Vec<_> = self
            .shared
            .ledger
            .abandon()
            .iter()
            .map(|lease| lease.holder())
            .collect();
        if holders.is_empty() {
            Vec::new()
        } else {
            vec![Abandoned::held("lock", holders)]
        }
    }

    fn force_close(&self) {
        self.shared.draining.cancel();
        self.shared.ledger.abandon();
        self.closed.cancel();
    }

    fn health(&self) -> Health {
        self.health.lock().clone()
    }
}

impl MetricsSource for LockResource {
    fn collect(&self, metrics: &mut Metrics) {
        let Shared {
            ledger,
            lines,
            counts,
            ..
        } = &*self.shared;
        metrics.gauge(
            "lock.held",
            "Locks that this process holds.",
            ledger.len() as f64,
        );
        for (name, help, count) in [
            ("lock.acquired.total", "Locks acquired.", &counts.acquired),
            (
                "lock.timeout.total",
                "Waits for a lock that ran out.",
                &counts.timeouts,
            ),
            (
                "lock.lease.expired.total",
                "Locks that were lost while their handles lived.",
                &counts.expired,
            ),
        ] {
            metrics.counter(name, help, count.load(Relaxed));
        }
        // Locks have no limit, and so no `Capacity` for the manager to take these from.
        metrics.gauge(
            "resource.waiting",
            "Callers or jobs that are waiting.",
            lines.waiting() as f64,
        );
        metrics.counter(
            "resource.timeouts.total",
            "Callers whose wait ran out.",
            counts.timeouts.load(Relaxed),
        );
        metrics.histogram(
            "resource.wait.seconds",
            "How long callers waited to be admitted.",
            counts.wait.snapshot(),
        );
        metrics.histogram(
            "resource.hold.seconds",
            "How long callers held what they took.",
            counts.hold.snapshot(),
        );
    }
}

#[async_trait]
impl Occupy for LockResource {
    async fn occupy(&self, caller: &'static Location<'static>) -> Result<Slot, BoxError> {
        Ok(Slot::new(
            acquire::acquire(&self.shared, OCCUPIED_KEY, LockOptions::new(), caller).await?,
        ))
    }
}

impl ManagedResource for LockResource {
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
            *self.backend.lock() = Some(links.lock_backend(redis)?);
        }
        Ok(())
    }

    fn tunable(&self) -> Option<&dyn Tunable> {
        Some(&self.settings)
    }

    fn holders(&self) -> Vec<Holder> {
        self.shared
            .ledger
            .leases()
            .iter()
            .map(|lease| lease.holder())
            .collect()
    }

    fn occupy(&self) -> Option<&dyn Occupy> {
        Some(self)
    }

    fn lock(&self) -> Option<Arc<dyn DistributedLock>> {
        Some(Arc::new(Lock(Arc::clone(&self.shared))))
    }
}
