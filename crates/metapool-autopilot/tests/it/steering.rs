//! The same autopilot on each type of resource.

use std::sync::Arc;
use std::time::Duration;

use metapool_buffers::BufferPool;
use metapool_concurrency::ConcurrencyLimit;
use metapool_core::{Auto, Outcome, ResourceManager, TunableKey};
use metapool_executor::AsyncExecutor;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};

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

#[tokio::test(start_paused = true)]
async fn it_does_not_grow_while_calls_time_out_though_nobody_says_so() {
    // The hang begins at several points of the cycle of trials.
    for healthy in [10, 13, 16, 19] {
        let manager = manager();
        let pool = Pool::builder("steered", Backend::default())
            .max_size(KNEE)
            .tunable(auto("max-size"));
        let pool = manager.register(pool.build().unwrap()).unwrap();
        manager.start().await.unwrap();
        let backend = backend();
        callers(50, &(pool, backend.clone()), |(pool, backend)| async move {
            let Ok(_object) = pool.acquire().await else {
                return std::future::pending().await;
            };
            let _ = timeout(Duration::from_millis(200), work(backend)).await;
        });
        seconds(healthy).await;

        let before = limit(&manager, "steered");
        let hang = backend.acquire_many(KNEE as u32).await.unwrap();
        // A trial of a lower limit may be under way, and has to be undone.
        let ceiling = before.max(KNEE as u64 * 5 / 4);
        for _ in 0..300 {
            millis(100).await;
            let limit = limit(&manager, "steered");
            assert!(limit <= ceiling, "{before} became {limit}");
        }
        drop(hang);
        settles_at(&manager, KNEE).await;
        manager.shutdown().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_quick_warm_up_does_not_keep_it_from_growing() {
    let manager = manager();
    let pool = Pool::builder("steered", Backend::default())
        .max_size(2)
        .tunable(auto("max-size"));
    let pool = manager.register(pool.build().unwrap()).unwrap();
    manager.start().await.unwrap();
    for _ in 0..1200 {
        query(pool.clone(), 1).await;
    }
    callers(50, &pool, |pool| query(pool, 100));
    seconds(30).await;
    assert!(limit(&manager, "steered") >= 40);
}

#[tokio::test(start_paused = true)]
async fn auto_without_the_autopilot_is_refused_at_start_and_on_a_running_manager() {
    let steered = || {
        let limiter = ConcurrencyLimit::builder("steered").max_concurrent(8);
        limiter.tunable(auto("max-concurrent")).build().unwrap()
    };
    let manager = ResourceManager::new();
    manager.register(steered()).unwrap();
    let error = manager.start().await.unwrap_err().to_string();
    assert!(
        error.starts_with("steered.tunable.max-concurrent: "),
        "{error}"
    );
    assert!(error.contains("`autopilot::attach`"), "{error}");
    metapool_autopilot::attach(&manager).unwrap();
    manager.start().await.unwrap();

    let running = ResourceManager::new();
    running.start().await.unwrap();
    assert_eq!(running.add(steered()).await.unwrap_err().to_string(), error);
    assert!(running.resources().is_empty());
}

#[test]
fn auto_on_a_limit_in_bytes_is_refused() {
    let key = TunableKey::new("max-bytes").min(1024).max("1GiB");
    let buffers = BufferPool::builder("io").tunable([key.auto(Auto::Advise)]);
    let error = buffers.build().unwrap_err().to_string();
    assert!(error.contains("a number of calls at once"), "{error}");
}
