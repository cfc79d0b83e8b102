//! What a layer adds to a call, beside what its peers add, and to a trivial route under `wrk`.

mod wrk;

use std::convert::Infallible;
use std::future::ready;
use std::hint::black_box;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::extract::ConnectInfo;
use axum::http::{Request, Response};
use metapool_bench::{Bench, Role, Target, Unit, runtime};
use metapool_concurrency::ConcurrencyLimit;
use metapool_core::ResourceManager;
use metapool_governor::GovernorLimiter;
use metapool_tower::{ConcurrencyLimitLayer, RateLimitLayer, key};
use tokio::runtime::Runtime;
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

    wrk::run(bench);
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
