use std::time::Duration;

use bb8_redis::RedisConnectionManager;
use bb8_redis::redis::AsyncCommands;
use metapool_bb8::{Bb8Pool, Bb8PoolBuilder};
use metapool_core::{AcquireErrorKind, ResourceManager, Tune};
use metapool_testkit::{PASSWORD, Redis, conformance, eventually};

use crate::start;

fn builder(url: &str) -> Bb8PoolBuilder<RedisConnectionManager> {
    Bb8Pool::builder("cache", RedisConnectionManager::new(url).unwrap())
}

/// Leaves out the client that asks.
fn clients(server: &Redis) -> usize {
    server.command(&["client", "list"]).lines().count() - 1
}

#[test]
#[ignore = "needs Redis"]
fn conforms() {
    let server = Redis::start();
    conformance::resource(move || builder(&server.url()).build()).run();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Redis"]
async fn the_server_sees_a_shrink_and_a_stop() {
    let server = Redis::start();
    let (manager, pool) = start(
        builder(&server.url())
            .min_idle(6)
            .tunable(["min-idle", "max-size"]),
    )
    .await;
    eventually("six are connected", async || clients(&server) == 6).await;
    manager
        .tune("cache", Tune::set("max-size", 2).and("min-idle", 2))
        .await
        .unwrap();
    eventually("two are left", async || clients(&server) == 2).await;
    assert_eq!(pool.acquire().await.unwrap().incr("visits", 1).await, Ok(1));
    assert!(manager.shutdown().await.is_clean());
    eventually("none is left", async || clients(&server) == 0).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Redis"]
async fn an_outage_shows_its_cause_and_heals() {
    let server = Redis::start();
    let (_manager, pool) = start(
        builder(&server.url())
            .min_idle(3)
            .fail_fast_after(Duration::ZERO),
    )
    .await;
    drop(pool.acquire().await.unwrap());
    server.stop();
    eventually("callers are told why", async || {
        pool.acquire().await.is_err_and(|error| {
            error.kind() == AcquireErrorKind::Down && error.to_string().contains("refused")
        })
    })
    .await;
    server.restart();
    eventually("a caller is served", async || pool.acquire().await.is_ok()).await;
    assert_eq!(pool.acquire().await.unwrap().incr("visits", 1).await, Ok(1));
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_wrong_password_fails_start_and_is_not_shown() {
    let server = Redis::builder()
        .config("requirepass", "another")
        .password()
        .start();
    let builder = builder(&server.url());
    let shown = format!("{builder:?}");
    let manager = ResourceManager::new();
    let pool = manager.register(builder.build().unwrap()).unwrap();
    let error = manager.start().await.unwrap_err().to_string();
    assert!(error.contains("WRONGPASS"), "{error}");
    assert!(!format!("{shown} {pool:?} {error}").contains(PASSWORD));
}
