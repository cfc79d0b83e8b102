//! Each example, over real sockets.

#![allow(clippy::unwrap_used)]

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use axum::{Router, body::Body, routing::get};
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use layers::{client::Fetcher, grpc, web};
use metapool_concurrency::ConcurrencyLimit;
use metapool_core::ResourceManager;
use metapool_governor::GovernorLimiter;
use metapool_testkit::eventually;
use metapool_tower::{ConcurrencyLimitLayer, HttpServer, RateLimitLayer};
use tokio::{sync::Semaphore, task::JoinSet};
use tonic::{
    Code, Request,
    transport::{Channel, Server, server::TcpIncoming},
};
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

async fn gauge_becomes(manager: &ResourceManager, resource: &str, name: &str, value: f64) {
    let matches = async || manager.metrics_of(resource).await.unwrap().value(name) == Some(value);
    eventually(name, matches).await;
}

#[tokio::test]
async fn axum_answers_503_for_a_full_route_and_429_for_a_spent_client() {
    let manager = ResourceManager::new();
    let server = web::register(&manager).unwrap();
    manager.start().await.unwrap();
    let client = Client::builder(TokioExecutor::new()).build_http::<Body>();
    let get = |path| {
        client.get(
            format!("http://{}{path}", server.local_addr().unwrap())
                .parse()
                .unwrap(),
        )
    };

    let _report = tokio::spawn(get("/report"));
    gauge_becomes(&manager, "routes", "resource.in.use", 1.0).await;
    assert_eq!(get("/report").await.unwrap().status(), 503);
    for _ in 0..8 {
        assert_eq!(get("/hello").await.unwrap().status(), 200);
    }
    let refused = get("/hello").await.unwrap();
    assert_eq!(refused.status(), 429);
    assert!(refused.headers().contains_key("retry-after"));
}

async fn connect(address: std::net::SocketAddr) -> HealthClient<Channel> {
    HealthClient::new(
        Channel::from_shared(format!("http://{address}"))
            .unwrap()
            .connect()
            .await
            .unwrap(),
    )
}

fn from(tenant: &'static str) -> Request<HealthCheckRequest> {
    let mut request = Request::new(HealthCheckRequest::default());
    request
        .metadata_mut()
        .insert("tenant", tenant.parse().unwrap());
    request
}

#[tokio::test]
async fn tonic_callers_get_grpc_statuses_and_streams_hold_their_permits() {
    let manager = ResourceManager::new();
    let server = grpc::register(&manager).unwrap();
    manager.start().await.unwrap();
    let mut client = connect(server.local_addr().unwrap()).await;

    for _ in 0..3 {
        client.check(from("a")).await.unwrap();
    }
    assert_eq!(
        client.check(from("a")).await.unwrap_err().code(),
        Code::ResourceExhausted
    );

    let streams = (
        client.watch(from("b")).await.unwrap(),
        client.watch(from("b")).await.unwrap(),
    );
    assert_eq!(
        client.check(from("c")).await.unwrap_err().code(),
        Code::Unavailable
    );
    drop(streams);
    gauge_becomes(&manager, "calls", "resource.in.use", 0.0).await;
    client.check(from("c")).await.unwrap();
    assert!(manager.shutdown().await.is_clean());
}

#[tokio::test]
async fn the_layers_fit_tonics_own_server() {
    let manager = ResourceManager::new();
    let rate = GovernorLimiter::builder("rate")
        .limit_for_period(1)
        .refill_period(std::time::Duration::from_secs(600));
    let rate = manager.register(rate.build().unwrap()).unwrap();
    let calls = manager
        .register(ConcurrencyLimit::builder("calls").build().unwrap())
        .unwrap();
    manager.start().await.unwrap();

    let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = incoming.local_addr().unwrap();
    let mut server = Server::builder()
        .layer(RateLimitLayer::new(rate))
        .layer(ConcurrencyLimitLayer::new(calls));
    tokio::spawn(
        server
            .add_service(tonic_health::server::health_reporter().1)
            .serve_with_incoming(incoming),
    );
    let mut client = connect(address).await;
    client.check(from("a")).await.unwrap();
    assert_eq!(
        client.check(from("a")).await.unwrap_err().code(),
        Code::ResourceExhausted
    );
}

#[tokio::test]
async fn a_client_sends_five_calls_to_a_slow_host_and_still_reaches_another() {
    let manager = ResourceManager::new();
    let fetcher = Fetcher::register(&manager).unwrap();
    let (arrived, release) = (Arc::new(AtomicUsize::new(0)), Arc::new(Semaphore::new(0)));
    let (count, released) = (Arc::clone(&arrived), Arc::clone(&release));
    let slow = async move || {
        count.fetch_add(1, SeqCst);
        drop(released.acquire().await);
    };
    let app = Router::new()
        .route("/slow", get(slow))
        .route("/quick", get(async || "quick"));
    let server = manager
        .register(
            HttpServer::builder("host", app)
                .listen("127.0.0.1:0")
                .build()
                .unwrap(),
        )
        .unwrap();
    manager.start().await.unwrap();
    let port = server.local_addr().unwrap().port();

    let calls: JoinSet<_> = (0..12)
        .map(|_| fetcher.clone().get(format!("http://127.0.0.1:{port}/slow")))
        .collect();
    eventually("five calls to arrive", async || arrived.load(SeqCst) == 5).await;
    // The same server, under another name.
    assert_eq!(
        fetcher
            .get(format!("http://localhost:{port}/quick"))
            .await
            .unwrap(),
        "quick"
    );
    assert_eq!(arrived.load(SeqCst), 5);

    release.add_permits(1);
    assert!(calls.join_all().await.iter().all(Result::is_ok));
    assert_eq!(arrived.load(SeqCst), 12);
}
