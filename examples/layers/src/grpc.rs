//! tonic: a rate for each tenant, and a cap on calls that counts a stream for as long as it is open.

use std::time::Duration;

use axum::http::HeaderName;
use metapool_concurrency::ConcurrencyLimit;
use metapool_core::{BoxError, ResourceManager};
use metapool_governor::GovernorLimiter;
use metapool_tower::{ConcurrencyLimitLayer, HttpServer, RateLimitLayer, key};
use tonic::service::Routes;

/// Registers a gRPC health service and its limiters.
pub fn register(manager: &ResourceManager) -> Result<HttpServer, BoxError> {
    let rate = GovernorLimiter::builder("tenants")
        .limit_for_period(3)
        .refill_period(Duration::from_secs(600));
    let rate = manager.register(rate.build()?)?;
    let calls = manager.register(
        ConcurrencyLimit::builder("calls")
            .max_concurrent(2)
            .max_waiters(0)
            .build()?,
    )?;

    // The layers fit `tonic::transport::Server::layer` too. Served this way, the calls are drained.
    let (_, health) = tonic_health::server::health_reporter();
    let app = Routes::new(health)
        .into_axum_router()
        .layer(ConcurrencyLimitLayer::new(calls))
        .layer(RateLimitLayer::new(rate).per(key::Header(HeaderName::from_static("tenant"))));
    Ok(manager.register(
        HttpServer::builder("grpc", app)
            .listen("127.0.0.1:0")
            .build()?,
    )?)
}
