//! The in-process rate limiter, through its public API.

#![allow(clippy::unwrap_used)]

mod checking;
mod keys;
mod managed;
mod tuning;
mod waiting;

use std::time::Duration;

use metapool_core::{ResourceManager, Tune};
use metapool_governor::{GovernorBuilder, GovernorLimiter};

const SECOND: Duration = Duration::from_secs(1);

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// `limit` a second, with every key tunable.
fn per_second(limit: u32) -> GovernorBuilder {
    GovernorLimiter::builder("api")
        .limit_for_period(limit)
        .refill_period(SECOND)
        .tunable([
            "limit-for-period",
            "refill-period",
            "burst",
            "max-keys",
            "max-waiters",
        ])
}

async fn started(builder: GovernorBuilder) -> (ResourceManager, GovernorLimiter) {
    let manager = ResourceManager::new();
    let limiter = manager.register(builder.build().unwrap()).unwrap();
    manager.start().await.unwrap();
    (manager, limiter)
}

async fn tune(manager: &ResourceManager, key: &str, value: u32) {
    manager.tune("api", Tune::set(key, value)).await.unwrap();
}

/// Spends all that is there, and says how much that was.
fn spend_all(limiter: &GovernorLimiter) -> usize {
    (0..100_000).take_while(|_| limiter.check().is_ok()).count()
}

async fn metric(manager: &ResourceManager, name: &str) -> f64 {
    manager
        .metrics_of("api")
        .await
        .unwrap()
        .value(name)
        .unwrap()
}
