use std::{io, net::SocketAddr, sync::Arc};

use axum::{Router, body::Body, http::Request, routing::get};
use futures_util::stream;
use http_body_util::BodyExt;
use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use metapool_core::ResourceManager;
use metapool_governor::GovernorLimiter;
use metapool_testkit::eventually;
use tokio::{
    net::TcpStream,
    sync::Notify,
    time::{Instant, sleep},
};

use crate::{SECOND, client::*, ms};

/// Adds `/held`, which answers when it is told to.
fn held() -> (Router, Arc<Notify>) {
    let release = Arc::new(Notify::new());
    let released = Arc::clone(&release);
    let handler = async move || {
        released.notified().await;
        "released"
    };
    (routes().route("/held", get(handler)), release)
}

#[tokio::test]
async fn requests_in_flight_finish_before_what_they_use_is_stopped() {
    let manager = ResourceManager::new();
    let limiter = GovernorLimiter::builder("api")
        .limit_for_period(1)
        .refill_period(SECOND);
    let limiter = manager.register(limiter.build().unwrap()).unwrap();
    let (entered, stopping) = (Arc::new(Notify::new()), manager.clone());
    let enter = Arc::clone(&entered);
    let handler = async move || {
        enter.notify_one();
        while stopping.health().ready {
            sleep(ms(5)).await;
        }
        sleep(ms(400)).await;
        format!("{:?}", limiter.check())
    };
    let server = manager
        .register(
            server(Router::new().route("/", get(handler)))
                .build()
                .unwrap(),
        )
        .unwrap();
    manager.start().await.unwrap();

    let client = Client::getting(server.local_addr().unwrap(), "/").await;
    entered.notified().await;
    assert!(manager.shutdown().await.is_clean());
    let answer = client.rest().await;
    assert!(
        answer.contains("connection: close") && answer.ends_with("Ok(())"),
        "{answer}"
    );
}

#[tokio::test]
async fn half_sent_requests_do_not_hold_the_drain_open() {
    let (manager, address) = serve(server(routes()).header_read_timeout(SECOND * 600)).await;
    let mut clients = Vec::new();
    for text in [
        "",
        HALF_A_HEAD,
        HALF_A_BODY,
        HTTP2_PREFACE,
        &(request("/") + HALF_A_HEAD),
    ] {
        clients.push(Client::sending(address, text).await);
    }
    metric_becomes(&manager, "http.connections.open", 5.0).await;
    metric_becomes(&manager, "http.requests.active", 1.0).await;
    let since = Instant::now();
    assert!(manager.shutdown().await.is_clean());
    assert!(since.elapsed() < SECOND * 10);
    for client in clients {
        client.rest().await;
    }
}

#[tokio::test]
async fn an_endless_stream_is_reported_and_cut_off_at_the_deadline() {
    let (manager, address) = serve(server(routes()).stop_timeout(ms(300))).await;
    let mut client = Client::getting(address, "/endless?token=secret").await;
    client.expect("first").await;
    let report = manager.shutdown().await;
    let text = report.to_string();
    assert!(
        !report.is_clean() && text.contains("1 x request") && text.contains("GET /endless from"),
        "{text}"
    );
    assert!(!text.contains("secret"));
    client.rest().await;
}

#[tokio::test]
async fn a_slow_download_is_not_cut_short() {
    let (manager, address) = serve(server(routes())).await;
    let client = Client::getting(address, "/large").await;
    metric_becomes(&manager, "http.requests.active", 1.0).await;
    let slowly = async {
        sleep(ms(600)).await;
        client.rest().await
    };
    let (report, answer) = tokio::join!(manager.shutdown(), slowly);
    assert!(report.is_clean());
    assert_eq!(answer.split_once("\r\n\r\n").unwrap().1.len(), LARGE);
}

#[tokio::test]
async fn clients_that_had_connected_but_were_not_yet_accepted_are_served() {
    let (router, release) = held();
    let (manager, address) = serve(server(router).max_connections(1)).await;
    let first = Client::getting(address, "/held").await;
    metric_becomes(&manager, "http.requests.active", 1.0).await;
    let mut backlog = Vec::new();
    for _ in 0..5 {
        backlog.push(Client::getting(address, "/").await);
    }
    let clients = async {
        for client in backlog {
            assert!(client.rest().await.ends_with("hello"));
        }
        release.notify_one();
        assert!(first.rest().await.ends_with("released"));
    };
    assert!(tokio::join!(manager.shutdown(), clients).0.is_clean());
}

async fn http2(address: SocketAddr) -> http2::SendRequest<Body> {
    let socket = TokioIo::new(TcpStream::connect(address).await.unwrap());
    let (sender, connection) = http2::handshake(TokioExecutor::new(), socket)
        .await
        .unwrap();
    tokio::spawn(connection);
    sender
}

#[tokio::test]
async fn a_silent_http2_body_is_failed_but_a_grpc_stream_lasts_until_the_deadline() {
    let (manager, address) = serve(server(routes()).stop_timeout(SECOND * 4)).await;
    let mut sender = http2(address).await;
    let [plain, grpc] = ["text/plain", "application/grpc"].map(|kind| {
        let silence = Body::from_stream(stream::pending::<io::Result<String>>());
        let request = Request::post("http://test/echo").header("content-type", kind);
        sender.send_request(request.body(silence).unwrap())
    });
    metric_becomes(&manager, "http.requests.active", 2.0).await;
    let report = manager.shutdown().await;
    assert_eq!(report.get("http").unwrap().abandoned_count(), 1, "{report}");
    assert_eq!(plain.await.unwrap().status(), 400);
    assert!(
        !grpc
            .await
            .is_ok_and(|response| response.status().is_success())
    );
}

#[tokio::test]
async fn an_http2_request_in_flight_finishes() {
    let (router, release) = held();
    let (manager, address) = serve(server(router)).await;
    let mut sender = http2(address).await;
    let response = sender.send_request(
        Request::get("http://test/held")
            .body(Body::empty())
            .unwrap(),
    );
    metric_becomes(&manager, "http.requests.active", 1.0).await;
    let client = async {
        sleep(ms(500)).await;
        release.notify_one();
        response.await.unwrap().collect().await.unwrap().to_bytes()
    };
    let (report, body) = tokio::join!(manager.shutdown(), client);
    assert!(report.is_clean());
    assert_eq!(body, "released");
}

#[tokio::test]
async fn readiness_goes_first_and_requests_are_served_through_the_drain_delay() {
    let manager = ResourceManager::builder()
        .drain_delay(SECOND * 2)
        .shutdown_timeout(SECOND)
        .build()
        .unwrap();
    let server = manager.register(server(routes()).build().unwrap()).unwrap();
    manager.start().await.unwrap();
    let address = server.local_addr().unwrap();
    let mut endless = Client::getting(address, "/endless").await;
    endless.expect("first").await;

    let since = Instant::now();
    let clients = async {
        eventually("readiness to go", async || !manager.health().ready).await;
        for _ in 0..5 {
            sleep(ms(20)).await;
            let answer = Client::getting(address, "/").await.rest().await;
            assert!(
                answer.contains("connection: close") && answer.ends_with("hello"),
                "{answer}"
            );
        }
    };
    let (report, ()) = tokio::join!(manager.shutdown(), clients);
    assert!(report.to_string().contains("1 x request"), "{report}");
    assert!((SECOND * 2..SECOND * 10).contains(&since.elapsed()));
}
