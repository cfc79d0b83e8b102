use metapool_core::{LockError, LockHandle, LockOptions, Status};
use metapool_lock::Lock;
use metapool_testkit::{Proxy, Redis, Sentinel, eventually};
use tokio::{task::JoinHandle, time::Instant};

use crate::support::*;

fn wait_for(locks: &Lock) -> JoinHandle<Result<LockHandle, LockError>> {
    let locks = locks.clone();
    tokio::spawn(async move { locks.acquire_timeout("a", LONG).await })
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_holder_behind_a_frozen_link_knows_before_the_next_acquires() {
    let server = settled_redis();
    let proxy = Proxy::start(server.addr());
    let (_a, a) = Node::locking(client(&server.url_via(proxy.addr())), lock(ms(2000))).await;
    let (_b, b) = Node::locking(client(&server.url()), lock(ms(2000))).await;
    let first = a.acquire("a").await.unwrap();
    proxy.freeze();

    let mut next = wait_for(&b);
    tokio::select! {
        biased;
        () = first.lost() => {}
        _ = &mut next => panic!("the lock passed on before its holder knew"),
    }
    next.await.unwrap().unwrap().release().await.unwrap();
    proxy.restore();
    let again = a.acquire("a").await.unwrap();
    assert!(tokio::time::timeout(ms(2200), again.lost()).await.is_err());
    assert!(!first.is_valid());
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_dropped_connection_costs_neither_the_lease_nor_the_place_in_line() {
    let server = settled_redis();
    let proxy = Proxy::start(server.addr());
    let (near, a) = Node::locking(client(&server.url_via(proxy.addr())), lock(LONG)).await;
    let (_far, b) = Node::locking(client(&server.url()), lock(LONG)).await;
    let held = a.acquire("a").await.unwrap();
    let first = wait_for(&a);
    line_reaches(&server, "a", 1).await;
    let second = wait_for(&b);
    line_reaches(&server, "a", 2).await;

    proxy.cut();
    eventually("it has reconnected", async || {
        near.metric("redis", "redis.connects.total").await == 2.0
    })
    .await;
    a.acquire("another").await.unwrap().release().await.unwrap();
    held.release().await.unwrap();
    let token = first.await.unwrap().unwrap().fencing_token();
    assert!(second.await.unwrap().unwrap().fencing_token() > token);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn dead_and_hung_waiters_delay_the_rest_only_briefly() {
    let server = settled_redis();
    let (to_dead, to_hung) = (Proxy::start(server.addr()), Proxy::start(server.addr()));
    let (_dead, dead) = Node::locking(client(&server.url_via(to_dead.addr())), lock(HOUR)).await;
    let (_hung, hung) = Node::locking(client(&server.url_via(to_hung.addr())), lock(HOUR)).await;
    let (_live, live) = Node::locking(client(&server.url()), lock(HOUR)).await;
    let held = live.acquire("a").await.unwrap();
    let _dead: Vec<_> = (0..20).map(|_| wait_for(&dead)).collect();
    let hung: Vec<_> = (0..20).map(|_| wait_for(&hung)).collect();
    line_reaches(&server, "a", 40).await;
    let last = wait_for(&live);
    line_reaches(&server, "a", 41).await;
    to_dead.refuse();
    to_dead.cut();
    to_hung.freeze();

    let began = Instant::now();
    held.release().await.unwrap();
    let held = last.await.unwrap().unwrap();
    assert!(
        began.elapsed() < ms(8000),
        "an offer to each would take 20 s"
    );

    to_hung.thaw();
    line_reaches(&server, "a", 20).await;
    drop(held);
    let served = hung
        .into_iter()
        .map(async |waiter| waiter.await.unwrap().unwrap().release().await);
    assert!(
        futures_util::future::join_all(served)
            .await
            .iter()
            .all(Result::is_ok)
    );
}

/// Has `fault` make the store forget a lease, and checks that the next holder waits it out.
async fn no_second_holder(server: &Redis, fault: impl AsyncFnOnce(), newcomer: bool) {
    let lease = ms(2000);
    let (node, a) = Node::locking(client(&server.url()), lock(lease)).await;
    let first = a
        .acquire_with("a", LockOptions::new().fixed_lease(lease))
        .await
        .unwrap();
    fault().await;

    // Too short a start for it to wait, so that it is the grant that does.
    let impatient = lock(lease).start_timeout(lease);
    let other = match newcomer {
        true => Some(Node::locking(client(&server.url()), impatient).await),
        false => None,
    };
    let second = other
        .as_ref()
        .map_or(&a, |(_, b)| b)
        .acquire("a")
        .await
        .unwrap();
    assert!(!first.is_valid(), "two holders are valid at once");
    assert!(second.fencing_token() > first.fencing_token());
    node.becomes("locks", Status::Up).await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_restart_that_loses_everything_gives_no_second_holder() {
    let server = settled_redis();
    no_second_holder(&server, async || server.restart(), true).await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_restart_from_a_stale_snapshot_gives_no_second_holder() {
    let server = settled_redis();
    let (node, locks) = Node::locking(client(&server.url()), lock(ms(2000))).await;
    locks.acquire("a").await.unwrap().release().await.unwrap();
    node.manager.shutdown().await;
    server.command(&["save"]);
    let crash = async || {
        server.kill();
        server.restart();
        assert_eq!(keys(&server, "*"), [lock_key("state")]);
    };
    no_second_holder(&server, crash, false).await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_flush_gives_no_second_holder() {
    let server = settled_redis();
    no_second_holder(&server, async || drop(server.command(&["flushall"])), false).await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_new_server_is_waited_out_at_start_or_else_says_that_it_is_recovering() {
    let server = Redis::start();
    let (node, slow) = Node::locking(client(&server.url()), lock(HOUR).key_prefix("slow")).await;
    let refusal = slow.try_acquire("a").await.unwrap_err();
    assert!(
        matches!(refusal, LockError::Recovering { retry_after, .. } if retry_after > HOUR - LONG),
        "{refusal}"
    );
    node.becomes("locks", Status::Degraded).await;

    let (_node, quick) = Node::locking(client(&server.url()), lock(ms(2000))).await;
    drop(quick.try_acquire("a").await.unwrap());
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn tokens_go_up_when_the_clock_is_behind_them() {
    let server = settled_redis();
    let ahead = 4_000_000_000_000_000;
    server.command(&["hset", &lock_key("state"), "token", &ahead.to_string()]);
    let (_node, locks) = Node::locking(client(&server.url()), lock(ms(1000))).await;
    let first = locks.acquire("a").await.unwrap().fencing_token();
    server.restart();
    let second = locks.acquire("a").await.unwrap().fencing_token();
    assert!(ahead < first && first < second, "{first} {second}");
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_failover_that_loses_the_lease_gives_no_second_holder() {
    let (old, new) = (settled_redis(), Redis::start());
    new.replicate(&old);
    let sentinel = Sentinel::start(&old);
    let client = client(&format!("redis://{}", Sentinel::SERVICE)).sentinels([sentinel.url()]);
    let (node, locks) = Node::locking(client, lock(ms(4000))).await;
    let first = locks
        .acquire_with("a", LockOptions::new().fixed_lease(ms(4000)))
        .await
        .unwrap();

    sentinel.failover();
    old.kill();
    new.command(&["del", &lock_key("held:a")]);
    eventually("it has moved", async || {
        node.metric("redis", "redis.connects.total").await >= 2.0
    })
    .await;
    let second = locks.acquire("a").await.unwrap();
    assert!(!first.is_valid(), "two holders are valid at once");
    assert!(second.fencing_token() > first.fencing_token());
}
