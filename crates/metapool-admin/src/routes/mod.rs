//! The routes. They only translate: every rule about a change lives in the manager.

mod body;
mod change;
mod open;
mod read;
mod stream;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{FromRequestParts, Path};
use axum::http::header::{CACHE_CONTROL, X_CONTENT_TYPE_OPTIONS};
use axum::http::{StatusCode, request::Parts};
use axum::middleware::map_response;
use axum::response::Response;
use axum::routing::{get, post};
use metapool_core::{ResourceManager, WeakManager};
use serde::Deserialize;

use crate::access::Rules;
use crate::problem::Problem;
use crate::{Access, console};

/// How long a client has to send a request's head, and again its body.
pub(crate) const CLIENT_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Clone)]
struct Endpoint {
    /// Weak, because the manager owns the endpoint.
    manager: WeakManager,
    rules: Arc<Rules>,
}

pub(crate) fn router(manager: WeakManager, rules: Rules) -> Router {
    Router::new()
        .route("/", get(console::page))
        .route("/health", get(open::health))
        .route("/health/live", get(open::live))
        .route("/health/ready", get(open::ready))
        .route("/metrics", get(open::metrics))
        .route("/resources", get(read::resources))
        .route("/resources/{metapool_resource}", get(read::resource))
        .route("/resources/{metapool_resource}/holders", get(read::holders))
        .route("/resources/{metapool_resource}/tune", post(change::tune))
        .route("/resources/{metapool_resource}/reset", post(change::reset))
        .route(
            "/resources/{metapool_resource}/refresh",
            post(change::refresh),
        )
        .route("/audit", get(read::audit))
        .route("/diagnosis", get(read::diagnosis))
        .method_not_allowed_fallback(async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "see the `Allow` header")
        })
        .route_layer(map_response(async |response: Response| {
            (
                [
                    (CACHE_CONTROL, "no-store"),
                    (X_CONTENT_TYPE_OPTIONS, "nosniff"),
                ],
                response,
            )
        }))
        .with_state(Endpoint {
            manager,
            rules: Arc::new(rules),
        })
}

pub(crate) async fn unknown() -> Problem {
    Problem::new(
        StatusCode::NOT_FOUND,
        "no such route; the console is at `/`, and the resources at `/resources`",
    )
}

impl Endpoint {
    fn manager(&self) -> Result<ResourceManager, Problem> {
        self.manager.upgrade().ok_or_else(|| {
            Problem::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "the manager has been dropped",
            )
        })
    }
}

/// The manager, for a caller that may read.
struct Reader(ResourceManager);

impl FromRequestParts<Endpoint> for Reader {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, endpoint: &Endpoint) -> Result<Self, Problem> {
        endpoint.rules.identify(&parts.headers).may(Access::Read)?;
        endpoint.manager().map(Self)
    }
}

/// The resource in the path. The parameter's name cannot clash with one in a mount prefix.
#[derive(Deserialize)]
struct Named {
    #[serde(rename = "metapool_resource")]
    name: String,
}

impl FromRequestParts<Endpoint> for Named {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, endpoint: &Endpoint) -> Result<Self, Problem> {
        let Path(named) = Path::<Self>::from_request_parts(parts, endpoint)
            .await
            .map_err(Problem::malformed)?;
        Ok(named)
    }
}
