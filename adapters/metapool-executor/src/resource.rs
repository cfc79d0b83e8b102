//! An executor as the manager and its tools see it.

use std::sync::Arc;

use async_trait::async_trait;
use metapool_core::{
    Abandoned, BoxError, Capacity, Context, Deadline, Health, Holder, JobContext, Live,
    ManagedExecutor, ManagedLifecycle, ManagedResource, Metrics, MetricsSource, Occupy, QueuePlace,
    Settings, Slot, SubmitError, Tier, Tunable, Usage,
};
use tokio::sync::{oneshot, watch};

use crate::engine::Engine;
use crate::job::Cell;
use crate::kind::Erased;
use crate::ledger::{Patience, Place, Site};
use crate::{Executor, Reservation, Tasks, ThreadPoolSettings, sizing};

pub(crate) const TYPE: &str = "executor";

type Sizing = watch::Receiver<Arc<ThreadPoolSettings>>;

pub(crate) struct Managed {
    engine: Arc<Engine>,
    settings: Box<dyn Tunable>,
    /// Present for a thread pool.
    sizing: Option<Sizing>,
}

impl Managed {
    pub(crate) fn new(
        engine: Arc<Engine>,
        settings: Live<impl Settings>,
        sizing: Option<Sizing>,
    ) -> Self {
        Self {
            engine,
            settings: Box::new(settings),
            sizing,
        }
    }
}

impl Drop for Managed {
    fn drop(&mut self) {
        self.engine.orphan();
    }
}

impl ManagedResource for Managed {
    fn name(&self) -> &str {
        &self.engine.name
    }

    fn resource_type(&self) -> &str {
        TYPE
    }

    fn tier(&self) -> Tier {
        Tier::Executor
    }

    fn tunable(&self) -> Option<&dyn Tunable> {
        Some(&*self.settings)
    }

    fn capacity(&self) -> Option<&dyn Capacity> {
        Some(self)
    }

    fn occupy(&self) -> Option<&dyn Occupy> {
        Some(self)
    }

    fn executor(&self) -> Option<Arc<dyn ManagedExecutor>> {
        Some(Arc::new(Executor::<Erased>::new(self.engine.clone())))
    }
}

#[async_trait]
impl ManagedLifecycle for Managed {
    async fn start(&self, context: &Context) -> Result<(), BoxError> {
        if let Some(settings) = &self.sizing {
            sizing::spawn(self.engine.clone(), settings.clone())?;
        }
        self.engine.start(context);
        Ok(())
    }

    async fn stop(&self, deadline: Deadline) -> Vec<Abandoned> {
        self.engine.drain(&deadline).await
    }

    fn force_close(&self) {
        self.engine.force_close();
    }

    fn health(&self) -> Health {
        self.engine.lock().health()
    }
}

impl MetricsSource for Managed {
    fn collect(&self, metrics: &mut Metrics) {
        let ledger = self.engine.lock();
        let usage = ledger.usage();
        let (workers, slots, queued, discarded) = (
            ledger.crew.size,
            ledger.slots(),
            ledger.queued(),
            ledger.discarded,
        );
        let sections = ledger.len(Place::Section);
        drop(ledger);
        metrics.gauge(
            "executor.active",
            "Jobs that are running.",
            usage.in_use as f64,
        );
        metrics.gauge(
            "executor.pool.size",
            "Workers that exist, busy or idle.",
            workers as f64,
        );
        metrics.gauge(
            "executor.pool.target",
            "Jobs that may run at once at the present size.",
            slots as f64,
        );
        metrics.gauge(
            "executor.queue.size",
            "Jobs and reservations that hold a queue place.",
            queued as f64,
        );
        metrics.gauge(
            "executor.sections",
            "Must-finish sections, and jobs run by their callers.",
            sections as f64,
        );
        metrics.counter(
            "executor.completed.total",
            "Jobs that have ended, well or badly.",
            usage.completed,
        );
        metrics.counter(
            "executor.panicked.total",
            "Jobs that panicked.",
            usage.failed,
        );
        let rejected = usage.rejected + usage.timeouts;
        metrics.counter(
            "executor.rejected.total",
            "Jobs refused or discarded for want of room.",
            rejected,
        );
        metrics.counter(
            "executor.discarded.total",
            "Queued jobs dropped to make room.",
            discarded,
        );
    }
}

impl Capacity for Managed {
    fn key(&self) -> &'static str {
        "maximum-pool-size"
    }

    fn usage(&self) -> Usage {
        self.engine.lock().usage()
    }

    fn holders(&self) -> Vec<Holder> {
        self.engine
            .lock()
            .holders(&[Place::Running, Place::Section])
    }
}

#[async_trait]
impl Occupy for Managed {
    /// Gives a worker a job that lasts as long as the slot.
    async fn occupy(&self, caller: Site) -> Result<Slot, BoxError> {
        let (slot, released) = oneshot::channel::<()>();
        self.engine
            .transfer(
                Cell::<Tasks, _>::new(released, self.engine.capture()),
                caller,
            )
            .await?;
        Ok(Slot::new(slot))
    }
}

#[async_trait]
impl ManagedExecutor for Executor<Erased> {
    async fn reserve_for(&self, caller: Site) -> Result<Box<dyn QueuePlace>, SubmitError> {
        let place = self.engine.reserve(caller, Patience::Waits).await?;
        Ok(Box::new(Reservation::<Erased>::new(place).discardable()))
    }

    async fn wait_for_place(&self, caller: Site) -> Result<Box<dyn QueuePlace>, SubmitError> {
        let place = self.engine.reserve(caller, Patience::Endless).await?;
        Ok(Box::new(Reservation::<Erased>::new(place)))
    }

    fn capture(&self) -> JobContext {
        self.engine.capture()
    }

    fn is_shutting_down(&self) -> bool {
        self.engine.is_shutting_down()
    }
}
