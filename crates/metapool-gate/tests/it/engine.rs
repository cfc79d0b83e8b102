use std::cell::RefCell;
use std::process::Command;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use std::{env, thread};

use metapool_core::AcquireErrorKind::{Busy, Closed, NotStarted};
use metapool_core::{Capacity, Deadline, ManagedLifecycle};
use metapool_gate::{Lease, PoolConfig, Reason, Request};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use crate::support::{Client, Mode, hold, ms, pool, unopened};

#[tokio::test(start_paused = true)]
async fn opening_fails_with_the_backends_error_and_can_be_tried_again() {
    let mut config = PoolConfig::new(8);
    config.min_size = 6;
    let (engine, server) = unopened(config);
    server.set(Mode::Locked);
    assert!(engine.open().await.unwrap_err().is::<std::io::Error>());
    let error = engine.acquire(Request::new()).await.unwrap_err();
    assert_eq!(error.kind(), NotStarted);
    assert!(error.to_string().contains("password refused"));

    server.set(Mode::Up);
    server.set_latency(ms(30));
    timeout(ms(10), engine.open()).await.unwrap_err();
    engine.open().await.unwrap();
    assert_eq!(engine.stats().idle, 6);
}

#[tokio::test(start_paused = true)]
async fn slow_cleanup_and_slow_closing_never_take_the_server_past_the_limit() {
    let (engine, server) = pool(3, |config| config.validate_after = Duration::ZERO).await;
    server.set_latency(ms(7));
    let mut callers = JoinSet::new();
    for seed in 0..20 {
        let (engine, mut random) = (engine.clone(), fastrand::Rng::with_seed(seed));
        callers.spawn(async move {
            for _ in 0..100 {
                let Ok(lease) = timeout(ms(random.u64(..60)), engine.acquire(Request::new())).await
                else {
                    continue;
                };
                let mut lease = lease.unwrap();
                match random.u8(..8) {
                    0 => lease.discard(),
                    1 => engine.retire_all(),
                    _ => lease.dirty = random.bool(),
                }
            }
        });
    }
    callers.join_all().await;
    assert_eq!(hold(&engine, 3).await.len(), 3);
    assert_eq!(server.peak.load(SeqCst), 3);
    assert!(engine.stop(Deadline::after(ms(1000))).await.is_empty());
    let stats = engine.stats();
    assert_eq!(
        (server.open.load(SeqCst), stats.created),
        (0, stats.destroyed)
    );
}

#[tokio::test(start_paused = true)]
async fn a_caller_that_leaves_during_validation_does_not_cost_the_object() {
    let (engine, server) = pool(1, |config| config.validate_after = Duration::ZERO).await;
    server.set_latency(ms(60));
    for _ in 0..10 {
        engine
            .acquire(Request::new().timeout(ms(20)))
            .await
            .unwrap_err();
    }
    assert_eq!(engine.acquire(Request::new()).await.unwrap().id, 0);
}

#[tokio::test(start_paused = true)]
async fn trying_waits_for_the_backend_but_not_for_another_caller() {
    let (engine, server) = pool(2, |_| ()).await;
    server.set_latency(ms(20));
    let try_acquire = || engine.acquire(Request::new().unless_full());
    let (_first, mut second) = (try_acquire().await.unwrap(), try_acquire().await.unwrap());
    let error = try_acquire().await.unwrap_err();
    assert_eq!((error.kind(), error.waited), (Busy, Duration::ZERO));
    second.dirty = true;
    drop(second);
    assert!(!try_acquire().await.unwrap().dirty);
}

#[tokio::test(start_paused = true)]
async fn shrinking_retires_only_the_surplus_however_slowly_objects_close() {
    let (engine, server) = pool(10, |_| ()).await;
    let held = hold(&engine, 10).await;
    server.set_latency(ms(50));
    engine.configure(PoolConfig::new(8));
    drop(held);
    sleep(ms(200)).await;
    assert_eq!(
        (
            server.open.load(SeqCst),
            engine.stats().discarded(Reason::Surplus)
        ),
        (8, 2)
    );
}

#[tokio::test(start_paused = true)]
async fn an_object_in_a_hot_loop_is_validated_after_a_pause() {
    for window in [ms(20), ms(500)] {
        let (engine, server) = pool(1, |config| {
            (config.validate_after, config.check_interval) = (window, ms(0))
        })
        .await;
        for _ in 0..1000 {
            hold(&engine, 1).await;
        }
        assert_eq!(server.pings.load(SeqCst), 0);
        sleep(window).await;
        hold(&engine, 1).await;
        assert_eq!(server.pings.load(SeqCst), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_refresh_replaces_idle_objects_now_and_lent_ones_on_return() {
    let (engine, _) = pool(4, |config| config.min_size = 4).await;
    let held = hold(&engine, 2).await;
    engine.retire_all();
    assert_eq!(engine.stats().discarded(Reason::Refreshed), 2);
    drop(held);
    assert!(
        hold(&engine, 4)
            .await
            .iter()
            .all(|connection| connection.id >= 4)
    );
}

#[tokio::test(start_paused = true)]
async fn long_holds_open_the_pool_quickly() {
    let (engine, server) = pool(20, |_| ()).await;
    server.set_latency(ms(50));
    let (began, mut callers) = (Instant::now(), JoinSet::new());
    for _ in 0..20 {
        let engine = engine.clone();
        callers.spawn(async move { engine.acquire(Request::new()).await.unwrap() });
    }
    let _held = callers.join_all().await;
    assert!(began.elapsed() <= ms(350), "{:?}", began.elapsed());
}

#[tokio::test(start_paused = true)]
async fn a_stop_does_not_wait_for_a_creation_and_a_forced_close_ends_a_cleanup() {
    let (engine, server) = pool(2, |_| ()).await;
    let mut held = hold(&engine, 1).await;
    server.set(Mode::Frozen);
    engine
        .acquire(Request::new().timeout(ms(10)))
        .await
        .unwrap_err();
    held[0].dirty = true;
    drop(held);
    let left = engine.stop(Deadline::after(ms(100))).await;
    assert_eq!(left.iter().map(|left| left.count).sum::<usize>(), 1);
    engine.force_close();
    sleep(ms(1)).await;
    assert_eq!(server.open.load(SeqCst), 0);
}

#[tokio::test(start_paused = true)]
async fn dropping_the_last_handle_closes_the_objects() {
    let (engine, server) = pool(3, |config| config.min_size = 3).await;
    let held = hold(&engine, 1).await;
    drop(engine);
    assert_eq!(server.open.load(SeqCst), 1);
    drop(held);
    assert_eq!(server.open.load(SeqCst), 0);
}

#[test]
fn a_lease_may_outlive_the_runtime() {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()
        .unwrap();
    let (engine, server) = runtime.block_on(pool(2, |config| config.min_size = 2));
    let mut held = runtime.block_on(hold(&engine, 1));
    server.set_latency(ms(5));
    drop(runtime);
    held[0].dirty = true;
    drop(held);
    assert_eq!((server.open.load(SeqCst), engine.usage().in_use), (0, 0));
    assert_eq!(
        engine.acquire_blocking(Request::new()).unwrap_err().kind(),
        Closed
    );
}

#[tokio::test]
async fn a_lease_may_be_kept_in_a_thread_local_until_its_thread_ends() {
    // Once any test has paused time, tokio's own clock panics in an ending thread. So this runs alone.
    const ALONE: &str = "METAPOOL_TEST_ALONE";
    if env::var_os(ALONE).is_none() {
        let mut alone = Command::new(env::current_exe().unwrap());
        alone.arg("kept_in_a_thread_local").env(ALONE, "1");
        let output = alone.output().unwrap();
        let passed = String::from_utf8_lossy(&output.stdout).contains(" 1 passed");
        return assert!(passed, "{output:?}");
    }

    thread_local!(static KEPT: RefCell<Option<Lease<Client>>> = const { RefCell::new(None) });
    let (engine, _) = pool(1, |config| config.check_interval = ms(0)).await;
    let borrower = engine.clone();
    let keep = move || {
        // Thread-locals go in the reverse order of their first use, so tokio's go before this one.
        KEPT.with_borrow_mut(|kept| {
            let lease = borrower.acquire_blocking(Request::new()).unwrap();
            kept.insert(lease).dirty = true;
        });
    };
    thread::spawn(keep).join().unwrap();
    let held = hold(&engine, 1).await;
    assert_eq!((held[0].id, held[0].dirty), (0, false));
}
