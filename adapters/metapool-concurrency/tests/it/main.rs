//! The concurrency limiter, through its public API.

#![allow(clippy::unwrap_used)]

mod keys;
mod managed;

use std::time::Duration;

use metapool_concurrency::{AcquireError, ConcurrencyBuilder, ConcurrencyLimit, Permit};
use metapool_core::ResourceManager;
use tokio::task::{JoinHandle, yield_now};

const SECOND: Duration = Duration::from_secs(1);

fn limits(total: usize, per_key: usize) -> ConcurrencyBuilder {
    ConcurrencyLimit::builder("calls")
        .max_concurrent(total)
        .max_per_key(per_key)
        .tunable(["max-concurrent", "max-per-key"])
}

async fn started(builder: ConcurrencyBuilder) -> (ResourceManager, ConcurrencyLimit) {
    let manager = ResourceManager::new();
    let limit = manager.register(builder.build().unwrap()).unwrap();
    manager.start().await.unwrap();
    (manager, limit)
}

/// Puts a caller in line.
async fn queue(
    limit: &ConcurrencyLimit,
    key: &'static str,
) -> JoinHandle<Result<Permit, AcquireError>> {
    let limit = limit.clone();
    let waiter = tokio::spawn(async move { limit.key(key).acquire().await });
    yield_now().await;
    waiter
}

async fn metric(manager: &ResourceManager, name: &str) -> f64 {
    manager
        .metrics_of("calls")
        .await
        .unwrap()
        .value(name)
        .unwrap()
}
