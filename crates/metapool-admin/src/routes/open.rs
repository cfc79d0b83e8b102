//! What anyone may see: the probes, the health without its reasons, and the metrics.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header::CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use metapool_core::Status;
use serde::Serialize;
use serde_json::json;

use super::Endpoint;
use super::stream::chunked;
use crate::Access;
use crate::problem::Problem;
use crate::prometheus::{self, Scrape};

#[derive(Serialize)]
struct Whole<'a> {
    status: Status,
    ready: bool,
    resources: BTreeMap<&'a str, Part<'a>>,
}

#[derive(Serialize)]
struct Part<'a> {
    status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'a str>,
}

pub(super) async fn live() -> impl IntoResponse {
    Json(json!({ "live": true }))
}

pub(super) async fn ready(State(endpoint): State<Endpoint>) -> Result<Response, Problem> {
    let manager = endpoint.manager()?;
    let ready = manager.health().ready;
    Ok((
        available(ready),
        Json(json!({ "ready": ready, "state": manager.state() })),
    )
        .into_response())
}

pub(super) async fn health(
    State(endpoint): State<Endpoint>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let with_reasons = endpoint.rules.identify(&headers).may(Access::Read).is_ok();
    let report = endpoint.manager()?.health();
    let parts = report.resources.iter().map(|(name, health)| {
        (
            &**name,
            Part {
                status: health.status,
                reason: with_reasons.then_some(&health.reason),
            },
        )
    });
    let whole = Whole {
        status: report.status,
        ready: report.ready,
        resources: parts.collect(),
    };
    Ok((available(report.status != Status::Down), Json(whole)).into_response())
}

pub(super) async fn metrics(State(endpoint): State<Endpoint>) -> Result<Response, Problem> {
    let scrape = Scrape::new(endpoint.manager()?.metrics().await);
    let text = chunked(scrape.series(), move |series, out| {
        scrape.write(&series, out).expect("a String takes any text");
    });
    Ok(([(CONTENT_TYPE, prometheus::CONTENT_TYPE)], text).into_response())
}

fn available(available: bool) -> StatusCode {
    if available {
        StatusCode::OK
    } else {
        StatusCode::SERVICE_UNAVAILABLE
    }
}
