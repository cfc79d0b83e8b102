//! Routes that cause trouble on purpose, to watch the control plane at work.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use metapool::prelude::*;
use metapool::{ResourceView, Slot};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use crate::failure::Failure;
use crate::store::Store;

/// How long a slot is waited for before the resource counts as exhausted.
const PATIENCE: Duration = Duration::from_millis(300);
const PAUSE: Duration = Duration::from_millis(20);
const MOST_SLOTS: u64 = 100_000;

struct Demo {
    manager: ResourceManager,
    store: Store,
    /// The task that keeps each resource exhausted. It holds on through a shutdown, as a leak would.
    drills: Mutex<HashMap<String, JoinHandle<()>>>,
}

pub(crate) fn routes(manager: &ResourceManager, store: &Store) -> Router {
    Router::new()
        .route("/demo/query", get(query))
        .route("/demo/tasks", get(tasks))
        .route("/demo/saturate/{name}", post(saturate))
        .route("/demo/release/{name}", post(release))
        .with_state(Arc::new(Demo {
            manager: manager.clone(),
            store: store.clone(),
            drills: Mutex::default(),
        }))
}

#[derive(Deserialize)]
struct Hold {
    hold: Option<String>,
}

async fn query(
    State(demo): State<Arc<Demo>>,
    Query(Hold { hold }): Query<Hold>,
) -> Result<Json<Value>, Failure> {
    let time = humantime::parse_duration(hold.as_deref().unwrap_or("0"))
        .map_err(|error| Failure::new(StatusCode::BAD_REQUEST, format!("hold: {error}")))?;
    demo.store.hold(time).await?;
    Ok(Json(
        json!({ "held": humantime::format_duration(time).to_string() }),
    ))
}

/// How many tokio tasks are alive, to see that none leak.
async fn tasks() -> Json<Value> {
    Json(json!({ "tasks": tokio::runtime::Handle::current().metrics().num_alive_tasks() }))
}

#[derive(Deserialize)]
struct Length {
    seconds: Option<u64>,
}

/// Holds all of a resource, with two more callers that keep asking for it.
async fn saturate(
    State(demo): State<Arc<Demo>>,
    Path(name): Path<String>,
    Query(Length { seconds }): Query<Length>,
) -> Result<Json<Value>, Failure> {
    let resource = demo.let_go(&name).await?;
    if !resource.can_occupy() {
        return Err(Failure::new(
            StatusCode::CONFLICT,
            "it has nothing to exhaust",
        ));
    }
    let slots = take_all(&resource).await;
    let seconds = seconds.unwrap_or(30);
    let answer = json!({ "held": slots.len(), "seconds": seconds });
    let drill = tokio::spawn(async move {
        let callers = async { tokio::join!(keep_asking(&resource), keep_asking(&resource)) };
        // The callers never end, so this is always the timeout.
        let _ = timeout(Duration::from_secs(seconds), callers).await;
        drop(slots);
    });
    if let Some(rival) = demo.drills.lock().await.insert(name, drill) {
        rival.abort();
    }
    Ok(Json(answer))
}

async fn release(
    State(demo): State<Arc<Demo>>,
    Path(name): Path<String>,
) -> Result<Json<Value>, Failure> {
    demo.let_go(&name).await?;
    Ok(Json(json!({ "held": 0 })))
}

impl Demo {
    async fn let_go(&self, name: &str) -> Result<ResourceView, Failure> {
        let resource = self
            .manager
            .resource(name)
            .map_err(|error| Failure::new(StatusCode::NOT_FOUND, error))?;
        if let Some(drill) = self.drills.lock().await.remove(name) {
            drill.abort();
            // The error is that of the abort; once it comes, the slots are back.
            let _ = drill.await;
        }
        Ok(resource)
    }
}

async fn take_all(resource: &ResourceView) -> Vec<Slot> {
    let limit = resource.usage().map(|usage| usage.limit);
    let mut slots = Vec::new();
    for _ in 0..limit.unwrap_or(MOST_SLOTS).min(MOST_SLOTS) {
        // Room under the limit is worth waiting for, as a connection may take a while to open.
        // With no limit to go by, as on a rate, any wait means that nothing is left.
        let patience = match resource.usage() {
            Some(usage) if usage.in_use < usage.limit => 10 * PATIENCE,
            Some(_) => PATIENCE,
            None => Duration::from_millis(2),
        };
        let Ok(Ok(slot)) = timeout(
            if slots.is_empty() {
                10 * PATIENCE
            } else {
                patience
            },
            resource.occupy(),
        )
        .await
        else {
            break;
        };
        slots.push(slot);
    }
    slots
}

async fn keep_asking(resource: &ResourceView) {
    loop {
        let served = resource.occupy().await.is_ok();
        // A rate refills by itself, so it has to be asked again at once.
        if served && resource.capacity_key().is_none() {
            tokio::task::yield_now().await
        } else {
            sleep(PAUSE).await
        }
    }
}
