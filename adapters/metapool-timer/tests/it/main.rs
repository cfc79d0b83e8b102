//! Timers, through their public API and a manager, on paused time.

#![allow(clippy::unwrap_used)]

mod executors;
mod once;
mod periodic;

use std::sync::Arc;
use std::time::Duration;

use metapool_core::ResourceManager;
use metapool_executor::{AsyncExecutor, AsyncExecutorBuilder};
use metapool_timer::Timer;
use parking_lot::Mutex;
use tokio::time::Instant;

const MS: Duration = Duration::from_millis(1);

fn workers() -> AsyncExecutorBuilder {
    AsyncExecutor::builder("workers")
}

async fn start_on(executor: AsyncExecutorBuilder) -> (ResourceManager, Timer, Log) {
    let manager = ResourceManager::new();
    let timer = manager
        .register(Timer::builder("timer").executor("workers").build().unwrap())
        .unwrap();
    manager.register(executor.build().unwrap()).unwrap();
    manager.start().await.unwrap();
    (
        manager,
        timer,
        Log {
            began: Instant::now(),
            runs: Arc::default(),
        },
    )
}

async fn start() -> (ResourceManager, Timer, Log) {
    start_on(workers()).await
}

/// Which jobs began, and how many milliseconds after the start.
#[derive(Clone)]
struct Log {
    began: Instant,
    runs: Arc<Mutex<Vec<(u32, u128)>>>,
}

impl Log {
    fn job(&self, mark: u32) -> impl Future<Output = ()> + use<> {
        self.slow_job(mark, Duration::ZERO)
    }

    fn slow_job(&self, mark: u32, takes: Duration) -> impl Future<Output = ()> + use<> {
        let log = self.clone();
        async move {
            log.runs
                .lock()
                .push((mark, log.began.elapsed().as_millis()));
            tokio::time::sleep(takes).await;
        }
    }

    /// The runs so far, once `millis` have passed since the start.
    async fn after(&self, millis: u32) -> Vec<(u32, u128)> {
        tokio::time::sleep_until(self.began + millis * MS).await;
        self.runs.lock().clone()
    }

    async fn times_after(&self, millis: u32) -> Vec<u128> {
        self.after(millis)
            .await
            .into_iter()
            .map(|(_, at)| at)
            .collect()
    }
}
