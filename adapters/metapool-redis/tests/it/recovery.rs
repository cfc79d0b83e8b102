use metapool_core::Status;
use metapool_redis::redis::{AsyncTypedCommands, ErrorKind, ServerErrorKind};
use metapool_testkit::{PASSWORD, Port, Proxy, Redis, Sentinel, eventually};

use crate::support::*;

async fn write_succeeds(node: &mut Node) {
    eventually("a write succeeds", async || {
        node.redis.set("written", 1).await.is_ok()
    })
    .await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_frozen_link_is_replaced() {
    let server = Redis::start();
    let proxy = Proxy::start(server.addr());
    let mut node =
        Node::start(client(&server.url_via(proxy.addr())).command_timeout(ms(200))).await;
    proxy.freeze_existing();
    assert!(node.redis.get("a").await.is_err());
    write_succeeds(&mut node).await;
    assert!(node.metric("redis", "redis.disconnects.total").await >= 1.0);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_freeze_shows_in_the_health_without_traffic() {
    let server = Redis::start();
    let proxy = Proxy::start(server.addr());
    let node = Node::start(client(&server.url_via(proxy.addr())).command_timeout(ms(200))).await;
    proxy.freeze();
    node.becomes("redis", Status::Down).await;
    proxy.restore();
    node.becomes("redis", Status::Up).await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_command_whose_answer_was_lost_is_not_sent_again() {
    let server = Redis::start();
    let proxy = Proxy::start(server.addr());
    let mut node = Node::start(client(&server.url_via(proxy.addr()))).await;
    proxy.delay_replies(LONG);
    let cut = async {
        eventually("the command has run", async || {
            server.command(&["exists", "a"]) == "1"
        })
        .await;
        proxy.delay_replies(ms(0));
        proxy.cut();
    };
    let (outcome, ()) = tokio::join!(node.redis.incr("a", 1), cut);
    assert!(outcome.unwrap_err().is_io_error());
    assert_eq!(node.redis.incr("a", 1).await.unwrap(), 2);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn an_idle_connection_that_the_server_closes_fails_no_command() {
    let server = Redis::start();
    let mut node = Node::start(client(&server.url())).await;
    server.command(&["client", "kill", "type", "normal"]);
    eventually("it has reconnected", async || {
        node.metric("redis", "redis.connects.total").await == 2.0
    })
    .await;
    assert_eq!(node.redis.incr("a", 1).await.unwrap(), 1);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_read_only_reply_leads_to_the_new_primary() {
    let (old, new) = (Redis::start(), Redis::start());
    let proxy = Proxy::start(old.addr());
    let mut node = Node::start(client(&old.url_via(proxy.addr()))).await;
    old.replicate(&new);
    proxy.retarget(new.addr());

    let error = node.redis.set("a", 1).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Server(ServerErrorKind::ReadOnly));
    write_succeeds(&mut node).await;
    assert_eq!(new.command(&["get", "written"]), "1");
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_password_that_was_wrong_for_a_while_is_tried_again() {
    let server = Redis::builder().password().start();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("{PASSWORD}\n")).unwrap();
    let mut node =
        Node::start(client(&format!("redis://{}", server.addr())).password_file(file.path())).await;

    std::fs::write(&file, "stale").unwrap();
    server.command(&["client", "kill", "type", "normal"]);
    node.becomes("redis", Status::Down).await;
    std::fs::write(&file, PASSWORD).unwrap();
    write_succeeds(&mut node).await;
    node.becomes("redis", Status::Up).await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn follows_a_sentinel_switch_past_a_dead_and_a_stale_sentinel() {
    let (old, new) = (Redis::start(), Redis::start());
    new.replicate(&old);
    let sentinel = Sentinel::start(&old);
    // It watches a server of its own under the same name, and so never hears of the failover.
    let elsewhere = Redis::start();
    let stale = Sentinel::start(&elsewhere);
    let to_stale = Proxy::start(stale.addr());
    to_stale.refuse();
    let dead = Port::reserve();
    let urls = [
        format!("redis://{}", dead.addr()),
        format!("redis://{}", to_stale.addr()),
        sentinel.url(),
    ];
    let mut node =
        Node::start(client(&format!("redis://{}", Sentinel::SERVICE)).sentinels(urls)).await;
    write_succeeds(&mut node).await;
    assert_eq!(old.command(&["get", "written"]), "1");

    sentinel.failover();
    to_stale.restore();
    eventually("writes reach the new primary", async || {
        node.redis.set("after", 1).await.is_ok() && new.command(&["exists", "after"]) == "1"
    })
    .await;
    eventually("the stale sentinel is asked", async || {
        to_stale.round_trips() > 3
    })
    .await;
    node.redis.set("still", 1).await.unwrap();
    assert_eq!(new.command(&["get", "still"]), "1");
}
