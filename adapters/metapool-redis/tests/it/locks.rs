use std::sync::Arc;

use metapool_core::{LockError, LockOptions, Status};
use metapool_testkit::{PASSWORD, Proxy, Redis, eventually};
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use crate::support::*;

fn holder(server: &Redis) -> String {
    server
        .command(&["lindex", &lock_key("held:a"), "0"])
        .trim_start_matches('+')
        .to_owned()
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn an_uncontended_acquire_and_release_is_two_round_trips() {
    let server = settled_redis();
    let proxy = Proxy::start(server.addr());
    let (_node, locks) = Node::locking(client(&server.url_via(proxy.addr())), lock(LONG)).await;
    locks.acquire("a").await.unwrap().release().await.unwrap();

    // On a busy machine a heartbeat can come in between.
    eventually("a cycle takes two round trips", async || {
        let before = proxy.round_trips();
        locks.acquire("a").await.unwrap().release().await.unwrap();
        proxy.round_trips() - before == 2
    })
    .await;
    let handle = locks.acquire("a").await.unwrap();
    assert_eq!(holder(&server), handle.owner().to_string());
    handle.release().await.unwrap();
    assert_eq!(keys(&server, "*"), [lock_key("state")]);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn held_and_unavailable_differ_and_only_the_second_affects_health() {
    let server = settled_redis();
    let (node, locks) = Node::locking(client(&server.url()), lock(LONG)).await;
    let _held = locks.acquire("a").await.unwrap();
    assert!(matches!(
        locks.try_acquire("a").await,
        Err(LockError::Held { .. })
    ));
    assert!(matches!(
        locks.acquire_timeout("a", ms(1500)).await,
        Err(LockError::Held { .. })
    ));
    assert_eq!(node.status("locks"), Status::Up);
    line_reaches(&server, "a", 0).await;

    server.stop();
    assert!(matches!(
        locks.try_acquire("a").await,
        Err(LockError::Unavailable { .. })
    ));
    assert!(matches!(
        locks.acquire_timeout("a", ms(50)).await,
        Err(LockError::Unavailable { .. })
    ));
    node.becomes("locks", Status::Down).await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_dropped_handle_does_not_refuse_its_own_next_try() {
    let server = settled_redis();
    let (_node, locks) = Node::locking(client(&server.url()), lock(LONG)).await;
    for _ in 0..50 {
        drop(locks.try_acquire("a").await.unwrap());
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn the_lease_renews_even_when_the_client_is_full() {
    let server = settled_redis();
    let (node, locks) = Node::locking(client(&server.url()).max_in_flight(1), lock(ms(2000))).await;
    let _slot = node
        .manager
        .resource("redis")
        .unwrap()
        .occupy()
        .await
        .unwrap();
    let handle = locks.acquire("a").await.unwrap();
    assert!(timeout(ms(2500), handle.lost()).await.is_err());
    handle.release().await.unwrap();
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn an_expired_holder_cannot_touch_the_next_ones_lock() {
    let server = settled_redis();
    let (node, a) = Node::locking(client(&server.url()), lock(LONG)).await;
    let (_node, b) = Node::locking(client(&server.url()), lock(LONG)).await;
    let first = a
        .acquire_with("a", LockOptions::new().fixed_lease(ms(200)))
        .await
        .unwrap();
    let second = b
        .acquire_with("a", LockOptions::new().fixed_lease(LONG))
        .await
        .unwrap();
    assert!(second.fencing_token() > first.fencing_token());

    let expiry = || server.command(&["pexpiretime", &lock_key("held:a")]);
    let before = expiry();
    assert!(matches!(
        first.extend(LONG).await,
        Err(LockError::NotOwner { .. })
    ));
    assert!(matches!(
        first.release().await,
        Err(LockError::NotOwner { .. })
    ));
    assert_eq!(holder(&server), second.owner().to_string());
    assert_eq!(expiry(), before);
    assert_eq!(node.metric("locks", "lock.lease.expired.total").await, 1.0);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_holder_whose_key_was_taken_over_learns_it_from_the_server() {
    let server = settled_redis();
    let (_node, locks) = Node::locking(client(&server.url()), lock(LONG)).await;
    let handle = locks.acquire("a").await.unwrap();
    handle.extend(ms(50)).await.unwrap();
    assert!(
        pttl(&server, &lock_key("held:a")) > 1000,
        "an extension never shortens"
    );

    server.command(&["lset", &lock_key("held:a"), "0", "another"]);
    server.command(&["persist", &lock_key("held:a")]);
    assert!(matches!(
        handle.extend(LONG).await,
        Err(LockError::NotOwner { .. })
    ));
    assert!(!handle.is_valid());
    assert_eq!(pttl(&server, &lock_key("held:a")), -1);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn lock_names_leave_no_keys_behind() {
    let server = settled_redis();
    let (_node, locks) = Node::locking(client(&server.url()), lock(LONG)).await;
    let mut last = 0;
    for name in 0..1000 {
        let handle = locks
            .acquire(&format!("name {name} {{é}}\r\n"))
            .await
            .unwrap();
        assert!(std::mem::replace(&mut last, handle.fencing_token()) < last);
        handle.release().await.unwrap();
    }
    assert_eq!(keys(&server, "*"), [lock_key("state")]);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn waiters_are_woken_in_order_across_connections_without_polling() {
    let server = settled_redis();
    let mut nodes = Vec::new();
    for _ in 0..3 {
        nodes.push(Node::locking(client(&server.url()), lock(LONG)).await);
    }

    let held = nodes[0].1.acquire("a").await.unwrap();
    let served = Arc::new(Mutex::new(Vec::new()));
    let mut waiters = Vec::new();
    for number in 0..9 {
        let (locks, served) = (nodes[number % 3].1.clone(), Arc::clone(&served));
        waiters.push(tokio::spawn(async move {
            locks
                .run("a", |_| async { served.lock().push(number) })
                .await
        }));
        line_reaches(&server, "a", number + 1).await;
    }

    let before = scripts_run(&server);
    sleep(ms(1200)).await;
    assert_eq!(scripts_run(&server), before);
    held.release().await.unwrap();
    for waiter in waiters {
        waiter.await.unwrap().unwrap();
    }
    assert_eq!(*served.lock(), Vec::from_iter(0..9));
    assert_eq!(keys(&server, "*"), [lock_key("state")]);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_cancelled_acquire_that_had_succeeded_is_released() {
    let server = settled_redis();
    let proxy = Proxy::start(server.addr());
    let (_node, locks) = Node::locking(client(&server.url_via(proxy.addr())), lock(HOUR)).await;
    locks.acquire("a").await.unwrap().release().await.unwrap();
    let held = || server.command(&["exists", &lock_key("held:a")]) == "1";

    proxy.delay_replies(ms(5000));
    tokio::select! {
        biased;
        () = eventually("the server has granted it", async || held()) => {}
        outcome = locks.acquire("a") => panic!("the answer was not held back: {outcome:?}"),
    }
    eventually("it is released", async || !held()).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis"]
async fn cancelling_and_aborting_leave_no_keys_and_no_renewals() {
    let server = settled_redis();
    let (node, locks) = Node::locking(client(&server.url()), lock(ms(500))).await;
    let mut random = fastrand::Rng::with_seed(7);
    for round in 0..200 {
        let tasks = [(); 2].map(|()| {
            let locks = locks.clone();
            tokio::spawn(async move { locks.run("a", |_| std::future::pending::<()>()).await })
        });
        if round % 10 == 0 {
            eventually("one of them holds it", async || {
                node.metric("locks", "lock.held").await > 0.0
            })
            .await;
        }
        for task in tasks {
            std::thread::sleep(std::time::Duration::from_micros(random.u64(0..1500)));
            task.abort();
            let _ = task.await;
        }
    }
    eventually("only the state is left", async || {
        keys(&server, "*") == [lock_key("state")]
    })
    .await;
    eventually("a whole lease passes in silence", async || {
        let before = scripts_run(&server);
        sleep(ms(600)).await;
        scripts_run(&server) == before
    })
    .await;

    assert!(node.manager.shutdown().await.is_clean());
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn shutdown_delivers_the_last_release_and_frees_nothing_still_held() {
    let server = settled_redis();
    let (node, locks) =
        Node::locking(client(&server.url()), lock(LONG).stop_timeout(ms(1500))).await;
    let kept = locks.acquire("kept").await.unwrap();
    drop(locks.acquire("dropped").await.unwrap());

    let report = node.manager.shutdown().await;
    assert!(report.to_string().contains("kept"), "{report}");
    assert!(!kept.is_valid());
    assert_eq!(keys(&server, "*held*"), [lock_key("held:kept")]);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn the_documented_acl_is_enough() {
    let server = Redis::start();
    let rules = "~metapool:* &metapool:* +@read +@write +@scripting +@pubsub +@connection +time +info +role";
    let user = format!("acl setuser app on >{PASSWORD} {rules}");
    server.command(&user.split(' ').collect::<Vec<_>>());
    let node = Node::new(client(&format!("redis://app:{PASSWORD}@{}", server.addr())));
    let locks = node
        .manager
        .register(lock(ms(1000)).key_prefix(None).build().unwrap())
        .unwrap();
    node.manager
        .register(limiter(1, HOUR).key_prefix(None).build().unwrap())
        .unwrap();
    node.manager.start().await.unwrap();

    let held = locks.acquire("a").await.unwrap();
    let (next, _) = tokio::join!(locks.acquire("a"), async {
        sleep(ms(50)).await;
        held.release().await
    });
    drop(next.unwrap());
    assert_eq!(server.command(&["acl", "log"]), "");
}
