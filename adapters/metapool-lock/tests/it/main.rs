//! The lock logic, over the in-process store and on paused time.

#![allow(clippy::unwrap_used)]

mod conformance;
mod leases;
mod lifecycle;
mod waiting;

use std::time::Duration;

use metapool_core::ResourceManager;
use metapool_lock::{Lock, LockBuilder, Scope};

fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

fn builder() -> LockBuilder {
    Lock::builder("locks").scope(Scope::Process)
}

async fn start(builder: LockBuilder) -> (ResourceManager, Lock) {
    let manager = ResourceManager::new();
    let locks = manager.register(builder.build().unwrap()).unwrap();
    manager.start().await.unwrap();
    (manager, locks)
}

async fn metric(manager: &ResourceManager, name: &str) -> f64 {
    manager
        .metrics_of("locks")
        .await
        .unwrap()
        .value(name)
        .unwrap()
}
