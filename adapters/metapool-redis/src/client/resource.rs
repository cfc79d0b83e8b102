//! Lifecycle, health, metrics and tuning.

use std::sync::Arc;

use async_trait::async_trait;
use metapool_core::{
    Abandoned, BoxError, Capacity, Context, Deadline, Health, Holder, Live, LockBackend,
    ManagedLifecycle, ManagedResource, Metrics, MetricsSource, Occupy, Status, Tier, Tunable,
    Usage,
};
use metapool_gate::{Gate, Identity};

use super::{Inner, RedisClient, RedisSettings};
use crate::{connection::Connection, lock_store};

pub(super) const IDENTITY: Identity = Identity {
    resource_type: "redis",
    limit_key: "max-in-flight",
    unit: "command",
    tier: Tier::Backend,
};

pub(super) struct ClientResource {
    connection: Arc<Connection>,
    gate: Gate,
    settings: Live<RedisSettings>,
}

impl ClientResource {
    pub(super) fn new(connection: Arc<Connection>, settings: RedisSettings) -> (Self, RedisClient) {
        let gate = Gate::new(&connection.name, IDENTITY, settings.gate_config());
        let inner = Arc::new(Inner {
            connection: Arc::clone(&connection),
            gate: gate.clone(),
        });
        let tuned = Arc::clone(&inner);
        let settings = Live::new(settings).on_change(move |settings| {
            tuned.connection.set_timeout(settings.command_timeout);
            tuned.gate.configure(settings.gate_config());
        });
        (
            Self {
                connection,
                gate,
                settings,
            },
            RedisClient(inner),
        )
    }
}

#[async_trait]
impl ManagedLifecycle for ClientResource {
    async fn start(&self, context: &Context) -> Result<(), BoxError> {
        self.connection.open().await?;
        self.gate.start(context).await
    }

    async fn stop(&self, deadline: Deadline) -> Vec<Abandoned> {
        let abandoned = self.gate.stop(deadline).await;
        self.connection.close();
        abandoned
    }

    fn force_close(&self) {
        self.gate.force_close();
        self.connection.close();
    }

    fn health(&self) -> Health {
        // Trouble with the connection also shows at the gate, where it says less.
        let health = self.connection.health();
        if health.status == Status::Up {
            self.gate.health()
        } else {
            health
        }
    }
}

impl MetricsSource for ClientResource {
    fn collect(&self, metrics: &mut Metrics) {
        self.connection.collect(metrics);
    }
}

impl Capacity for ClientResource {
    fn key(&self) -> &'static str {
        self.gate.key()
    }

    fn usage(&self) -> Usage {
        let mut usage = self.gate.usage();
        usage.failed += self.connection.exceptions();
        usage
    }

    fn holders(&self) -> Vec<Holder> {
        self.gate.holders()
    }
}

impl ManagedResource for ClientResource {
    fn name(&self) -> &str {
        &self.connection.name
    }

    fn resource_type(&self) -> &str {
        IDENTITY.resource_type
    }

    fn tunable(&self) -> Option<&dyn Tunable> {
        Some(&self.settings)
    }

    fn capacity(&self) -> Option<&dyn Capacity> {
        Some(self)
    }

    fn occupy(&self) -> Option<&dyn Occupy> {
        Some(&self.gate)
    }

    fn lock_backend(&self) -> Option<Arc<dyn LockBackend>> {
        Some(Arc::new(lock_store::Backend(Arc::clone(&self.connection))))
    }
}
