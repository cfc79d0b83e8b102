//! Each fault, caused for real.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use metapool_buffers::{BufferPool, ByteSize};
use metapool_concurrency::ConcurrencyLimit;
use metapool_core::{Auto, FileStatus, Finding, ResourceManager, Severity, TunableKey, Tune};
use metapool_executor::AsyncExecutor;
use metapool_governor::GovernorLimiter;
use tokio::sync::Semaphore;

use crate::load::*;

fn pool(manager: &ResourceManager, size: usize) -> Pool {
    let pool = Pool::builder("db", Backend::default())
        .max_size(size)
        .leak_threshold(Duration::from_secs(10));
    manager
        .register(pool.tunable(["max-size"]).build().unwrap())
        .unwrap()
}

fn limiter(manager: &ResourceManager, rate: u32) -> GovernorLimiter {
    let limiter = GovernorLimiter::builder("api")
        .limit_for_period(rate)
        .refill_period(Duration::from_secs(1));
    manager
        .register(limiter.tunable(["limit-for-period"]).build().unwrap())
        .unwrap()
}

/// Asserts what the diagnosis is five seconds from now, and returns it.
async fn expect(manager: &ResourceManager, expected: &[(&str, &str)]) -> Vec<Finding> {
    seconds(5).await;
    let findings = manager.diagnosis().await;
    let found: Vec<_> = findings.iter().map(|it| (&*it.resource, it.kind)).collect();
    assert_eq!(found, expected, "{findings:#?}");
    findings
}

async fn follow(manager: &ResourceManager, finding: &Finding) {
    manager
        .tune(&finding.resource, Tune::set_all(finding.tune.clone()))
        .await
        .unwrap();
}

fn points_here(finding: &Finding) -> bool {
    finding
        .location
        .as_ref()
        .is_some_and(|site| site.contains(file!()))
}

#[tokio::test(start_paused = true)]
async fn a_healthy_busy_service_gives_no_finding() {
    let manager = manager();
    let (db, api) = (pool(&manager, 8), limiter(&manager, 100_000));
    let jobs = AsyncExecutor::builder("jobs")
        .maximum_pool_size(10)
        .depends_on(["db"]);
    let jobs = manager.register(jobs.build().unwrap()).unwrap();
    manager.start().await.unwrap();
    // More callers than slots: the pool is always full, and they take turns.
    callers(10, &(db, api, jobs), |(db, api, jobs)| async move {
        api.check().unwrap();
        jobs.submit(query(db, 5)).await.unwrap().await.unwrap();
    });
    for _ in 0..4 {
        expect(&manager, &[]).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_pool_that_is_too_small_is_fixed_by_the_tune_which_then_shows_as_drift() {
    let manager = manager();
    let db = pool(&manager, 4);
    manager.start().await.unwrap();
    callers(2, &db, |db| query(db, 50));
    expect(&manager, &[]).await;
    callers(10, &db, |db| query(db, 50));
    let findings = expect(&manager, &[("db", "pool-too-small")]).await;
    assert!(findings[0].summary.contains("no slower than usual"));
    assert_eq!(findings[0].evidence["hold_ms"], 50.0);
    follow(&manager, &findings[0]).await;

    let findings = expect(&manager, &[("db", "drift")]).await;
    assert_eq!(
        findings[0].summary,
        "`max-size` is 12, but a restart would give 4"
    );
}

#[tokio::test(start_paused = true)]
async fn a_backend_that_has_slowed_is_not_blamed_on_the_pool() {
    let manager = manager();
    let (db, hold) = (pool(&manager, 4), Arc::new(AtomicU64::new(5)));
    manager.start().await.unwrap();
    callers(12, &(db, hold.clone()), |(db, hold)| async move {
        query(db, hold.load(Relaxed)).await;
        millis(45).await;
    });
    expect(&manager, &[]).await;
    hold.store(100, Relaxed);
    seconds(120).await;
    let findings = expect(&manager, &[("db", "backend-slow")]).await;
    assert!(findings[0].tune.is_empty());
    assert_eq!(findings[0].evidence["hold_ms"], 100.0);
}

/// A pool of 4 with 200 callers, on a backend that serves two calls at a time.
async fn overloaded_from_the_start(auto: Auto) -> ResourceManager {
    let manager = manager();
    let db = Pool::builder("db", Backend::default())
        .max_size(4)
        .tunable([TunableKey::new("max-size").min(1).max(64).auto(auto)]);
    let db = manager.register(db.build().unwrap()).unwrap();
    manager.start().await.unwrap();
    callers(
        200,
        &(db, Arc::new(Semaphore::new(2))),
        |(db, backend)| async move {
            let _object = db.acquire().await;
            let _turn = backend.acquire().await;
            millis(20).await;
        },
    );
    manager
}

#[tokio::test(start_paused = true)]
async fn a_backend_that_was_never_seen_at_ease_leaves_a_doubt_that_one_tune_settles() {
    let manager = overloaded_from_the_start(Auto::Off).await;
    let findings = expect(&manager, &[("db", "pool-too-small")]).await;
    assert!(findings[0].summary.contains("would look the same"));
    follow(&manager, &findings[0]).await;
    expect(&manager, &[("db", "backend-slow"), ("db", "drift")]).await;
}

#[tokio::test(start_paused = true)]
async fn a_pool_that_the_autopilot_holds_at_the_knee_is_not_called_too_small() {
    let manager = overloaded_from_the_start(Auto::Apply).await;
    seconds(20).await;
    for _ in 0..8 {
        let findings = expect(&manager, &[("db", "backend-saturated")]).await;
        assert!(findings[0].tune.is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn a_concurrency_limiter_is_the_bottleneck_until_its_calls_fail() {
    let manager = manager();
    let limiter = ConcurrencyLimit::builder("calls")
        .max_concurrent(4)
        .tunable(["max-concurrent"]);
    let limiter = manager.register(limiter.build().unwrap()).unwrap();
    manager.start().await.unwrap();
    let backend = Backend::default();
    callers(
        12,
        &(limiter, backend.clone()),
        |(limiter, backend)| async move {
            let permit = limiter.acquire().await.unwrap();
            millis(50).await;
            if backend.down.load(Relaxed) {
                permit.mark_failed();
            }
        },
    );
    let findings = expect(&manager, &[("calls", "limiter-bottleneck")]).await;
    assert_eq!(findings[0].tune["max-concurrent"], 12);

    backend.down.store(true, Relaxed);
    let findings = expect(&manager, &[("calls", "backend-failing")]).await;
    assert_eq!(findings[0].evidence["failed_share"], 1.0);
    assert!(findings[0].tune.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_budget_in_bytes_is_raised_by_what_the_waiters_would_take() {
    let manager = manager();
    let buffers = BufferPool::builder("io")
        .max_bytes(ByteSize::mib(4))
        .tunable(["max-bytes"]);
    let buffers = manager.register(buffers.build().unwrap()).unwrap();
    manager.start().await.unwrap();
    callers(8, &buffers, |buffers| async move {
        let _buffer = buffers.acquire_capacity(1 << 20).await.unwrap();
        millis(50).await;
    });
    let findings = expect(&manager, &[("io", "pool-too-small")]).await;
    let bytes = findings[0].tune["max-bytes"].as_u64().unwrap();
    assert!(bytes.abs_diff(8 << 20) < 1 << 19, "{findings:?}");
    follow(&manager, &findings[0]).await;
    expect(&manager, &[("io", "drift")]).await;
}

#[tokio::test(start_paused = true)]
async fn a_backend_that_is_down_is_named_with_its_error() {
    let (manager, backend) = (manager(), Backend::default());
    let db = manager
        .register(Pool::builder("db", backend.clone()).build().unwrap())
        .unwrap();
    manager.start().await.unwrap();
    backend.down.store(true, Relaxed);
    manager.refresh("db", "test").await.unwrap();
    callers(12, &db, |db| query(db, 50));
    let findings = expect(&manager, &[("db", "backend-down")]).await;
    assert!(findings[0].summary.contains("refused") && findings[0].severity == Severity::Critical);
}

#[tokio::test(start_paused = true)]
async fn slots_that_never_return_become_a_leak_with_its_call_site() {
    let manager = manager();
    let db = pool(&manager, 2);
    manager.start().await.unwrap();
    let _leaked = [db.acquire().await.unwrap(), db.acquire().await.unwrap()];
    callers(3, &db, |db| query(db, 5));
    assert!(points_here(
        &expect(&manager, &[("db", "slots-held")]).await[0]
    ));
    seconds(5).await;
    let findings = expect(&manager, &[("db", "leak")]).await;
    assert!(points_here(&findings[0]) && findings[0].evidence["leaked"] == 2);
}

#[tokio::test(start_paused = true)]
async fn callers_that_hold_one_slot_and_wait_for_another_are_told_apart() {
    let manager = manager();
    let db = pool(&manager, 4);
    manager.start().await.unwrap();
    callers(8, &db, |db| async move {
        let _first = db.acquire().await;
        millis(1).await;
        query(db, 5).await;
    });
    let findings = expect(&manager, &[("db", "nested-acquire")]).await;
    assert!(points_here(&findings[0]) && findings[0].tune.is_empty());
}

#[tokio::test(start_paused = true)]
async fn an_executor_behind_a_pool_points_at_the_pool() {
    let manager = manager();
    let db = pool(&manager, 2);
    let jobs = AsyncExecutor::builder("jobs")
        .maximum_pool_size(8)
        .depends_on(["db"]);
    let jobs = manager.register(jobs.build().unwrap()).unwrap();
    manager.start().await.unwrap();
    callers(200, &(db, jobs), |(db, jobs)| async move {
        jobs.submit(query(db, 50)).await.unwrap().await
    });
    let findings = expect(
        &manager,
        &[("db", "pool-too-small"), ("jobs", "behind-dependency")],
    )
    .await;
    assert_eq!(findings[1].evidence["dependency"], "db");
}

#[tokio::test(start_paused = true)]
async fn a_limiter_is_the_bottleneck_only_while_nothing_behind_it_suffers() {
    let manager = manager();
    let (db, api) = (pool(&manager, 2), limiter(&manager, 10));
    manager.start().await.unwrap();
    callers(1, &api, |api| async move {
        let _ = api.check();
        millis(5).await;
    });
    let findings = expect(&manager, &[("api", "limiter-bottleneck")]).await;
    assert_eq!(findings[0].tune["limit-for-period"], 40);
    callers(12, &db, |db| query(db, 50));
    expect(&manager, &[("db", "pool-too-small")]).await;
}

#[tokio::test(start_paused = true)]
async fn a_resource_is_diagnosed_from_when_it_is_added_until_it_is_removed() {
    let manager = manager();
    manager.start().await.unwrap();
    let db = manager
        .add(
            Pool::builder("tenant", Backend::default())
                .max_size(1)
                .build()
                .unwrap(),
        )
        .await
        .unwrap();
    callers(4, &db, |db| query(db, 50));
    let findings = expect(&manager, &[("tenant", "pool-too-small")]).await;
    assert!(findings[0].tune.is_empty() && findings[0].fix.contains("not listed under `tunable`"));
    manager.remove("tenant").await.unwrap();
    assert_eq!(manager.diagnosis().await, []);
}

#[tokio::test(start_paused = true)]
async fn a_refused_reload_and_pending_edits_are_shown() {
    let manager = manager();
    manager.start().await.unwrap();
    manager.set_file_status(FileStatus {
        error: Some("line 3".into()),
        pending: vec!["drain-delay".into()],
    });
    expect(
        &manager,
        &[
            ("metapool", "reload-refused"),
            ("metapool", "restart-pending"),
        ],
    )
    .await;
}
