//! What a reader may see.

use std::collections::HashMap;
use std::sync::Arc;

use axum::Json;
use metapool_core::metrics::Figure;
use metapool_core::{AuditEntry, Finding, Holder, Metrics, ResourceView, Setting, Value, Values};
use serde_json::json;

use super::{Named, Reader};
use crate::problem::Problem;

pub(super) async fn resources(Reader(manager): Reader) -> Json<Vec<Value>> {
    let figures: HashMap<_, _> = manager
        .metrics()
        .await
        .into_iter()
        .map(|it| (it.name, it.metrics))
        .collect();
    // One that was added a moment ago has no figures yet.
    let none = Metrics::default();
    Json(
        manager
            .resources()
            .iter()
            .map(|view| describe(view, figures.get(view.name()).unwrap_or(&none)))
            .collect(),
    )
}

pub(super) async fn resource(
    Reader(manager): Reader,
    Named { name }: Named,
) -> Result<Json<Value>, Problem> {
    let metrics = manager.metrics_of(&name).await?;
    Ok(Json(describe(&manager.resource(&name)?, &metrics)))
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

fn describe(view: &ResourceView, metrics: &Metrics) -> Value {
    // The version first: if a tune comes in between, an edit of these values is refused as stale
    // rather than let through on the strength of values that its author never saw.
    let version = view.version();
    let mut resource = json!({
        "name": view.name(),
        "type": view.resource_type(),
        "state": view.state(),
        "health": view.health(),
        "version": version,
        "capacity": view.capacity_key(),
        "refreshable": view.can_refresh(),
    });
    resource["stats"] = stats(metrics).into();
    resource["settings"] = view.settings().into_iter().map(setting).collect();
    resource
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

fn setting(setting: Setting) -> (String, Value) {
    let Setting {
        key,
        doc,
        value,
        declared,
        origin,
        tunable,
        expires_in,
        ..
    } = setting;
    let mut shown = json!({ "value": value, "declared": declared, "origin": origin, "tunable": tunable.is_some(), "doc": doc });
    let (min, max) = tunable
        .map(|bounds| (bounds.min, bounds.max))
        .unwrap_or_default();
    let expiry = expires_in.map(|left| left.as_secs_f64().into());
    for (name, value) in [("min", min), ("max", max), ("expires_in_seconds", expiry)] {
        if let Some(value) = value {
            shown[name] = value;
        }
    }
    (key, shown)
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
