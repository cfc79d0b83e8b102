//! The rate layer on a limit that replicas share through Redis.

use std::time::Duration;

use axum::{Router, body::Body, response::Response, routing::get};
use http::{HeaderName, Request};
use metapool_core::ResourceManager;
use metapool_redis::{OnBackendError, RedisClient, RedisLimiter};
use metapool_testkit::Redis;
use metapool_tower::{RateLimitLayer, key};
use tower::ServiceExt;

use crate::SECOND;

/// Three calls an hour for each tenant.
async fn replica(redis: &Redis, on_error: OnBackendError) -> (ResourceManager, Router) {
    let manager = ResourceManager::new();
    let client = RedisClient::builder("redis")
        .url(redis.url())
        .command_timeout(SECOND * 10);
    let limiter = RedisLimiter::builder("api", metapool_governor::fallback)
        .redis("redis")
        .key_prefix("app")
        .limit_for_period(3)
        .refill_period(Duration::from_secs(3600))
        .on_backend_error(on_error);
    manager.register(client.build().unwrap()).unwrap();
    manager.register(limiter.build().unwrap()).unwrap();
    let layer = RateLimitLayer::new(manager.rate_limiter("api").unwrap())
        .per(key::Header(HeaderName::from_static("x-tenant")));
    manager.start().await.unwrap();
    let app = Router::new().route("/", get(async || "hello"));
    (manager, app.layer(layer))
}

async fn call(app: &Router, tenant: &str) -> Response {
    let request = Request::get("/").header("x-tenant", tenant);
    let request = request.body(Body::empty()).unwrap();
    app.clone().oneshot(request).await.unwrap()
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn replicas_share_each_keys_limit() {
    let redis = Redis::start();
    let (_first, a) = replica(&redis, OnBackendError::Deny).await;
    let (_second, b) = replica(&redis, OnBackendError::Deny).await;
    // The long one becomes a digest, on which the replicas must agree.
    for tenant in ["alice", &"x".repeat(1000)] {
        for app in [&a, &b, &a] {
            assert_eq!(call(app, tenant).await.status(), 200);
        }
        // A replica's second refusal comes from its memory.
        for app in [&b, &a, &b] {
            let refused = call(app, tenant).await;
            assert_eq!(refused.status(), 429);
            assert_eq!(refused.headers()["ratelimit-limit"], "3");
            let wait = refused.headers()["retry-after"].to_str().unwrap();
            assert!((1100..=1200).contains(&wait.parse().unwrap()), "{wait}");
        }
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn without_redis_a_request_is_503_or_limited_locally() {
    let redis = Redis::start();
    let (_first, denying) = replica(&redis, OnBackendError::Deny).await;
    let (_second, local) = replica(&redis, OnBackendError::Local).await;
    drop(redis);
    assert_eq!(call(&denying, "alice").await.status(), 503);
    for status in [200, 200, 200, 429] {
        assert_eq!(call(&local, "alice").await.status(), status);
    }
}
