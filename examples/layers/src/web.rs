//! axum: a rate for each client, and a concurrency limit for each route.

use std::time::Duration;

use axum::{Router, routing::get};
use metapool_concurrency::ConcurrencyLimit;
use metapool_core::{BoxError, ResourceManager};
use metapool_governor::GovernorLimiter;
use metapool_tower::{ConcurrencyLimitLayer, HttpServer, RateLimitLayer, key};

/// Registers the server and its limiters.
pub fn register(manager: &ResourceManager) -> Result<HttpServer, BoxError> {
    let rate = GovernorLimiter::builder("clients")
        .limit_for_period(10)
        .refill_period(Duration::from_secs(600));
    let rate = manager.register(rate.build()?)?;
    // With no waiters, a request that finds its route full is answered at once.
    let routes = ConcurrencyLimit::builder("routes")
        .max_concurrent(100)
        .max_per_key(1)
        .max_waiters(0);
    let routes = manager.register(routes.build()?)?;

    let app = Router::new()
        .route("/hello", get(async || "hello\n"))
        .route(
            "/report",
            get(async || tokio::time::sleep(Duration::from_secs(20)).await),
        )
        .layer(ConcurrencyLimitLayer::new(routes).per(key::Route))
        // The last layer runs first. Behind a load balancer, use `Peer::behind`.
        .layer(RateLimitLayer::new(rate).per(key::Peer::direct()));
    Ok(manager.register(
        HttpServer::builder("web", app)
            .listen("127.0.0.1:0")
            .build()?,
    )?)
}
