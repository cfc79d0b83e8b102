//! What a layer adds to a call, beside what its peers add, and to a trivial route under `wrk`.

use std::convert::Infallible;
use std::future::ready;
use std::hint::black_box;
use std::net::SocketAddr;
use std::process::Command;
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Body;
use axum::extract::ConnectInfo;
use axum::http::{Request, Response};
use axum::routing::get;
use metapool_bench::{Bench, Role, Target, Unit, runtime};
use metapool_concurrency::ConcurrencyLimit;
use metapool_core::ResourceManager;
use metapool_governor::GovernorLimiter;
use metapool_tower::{ConcurrencyLimitLayer, HttpServer, RateLimitLayer, key};
use tokio::runtime::{Builder, Runtime};
use tower::{Layer, Service, ServiceExt, service_fn};
use tower_governor::GovernorLayer;
use tower_governor::governor::GovernorConfigBuilder;
use tower_resilience::bulkhead::BulkheadLayer;
use tower_resilience::ratelimiter::RateLimiterLayer;

const NEVER_REACHED: u32 = 1_000_000_000;
const ADDED: Unit = Unit::Lower("ns added to a call");

pub(crate) fn run(bench: &mut Bench) {
    let runtime = runtime();
    let (manager, rate, calls) = limiters();
    runtime.block_on(manager.start()).expect("start");
    let (rate, calls) = (RateLimitLayer::new(rate), ConcurrencyLimitLayer::new(calls));
    let peer = key::Peer::direct;
    let inner =
        service_fn(|_: Request<Body>| ready(Ok::<_, Infallible>(Response::new(Body::empty()))));

    if let Some(case) = bench.case("rate limit layer") {
        let resilience = RateLimiterLayer::builder()
            .limit_for_period(NEVER_REACHED as usize)
            .refresh_period(Duration::from_secs(1))
            .timeout_duration(Duration::ZERO);
        let resilience = resilience.build().expect("build").layer(inner);
        let mut governor = GovernorConfigBuilder::default();
        let governor = governor.per_nanosecond(1).burst_size(NEVER_REACHED);
        let governor = governor
            .key_extractor(tower_governor::key_extractor::GlobalKeyExtractor)
            .finish();
        let governor = GovernorLayer::new(governor.expect("build")).layer(inner);
        let timed = inner.map_request(|request| {
            black_box(Instant::now());
            request
        });
        case.unit(ADDED)
            .measured(
                Role::Ours,
                "metapool",
                added(&runtime, inner, rate.layer(inner)),
            )
            .measured(
                Role::Peer,
                "tower-resilience",
                added(&runtime, inner, resilience),
            )
            .measured(
                Role::Peer,
                "tower_governor",
                added(&runtime, inner, governor),
            )
            // The least that an exact limiter can add. tower_governor reads the processor's counter
            // instead, which steps back on some machines.
            .measured(
                Role::Reference,
                "reading the monotonic clock",
                added(&runtime, inner, timed),
            )
            .target(Target::AtMost(100.0))
            .target_against("tower-resilience", Target::Faster(2.0))
            .target_against("tower_governor", Target::Faster(2.0))
            .run();
    }

    if let Some(case) = bench.case("rate limit layer for each peer") {
        let governor = GovernorConfigBuilder::default()
            .per_nanosecond(1)
            .burst_size(NEVER_REACHED)
            .finish();
        let governor = GovernorLayer::new(governor.expect("build")).layer(inner);
        case.unit(ADDED)
            .measured(
                Role::Ours,
                "metapool",
                added(&runtime, inner, rate.clone().per(peer()).layer(inner)),
            )
            .measured(
                Role::Peer,
                "tower_governor",
                added(&runtime, inner, governor),
            )
            .target(Target::AtMost(100.0))
            .target(Target::Faster(2.0))
            .run();
    }

    if let Some(case) = bench.case("concurrency limit layer") {
        let bulkhead = BulkheadLayer::builder()
            .max_concurrent_calls(1000)
            .reject_when_full();
        let bulkhead = bulkhead.build().expect("build").layer(inner);
        let keyed = calls.clone().per(peer()).layer(inner);
        case.unit(ADDED)
            .measured(
                Role::Ours,
                "metapool",
                added(&runtime, inner, calls.layer(inner)),
            )
            .measured(
                Role::Ours,
                "metapool, for each peer",
                added(&runtime, inner, keyed),
            )
            .measured(
                Role::Peer,
                "tower-resilience",
                added(&runtime, inner, bulkhead),
            )
            .target(Target::AtMost(100.0))
            .target(Target::Faster(2.0))
            .run();
    }

    under_wrk(bench);
}

fn limiters() -> (ResourceManager, GovernorLimiter, ConcurrencyLimit) {
    let manager = ResourceManager::new();
    let rate = GovernorLimiter::builder("rate")
        .limit_for_period(NEVER_REACHED)
        .refill_period(Duration::from_secs(1));
    let rate = manager
        .register(rate.build().expect("build"))
        .expect("register");
    let calls = ConcurrencyLimit::builder("calls")
        .max_concurrent(1000)
        .max_per_key(1000);
    let calls = manager
        .register(calls.build().expect("build"))
        .expect("register");
    (manager, rate, calls)
}

/// Takes a sample of what a call costs through `layered`, less what it costs on `bare`.
fn added<A, B, X, Y>(runtime: &Runtime, mut bare: A, mut layered: B) -> impl FnMut() -> f64
where
    A: Service<Request<Body>, Response = Response<X>>,
    B: Service<Request<Body>, Response = Response<Y>>,
{
    // Short turns and their median, since a difference is at the mercy of any interruption.
    move || {
        let turn = |_| {
            runtime.block_on(async { call_cost(&mut layered).await - call_cost(&mut bare).await })
        };
        let mut differences: [f64; 51] = std::array::from_fn(turn);
        differences.sort_by(f64::total_cmp);
        differences[differences.len() / 2]
    }
}

async fn call_cost<B>(service: &mut impl Service<Request<Body>, Response = Response<B>>) -> f64 {
    const CALLS: u32 = 2_000;
    let started = Instant::now();
    for call in 0..CALLS {
        let mut request = Request::new(Body::empty());
        request
            .extensions_mut()
            .insert(ConnectInfo(SocketAddr::from((
                [192, 0, 2, call as u8],
                4000,
            ))));
        let Ok(service) = service.ready().await else {
            panic!("not ready")
        };
        let response = black_box(service.call(black_box(request)).await);
        assert!(response.is_ok_and(|response| response.status().is_success()));
    }
    started.elapsed().as_secs_f64() * 1e9 / f64::from(CALLS)
}

/// One core serves and one runs `wrk`.
fn under_wrk(bench: &mut Bench) {
    let Some(case) = bench.case("trivial axum route under wrk") else {
        return;
    };
    if let Err(error) = Command::new("wrk").arg("--version").output() {
        return eprintln!(
            "tower/trivial axum route under wrk: not run, since wrk did not start: {error}"
        );
    }
    let runtime = Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()
        .expect("a runtime");
    let (manager, rate, calls) = limiters();
    let app = || Router::new().route("/", get(async || "hello"));
    let serve = |name, app| {
        let server = HttpServer::builder(name, app).listen("127.0.0.1:0");
        manager
            .register(server.build().expect("build"))
            .expect("register")
    };
    let bare = serve("bare", app());
    let empty = serve(
        "empty-layer",
        app().layer(tower::layer::util::Identity::new()),
    );
    let rated = serve(
        "rated",
        app().layer(RateLimitLayer::new(rate).per(key::Peer::direct())),
    );
    let capped = serve("capped", app().layer(ConcurrencyLimitLayer::new(calls)));
    runtime.block_on(manager.start()).expect("start");
    case.unit(Unit::PerSecond)
        .repeats(9)
        .measured(Role::Ours, "rate limit for each peer", || wrk(&rated))
        .measured(Role::Ours, "concurrency limit", || wrk(&capped))
        .measured(Role::Reference, "a layer that does nothing", || wrk(&empty))
        .measured(Role::Reference, "no layer", || wrk(&bare))
        .target_against("no layer", Target::Faster(0.97))
        .run();
}

fn wrk(server: &HttpServer) -> f64 {
    let url = format!("http://{}/", server.local_addr().expect("started"));
    let output = Command::new("wrk")
        .args(["-t1", "-c64", "-d1s", &url])
        .output()
        .expect("run wrk");
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(
        !text.contains("Non-2xx") && !text.contains("Socket errors"),
        "{text}"
    );
    let rate = text
        .lines()
        .find_map(|line| line.strip_prefix("Requests/sec:"));
    rate.and_then(|rate| rate.trim().parse().ok())
        .expect("a rate in wrk's output")
}
