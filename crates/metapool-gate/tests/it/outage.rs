use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use metapool_core::AcquireErrorKind::{Busy, Down, Unresponsive};
use metapool_core::{ManagedLifecycle, Status};
use metapool_gate::{Engine, Reason, Request};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use crate::support::{Client, Mode, hold, ms, pool};

async fn time_until(engine: &Engine<Client>, status: Status) -> Duration {
    let began = Instant::now();
    while engine.health().status != status {
        assert!(began.elapsed() < ms(60_000), "never {status}");
        sleep(ms(10)).await;
    }
    began.elapsed()
}

#[tokio::test(start_paused = true)]
async fn busy_down_and_unresponsive_are_told_apart() {
    for (mode, held, kind) in [
        (Mode::Up, 2, Busy),
        (Mode::Stopped, 0, Down),
        (Mode::Locked, 1, Down),
        (Mode::Frozen, 0, Unresponsive),
        (Mode::Frozen, 1, Unresponsive),
    ] {
        let (engine, server) = pool(2, |config| config.validate_after = Duration::ZERO).await;
        let _held = hold(&engine, held).await;
        server.set(mode);
        let error = engine
            .acquire(Request::new().timeout(ms(200)))
            .await
            .unwrap_err();
        assert_eq!(
            (error.kind(), error.waited),
            (kind, ms(200)),
            "{mode:?}: {error}"
        );
        assert_eq!(
            (error.in_use, error.holders.len(), error.cause.is_some()),
            (held as u64, held, kind == Down)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn callers_wait_out_a_short_outage() {
    let (engine, server) = pool(4, |_| ()).await;
    server.set(Mode::Stopped);
    sleep(ms(600)).await;
    let restart = async {
        sleep(ms(3000)).await;
        server.set(Mode::Up);
        Instant::now()
    };
    let (lease, restarted) = tokio::join!(engine.acquire(Request::new()), restart);
    assert!(lease.is_ok() && restarted.elapsed() < ms(1000));
}

#[tokio::test(start_paused = true)]
async fn in_a_long_outage_callers_fail_at_once_while_one_probe_keeps_trying() {
    let (engine, server) = pool(8, |config| config.min_size = 8).await;
    server.set(Mode::Stopped);
    assert!(time_until(&engine, Status::Down).await < ms(1300));
    assert!(engine.health().reason.contains("connection refused"));

    let error = engine.acquire(Request::new()).await.unwrap_err();
    assert!(
        error.kind() == Down && (ms(4900)..ms(5200)).contains(&error.waited),
        "{error}"
    );
    let attempts = server.attempts.load(SeqCst);
    for _ in 0..100 {
        let error = engine.acquire(Request::new()).await.unwrap_err();
        assert!(
            error.waited.is_zero() && error.to_string().contains("connection refused"),
            "{error}"
        );
        sleep(ms(100)).await;
    }
    assert!((20..=41).contains(&(server.attempts.load(SeqCst) - attempts)));

    server.set(Mode::Up);
    assert!(time_until(&engine, Status::Up).await < ms(1000));
    assert_eq!(hold(&engine, 8).await.len(), 8);
}

#[tokio::test(start_paused = true)]
async fn a_freeze_is_noticed_and_its_end_too_although_the_first_probe_never_returns() {
    let (engine, server) = pool(4, |config| config.min_size = 4).await;
    server.set(Mode::Frozen);
    assert!(time_until(&engine, Status::Down).await < ms(3300));
    sleep(ms(6000)).await;
    let error = engine.acquire(Request::new()).await.unwrap_err();
    assert_eq!((error.kind(), error.waited), (Unresponsive, Duration::ZERO));

    server.set(Mode::Up);
    assert!(time_until(&engine, Status::Up).await < ms(1000));
    let began = Instant::now();
    assert_eq!(hold(&engine, 4).await.len(), 4);
    assert!(began.elapsed() < ms(100));
}

#[tokio::test(start_paused = true)]
async fn the_probe_notices_an_outage_while_every_object_is_held() {
    let (engine, server) = pool(2, |_| ()).await;
    server.probes.store(true, SeqCst);
    let _held = hold(&engine, 2).await;
    sleep(ms(5000)).await;
    assert_eq!(engine.health().status, Status::Up);
    server.set(Mode::Frozen);
    assert!(time_until(&engine, Status::Down).await < ms(3500));
    server.set(Mode::Up);
    assert!(time_until(&engine, Status::Up).await < ms(3500));
}

#[tokio::test(start_paused = true)]
async fn a_dead_object_is_found_even_if_it_is_never_idle() {
    let (engine, server) = pool(1, |_| ()).await;
    server.set(Mode::Stopped);
    let began = Instant::now();
    while let Ok(_lease) = engine.acquire(Request::new().timeout(ms(50))).await {
        sleep(ms(7)).await;
        assert!(began.elapsed() < ms(1300));
    }
    assert_eq!(engine.health().status, Status::Down);
}

#[tokio::test(start_paused = true)]
async fn a_server_that_is_only_out_of_slots_is_not_down() {
    let (engine, server) = pool(4, |_| ()).await;
    let _held = hold(&engine, 1).await;
    server.set(Mode::Full);
    let error = engine
        .acquire(Request::new().timeout(ms(10_000)))
        .await
        .unwrap_err();
    assert_eq!((error.kind(), error.waited), (Busy, ms(10_000)));
    assert!(error.to_string().contains("too many connections"));
    assert_eq!(engine.health().status, Status::Degraded);
}

#[tokio::test(start_paused = true)]
async fn a_pool_that_cannot_grow_keeps_serving_from_what_it_has() {
    let (engine, server) = pool(4, |_| ()).await;
    server.set(Mode::Locked);
    let caller = async || {
        for _ in 0..200 {
            let _lease = engine.acquire(Request::new()).await.unwrap();
            sleep(ms(20)).await;
        }
    };
    tokio::join!(caller(), caller(), caller());
    assert_eq!(engine.health().status, Status::Degraded);
}

#[tokio::test(start_paused = true)]
async fn one_dead_object_casts_doubt_on_those_used_a_moment_ago() {
    let (engine, server) = pool(3, |config| config.check_interval = Duration::ZERO).await;
    let mut held = hold(&engine, 3).await;
    server.set(Mode::Stopped);
    server.set(Mode::Up);
    drop(held.pop());
    sleep(ms(600)).await;
    let replacement = hold(&engine, 1).await;
    drop(held);
    assert!(
        replacement
            .iter()
            .chain(&hold(&engine, 2).await)
            .all(|connection| connection.id >= 3)
    );
    assert_eq!(engine.stats().discarded(Reason::Invalid), 3);
}

#[tokio::test(start_paused = true)]
async fn the_end_of_a_freeze_is_noticed_although_creations_hang_in_every_slot() {
    for limit in 2..=5 {
        let (engine, server) = pool(limit, |_| ()).await;
        server.set(Mode::Frozen);
        engine.retire_all();
        let callers = (0..8).map(|_| {
            let engine = engine.clone();
            async move { engine.acquire(Request::new()).await.unwrap_err() }
        });
        callers.collect::<JoinSet<_>>().join_all().await;
        server.set(Mode::Up);
        let took = time_until(&engine, Status::Up).await;
        assert!(took < ms(1000), "{took:?} with {limit} slots");
    }
}
