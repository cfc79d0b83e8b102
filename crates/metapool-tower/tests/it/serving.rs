use axum::{extract::Request, http::StatusCode, routing::get};
use hyper_util::rt::TokioIo;
use metapool_core::{ResourceManager, Tune, describe};
use metapool_testkit::eventually;
use tokio::{io::AsyncWriteExt, time::sleep};

use crate::{SECOND, client::*, ms};

#[tokio::test]
async fn handlers_see_the_peer_address() {
    let (_manager, address) = serve(server(routes())).await;
    let mut client = Client::getting(address, "/peer").await;
    client
        .expect(&format!("<{}>", client.0.local_addr().unwrap()))
        .await;
}

#[tokio::test]
async fn an_address_in_use_fails_the_start_with_its_cause() {
    let (_first, address) = serve(server(routes())).await;
    let manager = ResourceManager::new();
    manager
        .register(server(routes()).listen(address).build().unwrap())
        .unwrap();
    let error = describe(&manager.start().await.unwrap_err());
    assert!(
        error.contains(&format!("cannot listen on {address}")) && error.contains("os error"),
        "{error}"
    );
}

#[test]
fn an_address_without_a_port_is_refused_at_build() {
    for address in ["", "localhost", ":80", "localhost:99999"] {
        let error = server(routes())
            .listen(address)
            .build()
            .unwrap_err()
            .to_string();
        assert!(error.contains("listen"), "{error}");
    }
}

#[tokio::test]
async fn a_head_that_never_ends_is_cut_off() {
    let (manager, address) = serve(server(routes()).header_read_timeout(SECOND * 2)).await;
    let mut clients = Vec::new();
    for text in [
        "",
        HALF_A_HEAD,
        &HTTP2_PREFACE[..9],
        HTTP2_PREFACE,
        &(request("/") + HALF_A_HEAD)[..],
    ] {
        clients.push(Client::sending(address, text).await);
    }
    // The last one's second head came with its first request, so one more byte starts its time.
    clients[4].expect("hello").await;
    metric_becomes(&manager, "http.requests.active", 0.0).await;
    clients[4].send("s").await;
    for client in clients {
        client.rest().await;
    }
}

#[tokio::test]
async fn an_idle_connection_outlives_the_header_timeout_but_not_its_own() {
    let builder = server(routes())
        .header_read_timeout(SECOND)
        .idle_timeout(SECOND * 600);
    let (manager, address) = serve(builder.tunable(["idle-timeout"])).await;
    let mut client = Client::getting(address, "/").await;
    client.expect("hello").await;
    sleep(ms(1300)).await;
    client.send(&request("/")).await;
    client.expect("hello").await;
    manager
        .tune("http", Tune::set("idle-timeout", "10ms"))
        .await
        .unwrap();
    assert_eq!(client.rest().await, "");
}

#[tokio::test]
async fn a_client_that_stops_sending_or_reading_is_cut_off() {
    let (manager, address) = serve(server(routes()).stall_timeout(ms(200))).await;
    assert!(
        Client::sending(address, HALF_A_BODY)
            .await
            .rest()
            .await
            .starts_with("HTTP/1.1 400")
    );
    let _deaf = Client::getting(address, "/large").await;
    metric_becomes(&manager, "http.connections.total", 2.0).await;
    metric_becomes(&manager, "http.connections.open", 0.0).await;
}

#[tokio::test]
async fn clients_beyond_the_limit_wait_until_it_is_raised() {
    let (manager, address) = serve(
        server(routes())
            .max_connections(1)
            .tunable(["max-connections"]),
    )
    .await;
    let mut busy = Client::getting(address, "/endless").await;
    busy.expect("first").await;
    let mut waiting = Client::getting(address, "/").await;
    let named = async || {
        manager
            .health()
            .get("http")
            .unwrap()
            .reason
            .contains("max-connections")
    };
    eventually("the health to name the limit", named).await;
    metric_becomes(&manager, "http.connections.total", 1.0).await;
    manager
        .tune("http", Tune::set("max-connections", 2))
        .await
        .unwrap();
    waiting.expect("hello").await;
}

#[tokio::test]
async fn an_idle_connection_makes_way_for_a_newcomer() {
    let (_manager, address) = serve(server(routes()).max_connections(1)).await;
    let mut idle = Client::getting(address, "/").await;
    idle.expect("hello").await;
    Client::getting(address, "/").await.expect("hello").await;
    assert_eq!(idle.rest().await, "");
}

#[tokio::test]
async fn a_handler_that_panics_takes_only_its_own_connection() {
    let router = routes().route("/panic", get(async || -> () { panic!("on purpose") }));
    let (manager, address) = serve(server(router)).await;
    assert_eq!(Client::getting(address, "/panic").await.rest().await, "");
    Client::getting(address, "/").await.expect("hello").await;
    assert!(manager.shutdown().await.is_clean());
}

#[tokio::test]
async fn a_connection_can_be_upgraded() {
    let upgrade = async |request: Request| {
        tokio::spawn(async {
            let mut socket = TokioIo::new(hyper::upgrade::on(request).await.unwrap());
            socket.write_all(b"upgraded").await.unwrap();
        });
        (
            StatusCode::SWITCHING_PROTOCOLS,
            [("connection", "upgrade"), ("upgrade", "test")],
        )
    };
    let (_manager, address) = serve(server(routes().route("/up", get(upgrade)))).await;
    let head = "GET /up HTTP/1.1\r\nhost: test\r\nconnection: upgrade\r\nupgrade: test\r\n\r\n";
    Client::sending(address, head)
        .await
        .expect("upgraded")
        .await;
}

#[test]
fn it_passes_the_conformance_suite() {
    metapool_testkit::conformance::resource(|| server(routes()).build()).run();
}
