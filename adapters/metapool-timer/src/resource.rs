//! A timer resource as the manager sees it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use async_trait::async_trait;
use metapool_core::{
    Abandoned, BoxError, Context, Deadline, Error, Health, Links, Live, ManagedExecutor,
    ManagedLifecycle, ManagedResource, Metrics, MetricsSource, Tier, Tunable,
};
use parking_lot::Mutex;
use tokio::task::JoinHandle;

use crate::TimerSettings;
use crate::driver::Driver;
use crate::timer::Shared;

pub(crate) const TYPE: &str = "timer";

/// How long a due timer may wait for room in the executor before health says so.
const PATIENCE: Duration = Duration::from_secs(1);

pub(crate) struct Managed {
    shared: Arc<Shared>,
    settings: Live<TimerSettings>,
    executor: Mutex<Option<Arc<dyn ManagedExecutor>>>,
    task: Mutex<Option<JoinHandle<()>>>,
}

impl Managed {
    pub(crate) fn new(shared: Arc<Shared>, settings: Live<TimerSettings>) -> Self {
        Self {
            shared,
            settings,
            executor: Mutex::default(),
            task: Mutex::default(),
        }
    }
}

impl Drop for Managed {
    fn drop(&mut self) {
        self.force_close();
    }
}

impl ManagedResource for Managed {
    fn name(&self) -> &str {
        &self.shared.name
    }

    fn resource_type(&self) -> &str {
        TYPE
    }

    fn tier(&self) -> Tier {
        Tier::Timer
    }

    fn link(&self, links: &mut Links<'_>) -> Result<(), Error> {
        *self.executor.lock() = Some(links.executor(&self.settings.get().executor)?);
        Ok(())
    }

    fn tunable(&self) -> Option<&dyn Tunable> {
        Some(&self.settings)
    }
}

#[async_trait]
impl ManagedLifecycle for Managed {
    async fn start(&self, _: &Context) -> Result<(), BoxError> {
        let executor = self
            .executor
            .lock()
            .clone()
            .ok_or("it has not been linked to its executor")?;
        self.shared.driver.get_or_init(|| {
            let driver = Driver::new(self.shared.name.clone(), executor);
            *self.task.lock() = Some(tokio::spawn(driver.clone().run()));
            driver
        });
        Ok(())
    }

    async fn stop(&self, deadline: Deadline) -> Vec<Abandoned> {
        let Some(driver) = self.shared.driver.get() else {
            return Vec::new();
        };
        driver.close();
        let task = self.task.lock().take();
        if let Some(mut task) = task {
            deadline.run(&mut task).await;
            task.abort();
        }
        driver.abandon();
        driver.unfired()
    }

    fn force_close(&self) {
        if let Some(task) = self.task.lock().take() {
            task.abort();
        }
        if let Some(driver) = self.shared.driver.get() {
            driver.abandon();
        }
    }

    fn health(&self) -> Health {
        let Some(driver) = self.shared.driver.get() else {
            return Health::up();
        };
        let wheel = driver.wheel.lock();
        if wheel
            .first_due()
            .is_some_and(|first| first.at.elapsed() > PATIENCE)
        {
            let executor = &self.settings.get().executor;
            Health::degraded(format!(
                "{} timers are due and wait for room in {executor:?}",
                wheel.due.len()
            ))
        } else if wheel.pending() >= self.shared.max_pending.load(Relaxed) {
            Health::degraded(format!(
                "{} timers are pending, and no more may be set",
                wheel.pending()
            ))
        } else {
            Health::up()
        }
    }
}

impl MetricsSource for Managed {
    fn collect(&self, metrics: &mut Metrics) {
        let figures = self.shared.driver.get().map(|driver| {
            let wheel = driver.wheel.lock();
            (wheel.pending(), wheel.due.len(), wheel.counts.clone())
        });
        let (pending, due, counts) = figures.unwrap_or_default();
        metrics.gauge(
            "timer.pending",
            "Timers that have yet to reach the executor.",
            pending as f64,
        );
        metrics.gauge(
            "timer.due",
            "Timers that are due and wait for room in the executor.",
            due as f64,
        );
        metrics.counter("timer.fired.total", "Runs that have begun.", counts.fired);
        metrics.counter(
            "timer.failed.total",
            "Runs that failed, panicked or were dropped.",
            counts.failed,
        );
        metrics.counter(
            "timer.missed.total",
            "Fixed-rate runs that were skipped.",
            counts.missed,
        );
        metrics.counter(
            "timer.cancelled.total",
            "Timers that were cancelled or replaced.",
            counts.cancelled,
        );
        metrics.histogram(
            "timer.lateness.seconds",
            "How long after their time runs began.",
            counts.lateness,
        );
    }
}
