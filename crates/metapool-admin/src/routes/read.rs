//! What a reader may see.

use std::collections::{BTreeMap, HashMap};
use std::iter::once;
use std::sync::Arc;

use axum::Json;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use metapool_core::metrics::Figure;
use metapool_core::{
    AuditEntry, Finding, Health, Holder, Metrics, Origin, ResourceView, Setting, State, Value,
    Values,
};
use serde::Serialize;
use serde_json::json;

use super::stream::chunked;
use super::{Named, Reader};
use crate::problem::Problem;

#[derive(Serialize)]
pub(super) struct Described {
    name: String,
    r#type: String,
    state: State,
    health: Health,
    version: u64,
    capacity: Option<&'static str>,
    refreshable: bool,
    stats: Values,
    settings: BTreeMap<String, Shown>,
}

#[derive(Serialize)]
struct Shown {
    value: Value,
    declared: Value,
    origin: Origin,
    tunable: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    min: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expires_in_seconds: Option<f64>,
    doc: String,
}

pub(super) async fn resources(Reader(manager): Reader) -> Response {
    let mut figures: HashMap<_, _> = manager
        .metrics()
        .await
        .into_iter()
        .map(|it| (it.name, it.metrics))
        .collect();
    let listed = manager.resources().into_iter().enumerate();
    let members = listed.map(move |(index, view)| {
        // One that was added a moment ago has no figures yet.
        let metrics = figures.remove(view.name()).unwrap_or_default();
        let member = serde_json::to_string(&Described::new(&view, &metrics));
        let separator = if index == 0 { "" } else { "," };
        [separator, &member.expect("its keys are strings")].concat()
    });
    let parts = once("[".to_owned())
        .chain(members)
        .chain(once("]".to_owned()));
    let list = chunked(parts, |part, out| out.push_str(&part));
    ([(CONTENT_TYPE, "application/json")], list).into_response()
}

pub(super) async fn resource(
    Reader(manager): Reader,
    Named { name }: Named,
) -> Result<Json<Described>, Problem> {
    let metrics = manager.metrics_of(&name).await?;
    Ok(Json(Described::new(&manager.resource(&name)?, &metrics)))
}

pub(super) async fn holders(
    Reader(manager): Reader,
    Named { name }: Named,
) -> Result<Json<Vec<Value>>, Problem> {
    Ok(Json(
        manager
            .resource(&name)?
            .holders()
            .iter()
            .map(holder)
            .collect(),
    ))
}

pub(super) async fn audit(Reader(manager): Reader) -> Json<Vec<Arc<AuditEntry>>> {
    Json(manager.audit())
}

pub(super) async fn diagnosis(Reader(manager): Reader) -> Json<Vec<Finding>> {
    Json(manager.diagnosis().await)
}

impl Described {
    fn new(view: &ResourceView, metrics: &Metrics) -> Self {
        Self {
            name: view.name().to_owned(),
            r#type: view.resource_type().to_owned(),
            state: view.state(),
            health: view.health(),
            // Before the settings: if a tune comes in between, an edit is then refused as stale,
            // rather than let through on the strength of values that its author never saw.
            version: view.version(),
            capacity: view.capacity_key(),
            refreshable: view.can_refresh(),
            stats: stats(metrics),
            settings: view.settings().into_iter().map(setting).collect(),
        }
    }
}

/// Each series under its dotted name, summed over its labels; a histogram as its count and sum.
fn stats(metrics: &Metrics) -> Values {
    let mut stats = Values::new();
    for sample in metrics.samples() {
        let total = number(metrics.value(sample.name).unwrap_or_default());
        if let Figure::Histogram(seen) = &sample.figure {
            let sum = stats
                .entry(format!("{}.sum", sample.name))
                .or_insert(Value::Null);
            *sum = number(sum.as_f64().unwrap_or_default() + seen.sum.as_secs_f64());
            stats.insert(format!("{}.count", sample.name), total);
        } else {
            stats.insert(sample.name.to_owned(), total);
        }
    }
    stats
}

/// A whole number is written as one, so that scripts can compare it as one.
fn number(value: f64) -> Value {
    let whole = value as i64;
    if whole as f64 == value {
        whole.into()
    } else {
        value.into()
    }
}

fn setting(setting: Setting) -> (String, Shown) {
    let Setting {
        key,
        doc,
        value,
        declared,
        origin,
        tunable: bounds,
        expires_in,
        ..
    } = setting;
    let tunable = bounds.is_some();
    let (min, max) = bounds.map(|it| (it.min, it.max)).unwrap_or_default();
    let expires_in_seconds = expires_in.map(|left| left.as_secs_f64());
    (
        key,
        Shown {
            value,
            declared,
            origin,
            tunable,
            min,
            max,
            expires_in_seconds,
            doc,
        },
    )
}

fn holder(holder: &Holder) -> Value {
    json!({
        "site": holder.site(),
        "location": holder.location.map(|at| format!("{}:{}", at.file(), at.line())),
        "span": holder.span,
        "detail": holder.detail,
        "age_seconds": holder.age.as_secs_f64(),
        "leaked": holder.leaked,
        "long_running": holder.long_running,
        "waiting_for_more": holder.waiting_for_more,
    })
}
