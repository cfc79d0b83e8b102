//! metapool for tower and axum.
//!
//! - [`RateLimitLayer`] and [`ConcurrencyLimitLayer`] put a limiter in front of any
//!   `tower::Service`, in total or for each [key].
//! - `HttpServer` runs an axum router as a managed resource, which drains before everything that
//!   its handlers use.
//!
//! ```
//! use std::time::Duration;
//!
//! use axum::{Router, routing::get};
//! use metapool_core::ResourceManager;
//! use metapool_governor::GovernorLimiter;
//! use metapool_tower::{HttpServer, RateLimitLayer, key};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let manager = ResourceManager::new();
//! let limit = manager.register(
//!     GovernorLimiter::builder("api").limit_for_period(100).refill_period(Duration::from_secs(1)).build()?,
//! )?;
//! let app = Router::new()
//!     .route("/", get(async || "hello"))
//!     .layer(RateLimitLayer::new(limit).per(key::Peer::direct()));
//! let server = manager.register(HttpServer::builder("http", app).listen("127.0.0.1:0").build()?)?;
//!
//! manager.start().await?;
//! assert!(server.local_addr().is_some());
//! assert!(manager.shutdown().await.is_clean());
//! # Ok(())
//! # }
//! ```

#![forbid(unsafe_code)]

pub mod key;
pub mod layer;
#[cfg(feature = "server")]
mod server;

pub use layer::{ConcurrencyLimitLayer, LimitError, RateLimitLayer};
#[cfg(feature = "server")]
pub use server::{HttpServer, HttpServerBuilder};

/// The content type of a request, if it is a gRPC call.
fn grpc_content_type<B>(request: &http::Request<B>) -> Option<&http::HeaderValue> {
    let kind = request.headers().get(http::header::CONTENT_TYPE)?;
    kind.as_bytes()
        .starts_with(b"application/grpc")
        .then_some(kind)
}
