use metapool_core::{Status, Tune};
use metapool_redis::redis::{self, AsyncTypedCommands, ErrorKind, Script};
use metapool_testkit::{PASSWORD, Proxy, Redis, eventually};
use tokio::time::Instant;

use crate::support::*;

#[tokio::test]
#[ignore = "needs Redis"]
async fn takes_commands_pipelines_and_scripts() {
    let server = Redis::builder().password().start();
    let mut node = Node::start(client(&server.url())).await;
    let redis = &mut node.redis;

    redis.set("a", "1").await.unwrap();
    assert_eq!(redis.get("a").await.unwrap().as_deref(), Some("1"));
    let sums: (i64, i64) = redis::pipe()
        .atomic()
        .incr("a", 1)
        .incr("a", 2)
        .query_async(redis)
        .await
        .unwrap();
    assert_eq!(sums, (2, 4));
    let script = Script::new("return redis.call('GET', KEYS[1]) * ARGV[1]");
    assert_eq!(
        script
            .key("a")
            .arg(10)
            .invoke_async::<i64>(redis)
            .await
            .unwrap(),
        40
    );
    assert_eq!(
        redis.lpush("a", "x").await.unwrap_err().code(),
        Some("WRONGTYPE")
    );

    assert_eq!(node.metric("redis", "redis.exceptions.total").await, 1.0);
    assert_eq!(node.metric("redis", "redis.connects.total").await, 1.0);
    assert_eq!(node.metric("redis", "redis.connection.open").await, 1.0);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn refuses_commands_that_would_change_the_connection_for_others() {
    let server = Redis::start();
    let redis = &mut Node::start(client(&server.url())).await;
    let redis = &mut redis.redis;
    for words in [
        &["select", "1"][..],
        &["WATCH", "a"],
        &["MULTI"],
        &["client", "reply", "off"],
        &["replconf", "ack", "0"],
    ] {
        let error = redis::cmd(words[0])
            .arg(&words[1..])
            .exec_async(redis)
            .await
            .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Client, "{words:?}: {error}");
    }
    assert!(
        redis::pipe()
            .cmd("MULTI")
            .set("a", 1)
            .exec_async(redis)
            .await
            .is_err()
    );
    redis::pipe()
        .cmd("MULTI")
        .set("a", 2)
        .cmd("EXEC")
        .exec_async(redis)
        .await
        .unwrap();
    assert_eq!(server.command(&["get", "a"]), "2");
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_wrong_password_fails_the_start_with_its_cause() {
    let server = Redis::builder().password().start();
    let node = Node::new(client(&server.url()).password("not-this-one"));
    let error = node.manager.start().await.unwrap_err().to_string();
    assert!(
        error.contains("WRONGPASS") || error.contains("uthentication"),
        "{error}"
    );
    assert!(
        !error.contains(PASSWORD) && !error.contains("not-this-one"),
        "{error}"
    );
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_server_that_quotes_the_login_back_does_not_get_the_password_printed() {
    let server = Redis::builder()
        .password()
        .config("rename-command", "HELLO GREET")
        .start();
    let node = Node::new(client(&server.url()));
    let error = node.manager.start().await.unwrap_err().to_string();
    assert!(
        error.contains("HELLO") && !error.contains(PASSWORD),
        "{error}"
    );
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_command_that_gets_no_answer_cannot_shift_the_answers_of_others() {
    let server = Redis::start();
    let mut node = Node::start(client(&server.url())).await;
    let redis = &mut node.redis;
    let mut with_a_gap = redis::pipe();
    with_a_gap.add_command(redis::Cmd::new()).incr("a", 1);

    let alone = redis::Cmd::new().exec_async(redis).await.unwrap_err();
    assert_eq!(alone.kind(), ErrorKind::Client, "{alone}");
    let piped = with_a_gap.exec_async(redis).await.unwrap_err();
    assert_eq!(piped.kind(), ErrorKind::Client, "{piped}");
    assert_eq!(redis.incr("a", 1).await.unwrap(), 1);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_silent_server_fails_the_start_in_time_and_undoes_it() {
    let server = Redis::start();
    let proxy = Proxy::start(server.addr());
    proxy.freeze();
    let manager = metapool_core::ResourceManager::new();
    let earlier = metapool_lock::Lock::builder("earlier").scope(metapool_lock::Scope::Process);
    let earlier = manager.register(earlier.build().unwrap()).unwrap();
    let silent = client(&server.url_via(proxy.addr()))
        .connect_timeout(LONG)
        .start_timeout(ms(500));
    manager.register(silent.build().unwrap()).unwrap();
    let dependant = manager.register(lock(LONG).build().unwrap()).unwrap();

    let began = Instant::now();
    let error = manager.start().await.unwrap_err().to_string();
    assert!(began.elapsed() < ms(5000));
    assert!(
        error.contains(&format!("Redis at {}", proxy.addr())),
        "{error}"
    );
    assert!(matches!(
        earlier.try_acquire("a").await,
        Err(metapool_core::LockError::Closed { .. })
    ));
    assert!(dependant.try_acquire("a").await.is_err());
    assert_eq!(proxy.accepted(), 1);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn the_command_timeout_is_tunable_and_covers_reconnecting() {
    let server = Redis::start();
    let mut node = Node::start(
        client(&server.url())
            .command_timeout(LONG)
            .tunable(["command-timeout"]),
    )
    .await;
    server.stop();
    node.becomes("redis", Status::Down).await;

    let mut patient = node.redis.clone();
    let patient = tokio::spawn(async move { patient.incr("a", 1).await });
    eventually("the patient call is waiting", async || {
        node.metric("redis", "resource.in.use").await == 1.0
    })
    .await;
    node.manager
        .tune("redis", Tune::set("command-timeout", ms(100)))
        .await
        .unwrap();
    let began = Instant::now();
    let error = node.redis.incr("a", 1).await.unwrap_err();
    assert!(
        error.is_timeout() && error.to_string().contains("refused"),
        "{error}"
    );
    assert!((ms(100)..ms(5000)).contains(&began.elapsed()));

    server.restart();
    assert_eq!(patient.await.unwrap().unwrap(), 1);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn commands_in_flight_are_bounded_and_drained() {
    let server = Redis::start();
    let proxy = Proxy::start(server.addr());
    let mut node = Node::start(
        client(&server.url_via(proxy.addr()))
            .max_in_flight(2)
            .max_waiters(1),
    )
    .await;
    proxy.freeze();
    let calls = [(); 3].map(|()| {
        let mut redis = node.redis.clone();
        tokio::spawn(async move { redis.incr("a", 1).await })
    });
    eventually("one call waits", async || {
        node.metric("redis", "resource.waiting").await == 1.0
    })
    .await;
    assert_eq!(
        node.redis.incr("a", 1).await.unwrap_err().kind(),
        ErrorKind::Client
    );

    let thaw = async {
        eventually("the waiter is refused", async || {
            calls.iter().any(|call| call.is_finished())
        })
        .await;
        proxy.thaw();
    };
    let (report, ()) = tokio::join!(node.manager.shutdown(), thaw);
    assert!(report.is_clean(), "{report}");
    let outcomes = futures_util::future::join_all(calls).await;
    assert_eq!(outcomes.into_iter().flatten().flatten().count(), 2);
    assert_eq!(server.command(&["get", "a"]), "2");
    eventually("the socket is closed", async || proxy.open() == 0).await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_frozen_command_is_abandoned_at_the_deadline() {
    let server = Redis::start();
    let proxy = Proxy::start(server.addr());
    let node = Node::start(
        client(&server.url_via(proxy.addr()))
            .command_timeout(HOUR)
            .stop_timeout(ms(100)),
    )
    .await;
    proxy.freeze();
    let mut redis = node.redis.clone();
    let call = tokio::spawn(async move { redis.get("a").await });
    eventually("it is in flight", async || {
        node.metric("redis", "resource.in.use").await == 1.0
    })
    .await;

    assert!(!node.manager.shutdown().await.is_clean());
    assert!(
        tokio::time::timeout(LONG, call)
            .await
            .unwrap()
            .unwrap()
            .is_err()
    );
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn tls_verifies_the_server() {
    let server = Redis::builder().tls().start();
    let mut node = Node::start(client(&server.url()).tls_ca_file(server.ca_file())).await;
    assert_eq!(node.redis.incr("a", 1).await.unwrap(), 1);

    let error = Node::new(client(&server.url()))
        .manager
        .start()
        .await
        .unwrap_err()
        .to_string();
    assert!(error.contains("certificate"), "{error}");
}

#[cfg(unix)]
#[tokio::test]
#[ignore = "needs Redis"]
async fn connects_through_a_unix_socket() {
    let server = Redis::start();
    let socket = server.dir().join("socket");
    let mut node = Node::start(client(&format!("unix://{}", socket.display()))).await;
    assert_eq!(node.redis.incr("a", 1).await.unwrap(), 1);
}
