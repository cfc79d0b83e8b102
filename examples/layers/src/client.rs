//! An outgoing client: 64 calls at once and 5 to a host, paced to 50 a second for each host.

use std::time::Duration;

use axum::{
    body::{Body, Bytes},
    http::Request,
};
use http_body_util::BodyExt;
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use metapool_concurrency::ConcurrencyLimit;
use metapool_core::{BoxError, ResourceManager};
use metapool_governor::GovernorLimiter;
use metapool_tower::{ConcurrencyLimitLayer, RateLimitLayer, key};
use tower::{ServiceBuilder, ServiceExt};

/// An HTTP client behind its limits.
#[derive(Clone, Debug)]
pub struct Fetcher {
    client: Client<HttpConnector, Body>,
    pace: GovernorLimiter,
    dispatch: ConcurrencyLimit,
}

impl Fetcher {
    /// Registers the client's limiters.
    pub fn register(manager: &ResourceManager) -> Result<Self, BoxError> {
        let pace = GovernorLimiter::builder("pace")
            .limit_for_period(50)
            .refill_period(Duration::from_secs(1));
        let dispatch = ConcurrencyLimit::builder("dispatch")
            .max_concurrent(64)
            .max_per_key(5);
        Ok(Self {
            client: Client::builder(TokioExecutor::new()).build_http(),
            pace: manager.register(pace.build()?)?,
            dispatch: manager.register(dispatch.build()?)?,
        })
    }

    /// Fetches `url` when its host's turn comes. Cancelling gives the turn up.
    pub async fn get(self, url: String) -> Result<Bytes, BoxError> {
        // They chain like interceptors, the first outermost. A refusal is a `LimitError::Refused`.
        let service = ServiceBuilder::new()
            .layer(
                ConcurrencyLimitLayer::new(self.dispatch)
                    .per(key::Host)
                    .typed_errors(),
            )
            .layer(
                RateLimitLayer::new(self.pace)
                    .per(key::Host)
                    .max_wait(Duration::from_secs(5))
                    .typed_errors(),
            )
            .service(self.client);
        let response = service
            .oneshot(Request::get(url).body(Body::empty())?)
            .await?;
        // The host's place is held until the body has been read.
        Ok(response.collect().await?.to_bytes())
    }
}
