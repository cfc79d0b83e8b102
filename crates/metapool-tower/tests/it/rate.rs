use std::{convert::Infallible, time::Duration};

use async_trait::async_trait;
use axum::{Router, body::Body, response::Response, routing::get};
use http::Request;
use metapool_core::{Quota, RateLimitError, RateLimiter, ResourceManager};
use metapool_governor::GovernorLimiter;
use metapool_tower::{LimitError, RateLimitLayer, key};
use tokio::time::{Instant, timeout};
use tower::{Layer, Service, ServiceExt, service_fn};

use crate::{SECOND, ms, started};

/// One permit every `period`.
async fn limiter(period: Duration) -> (ResourceManager, GovernorLimiter) {
    started(
        GovernorLimiter::builder("api")
            .limit_for_period(1)
            .refill_period(period)
            .build()
            .unwrap(),
    )
    .await
}

fn app() -> Router {
    Router::new()
        .route("/orders/{id}", get(async || "order"))
        .route("/other", get(async || "other"))
}

async fn call(app: &Router, path: &str) -> Response {
    app.clone()
        .oneshot(Request::get(path).body(Body::empty()).unwrap())
        .await
        .unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_refusal_is_429_with_the_wait_rounded_up() {
    for (period, seconds, policy) in [(ms(200), "1", "q=5;w=1"), (ms(60_000), "60", "q=1;w=60")] {
        let (_manager, limiter) = limiter(period).await;
        let app = app().layer(RateLimitLayer::new(limiter));
        assert_eq!(call(&app, "/other").await.status(), 200);
        let refused = call(&app, "/orders/1").await;
        assert_eq!(refused.status(), 429);
        let header = |name| refused.headers()[name].to_str().unwrap();
        assert_eq!(
            [header("retry-after"), header("ratelimit-reset")],
            [seconds; 2]
        );
        assert_eq!(
            [header("ratelimit-limit"), header("ratelimit-remaining")],
            ["1", "0"]
        );
        assert_eq!(header("ratelimit"), format!("\"default\";r=0;t={seconds}"));
        assert_eq!(header("ratelimit-policy"), format!("\"default\";{policy}"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_route_is_one_key_whatever_its_parameters() {
    let (_manager, limiter) = limiter(SECOND).await;
    let app = app().layer(RateLimitLayer::new(limiter).per(key::Route));
    for (path, status) in [
        ("/orders/1", 200),
        ("/orders/2", 429),
        ("/other", 200),
        ("/a", 404),
        ("/b", 429),
    ] {
        assert_eq!(call(&app, path).await.status(), status, "{path}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_closed_limiter_is_503() {
    let (manager, _) = limiter(SECOND).await;
    let app = app().layer(RateLimitLayer::new(manager.rate_limiter("api").unwrap()));
    manager.shutdown().await;
    assert_eq!(call(&app, "/other").await.status(), 503);
}

#[tokio::test(start_paused = true)]
async fn any_service_gets_typed_errors() {
    let (_manager, limiter) = limiter(SECOND).await;
    let halve = service_fn(async |n: u32| {
        if n.is_multiple_of(2) {
            Ok(n / 2)
        } else {
            Err("odd")
        }
    });
    let service = RateLimitLayer::new(limiter)
        .per(key::from_fn(|n: &u32| *n))
        .typed_errors()
        .layer(halve);
    assert_eq!(service.clone().oneshot(8).await.unwrap(), 4);
    assert!(matches!(
        service.clone().oneshot(7).await,
        Err(LimitError::Inner("odd"))
    ));
    assert!(
        matches!(service.oneshot(8).await, Err(LimitError::Refused(no)) if no.retry_after() == Some(SECOND))
    );
}

#[tokio::test(start_paused = true)]
async fn calls_that_may_wait_are_paced() {
    let (_manager, limiter) = limiter(ms(100)).await;
    let since = Instant::now();
    let service = service_fn(move |()| std::future::ready(Ok::<_, Infallible>(since.elapsed())));
    let service = RateLimitLayer::new(limiter)
        .max_wait(ms(250))
        .typed_errors()
        .layer(service);
    let calls = futures_util::future::join_all([(); 4].map(|()| service.clone().oneshot(()))).await;
    let sent: Vec<_> = calls.into_iter().map(Result::ok).collect();
    assert_eq!(sent, [Some(ms(0)), Some(ms(100)), Some(ms(200)), None]);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_waits_does_not_deadlock_on_the_inner_services_readiness() {
    let (_manager, limiter) = limiter(ms(100)).await;
    let echo = service_fn(async |n: u32| Ok::<_, Infallible>(n));
    // It reserves its only place in `poll_ready`, as `Buffer` and a tonic channel do.
    let inner = tower::limit::ConcurrencyLimit::new(echo, 1);
    let layer = RateLimitLayer::new(limiter).max_wait(SECOND).typed_errors();
    let mut service = layer.layer(inner);
    for n in 0..3 {
        let call = service.ready().await.unwrap().call(n);
        assert_eq!(timeout(SECOND * 9, call).await.unwrap().unwrap(), n);
    }
}

/// Answers only after a round trip, as a shared limiter does.
#[derive(Debug)]
struct Remote(GovernorLimiter);

#[async_trait]
impl RateLimiter for Remote {
    fn quota(&self) -> Quota {
        self.0.quota()
    }

    async fn try_acquire(&self, key: Option<&str>, permits: u32) -> Result<(), RateLimitError> {
        self.acquire(key, permits, Duration::ZERO).await
    }

    async fn acquire(
        &self,
        key: Option<&str>,
        permits: u32,
        wait: Duration,
    ) -> Result<(), RateLimitError> {
        tokio::time::sleep(ms(1)).await;
        self.0.acquire(key, permits, wait).await
    }

    async fn remaining(&self, key: Option<&str>) -> Result<u32, RateLimitError> {
        self.0.remaining(key).await
    }
}

#[tokio::test(start_paused = true)]
async fn a_limiter_that_needs_a_round_trip_works_the_same() {
    let (_manager, limiter) = limiter(SECOND).await;
    let app = app().layer(RateLimitLayer::new(Remote(limiter)).per(key::Route));
    for (path, status) in [("/orders/1", 200), ("/orders/2", 429), ("/other", 200)] {
        assert_eq!(call(&app, path).await.status(), status, "{path}");
    }
}
