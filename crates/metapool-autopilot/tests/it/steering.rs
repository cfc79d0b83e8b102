//! The same autopilot on each type of resource.

use std::sync::Arc;
use std::time::Duration;

use metapool_concurrency::ConcurrencyLimit;
use metapool_core::{Auto, Outcome, ResourceManager, TunableKey};
use metapool_executor::AsyncExecutor;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use crate::load::*;

const KNEE: usize = 8;

fn auto(key: &str) -> [TunableKey; 1] {
    [TunableKey::new(key).min(1).max(64).auto(Auto::Apply)]
}

fn backend() -> Arc<Semaphore> {
    Arc::new(Semaphore::new(KNEE))
}

async fn work(backend: Arc<Semaphore>) {
    let _turn = backend.acquire().await;
    millis(20).await;
}

/// Asserts that after 30 s, the limit is on average between 0.9 and 1.5 times `wanted`.
async fn settles_at(manager: &ResourceManager, wanted: usize) {
    seconds(30).await;
    let mut sum = 0;
    for _ in 0..100 {
        millis(100).await;
        sum += limit(manager, "steered");
    }
    assert!(
        (90..=150).contains(&(sum / wanted as u64)),
        "the mean limit is {}",
        sum as f64 / 100.0
    );
}

async fn busy_pool(max_size: usize, min_idle: usize) -> ResourceManager {
    let manager = manager();
    let pool = Pool::builder("steered", Backend::default())
        .max_size(max_size)
        .min_idle(min_idle)
        .tunable(auto("max-size"));
    let pool = manager.register(pool.build().unwrap()).unwrap();
    manager.start().await.unwrap();
    callers(50, &(pool, backend()), |(pool, backend)| async move {
        let _object = pool.acquire().await.unwrap();
        work(backend).await;
    });
    manager
}

#[tokio::test(start_paused = true)]
async fn an_object_pool_finds_the_knee_from_either_side() {
    for first in [1, 64] {
        let manager = busy_pool(first, 0).await;
        settles_at(&manager, KNEE).await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_async_executor_finds_the_knee() {
    let manager = manager();
    let executor = AsyncExecutor::builder("steered")
        .maximum_pool_size(1)
        .tunable(auto("maximum-pool-size"));
    let executor = manager.register(executor.build().unwrap()).unwrap();
    manager.start().await.unwrap();
    callers(
        50,
        &(executor, backend()),
        |(executor, backend)| async move {
            executor.submit(work(backend)).await.unwrap().await.unwrap();
        },
    );
    settles_at(&manager, KNEE).await;
}

#[tokio::test(start_paused = true)]
async fn it_stops_at_a_value_that_another_setting_forbids() {
    let manager = busy_pool(64, 20).await;
    settles_at(&manager, 20).await;
    let refusals = || {
        manager
            .audit()
            .iter()
            .filter(|entry| entry.outcome == Outcome::Refused)
            .count()
    };
    let before = refusals();
    seconds(60).await;
    assert_eq!(refusals(), before);
}

#[tokio::test(start_paused = true)]
async fn a_concurrency_limiter_finds_the_knee() {
    let manager = manager();
    let limiter = ConcurrencyLimit::builder("steered")
        .max_concurrent(1)
        .tunable(auto("max-concurrent"));
    let limiter = manager.register(limiter.build().unwrap()).unwrap();
    manager.start().await.unwrap();
    callers(50, &(limiter, backend()), |(limiter, backend)| async move {
        let _permit = limiter.acquire().await.unwrap();
        work(backend).await;
    });
    settles_at(&manager, KNEE).await;
}

#[tokio::test(start_paused = true)]
async fn calls_that_all_time_out_alike_are_not_taken_for_a_steady_backend() {
    let manager = manager();
    let limiter = ConcurrencyLimit::builder("steered")
        .max_concurrent(8)
        .tunable(auto("max-concurrent"));
    let limiter = manager.register(limiter.build().unwrap()).unwrap();
    manager.start().await.unwrap();
    let recovery = Instant::now() + Duration::from_secs(5);
    callers(50, &(limiter, recovery), |(limiter, recovery)| async move {
        let permit = limiter.acquire().await.unwrap();
        if Instant::now() < recovery {
            millis(200).await;
            permit.mark_failed();
        } else {
            millis(10).await;
        }
    });
    while Instant::now() < recovery {
        assert!(limit(&manager, "steered") <= 8);
        millis(50).await;
    }
    seconds(10).await;
    assert!(limit(&manager, "steered") >= 8);
}
