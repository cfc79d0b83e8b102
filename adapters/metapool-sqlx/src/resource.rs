//! A datasource as the manager sees it.

use std::panic::Location;
use std::time::Duration;

use async_trait::async_trait;
use metapool_core::{
    Abandoned, BoxError, Capacity, Context, Deadline, Health, Live, ManagedLifecycle,
    ManagedResource, Metrics, MetricsSource, Occupy, Refresh, Slot, Tier, Tunable,
};
use metapool_gate::{Engine, Identity, Request};
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use crate::backend::Datasource;
use crate::held::Held;
use crate::settings::DatasourceSettings;
use crate::{Driver, SqlxPool};

pub(crate) const IDENTITY: Identity = Identity {
    resource_type: "datasource",
    limit_key: "max-connections",
    unit: "connection",
    tier: Tier::Backend,
};

const UPKEEP_INTERVAL: Duration = Duration::from_millis(250);

pub(crate) struct Managed<DB: Driver> {
    pool: SqlxPool<DB>,
    settings: Live<DatasourceSettings>,
    in_memory: bool,
    /// An in-memory database ends with its last connection, so this one outlives all the others.
    keeper: Mutex<Option<DB::Connection>>,
    upkeep: Mutex<JoinSet<()>>,
}

impl<DB: Driver> Managed<DB> {
    pub(crate) fn new(
        pool: SqlxPool<DB>,
        settings: Live<DatasourceSettings>,
        in_memory: bool,
    ) -> Self {
        Self {
            pool,
            settings,
            in_memory,
            keeper: Mutex::new(None),
            upkeep: Mutex::default(),
        }
    }

    fn engine(&self) -> &Engine<Datasource<DB>> {
        &self.pool.engine
    }
}

async fn upkeep<DB: Driver>(pool: SqlxPool<DB>) {
    let Datasource { server, native } = pool.engine.backend();
    let (mut began, mut asked_at) = (Instant::now(), Instant::now());
    loop {
        sleep(UPKEEP_INTERVAL).await;
        server.control.close_if_idle().await;
        let round = std::mem::replace(&mut began, Instant::now()).elapsed();
        native.tend(server, round, &mut asked_at).await;
    }
}

#[async_trait]
impl<DB: Driver> ManagedLifecycle for Managed<DB> {
    async fn start(&self, context: &Context) -> Result<(), BoxError> {
        let Datasource { server, native } = self.engine().backend();
        if self.in_memory {
            let keeper = server.connector.connect().await?;
            *self.keeper.lock() = Some(keeper);
        }
        if native.is_adopted() {
            self.engine().backend().meet_adopted().await?;
        }
        self.engine().start(context).await?;
        self.upkeep.lock().spawn(upkeep(self.pool.clone()));
        Ok(())
    }

    async fn stop(&self, deadline: Deadline) -> Vec<Abandoned> {
        let Datasource { server, native } = self.engine().backend();
        let (mut left, out) = if native.is_adopted() {
            // A caller that has its slot may still be on its way to the pool.
            let left = self.engine().stop(deadline.clone()).await;
            let governed: usize = left.iter().map(|left| left.count).sum();
            (left, native.close(&deadline).await.saturating_sub(governed))
        } else {
            tokio::join!(
                self.engine().stop(deadline.clone()),
                native.close(&deadline)
            )
        };
        left.extend((out > 0).then(|| Abandoned::new("native connection", out)));
        deadline.run(server.control.close()).await;
        left
    }

    fn force_close(&self) {
        let Datasource { server, native } = self.engine().backend();
        self.engine().force_close();
        self.upkeep.lock().abort_all();
        // Calling it closes the pool; the future only waits.
        drop(native.pool.close());
        server.control.hang_up();
        self.keeper.lock().take();
    }

    fn health(&self) -> Health {
        self.engine().health()
    }
}

impl<DB: Driver> MetricsSource for Managed<DB> {
    fn collect(&self, metrics: &mut Metrics) {
        self.engine().collect(metrics);
    }
}

impl<DB: Driver> ManagedResource for Managed<DB> {
    fn name(&self) -> &str {
        self.engine().name()
    }

    fn resource_type(&self) -> &str {
        IDENTITY.resource_type
    }

    fn tunable(&self) -> Option<&dyn Tunable> {
        Some(&self.settings)
    }

    fn capacity(&self) -> Option<&dyn Capacity> {
        Some(self.engine())
    }

    fn occupy(&self) -> Option<&dyn Occupy> {
        Some(self)
    }

    fn refresh(&self) -> Option<&dyn Refresh> {
        Some(self)
    }
}

#[async_trait]
impl<DB: Driver> Occupy for Managed<DB> {
    async fn occupy(&self, caller: &'static Location<'static>) -> Result<Slot, BoxError> {
        Ok(Slot::new(
            self.pool.lend(Request::at(Some(caller)), None).await?,
        ))
    }
}

#[async_trait]
impl<DB: Driver> Refresh for Managed<DB> {
    async fn refresh(&self) -> Result<(), BoxError> {
        Datasource::refresh(self.engine());
        Held::close_idle(&self.engine().backend().native.pool).await;
        Ok(())
    }
}
