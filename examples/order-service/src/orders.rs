//! Taking and showing orders.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use metapool::prelude::*;
use serde::Deserialize;
use serde_json::json;

use crate::declared;
use crate::failure::Failure;
use crate::receipts::Receipts;
use crate::store::Store;

struct Orders {
    store: Store,
    workers: AsyncExecutor,
    receipts: Receipts,
    buffers: Option<BufferPool>,
}

#[derive(Deserialize)]
pub(crate) struct NewOrder {
    pub(crate) sku: String,
    pub(crate) quantity: i32,
}

pub(crate) fn routes(manager: &ResourceManager, store: &Store) -> Result<Router, metapool::Error> {
    let orders = Orders {
        store: store.clone(),
        workers: manager.get("order-worker")?,
        receipts: Receipts::new(manager, store),
        buffers: declared(manager),
    };
    let routes = Router::new()
        .route(
            "/orders",
            post(place).layer(RateLimitLayer::new(manager.rate_limiter("order-api")?)),
        )
        .route("/orders/{id}", get(show))
        .with_state(Arc::new(orders));
    Ok(match declared::<ConcurrencyLimit>(manager) {
        Some(limit) => routes.layer(ConcurrencyLimitLayer::new(limit)),
        None => routes,
    })
}

async fn place(
    State(orders): State<Arc<Orders>>,
    Json(order): Json<NewOrder>,
) -> Result<Response, Failure> {
    if !(1..=64).contains(&order.sku.len())
        || order.sku.contains(char::is_control)
        || order.quantity < 1
    {
        let message = "an order needs a sku of 1 to 64 bytes and a quantity of at least 1";
        return Err(Failure::new(StatusCode::UNPROCESSABLE_ENTITY, message));
    }
    // The queue place comes first, so that a full queue is found out before anything is committed.
    let place = orders.workers.reserve().await?;
    // This handler is dropped if its client hangs up. The section is not.
    let section = orders.workers.clone().must_finish(async move {
        let id = orders.store.insert(&order.sku, order.quantity).await?;
        place.submit(async move { orders.receipts.issue(id, order).await });
        Ok::<_, sqlx::Error>(id)
    })?;
    let id = section.await??;
    Ok((StatusCode::CREATED, Json(json!({ "id": id }))).into_response())
}

async fn show(State(orders): State<Arc<Orders>>, Path(id): Path<i64>) -> Result<Response, Failure> {
    let order = orders
        .store
        .find(id)
        .await?
        .ok_or_else(|| Failure::new(StatusCode::NOT_FOUND, "no such order"))?;
    let Some(buffers) = &orders.buffers else {
        return Ok(Json(order).into_response());
    };
    let mut buffer = buffers.acquire().await?;
    serde_json::to_writer(&mut buffer, &order)?;
    // The buffer goes back to its pool once the reply has been sent.
    Ok((
        [(header::CONTENT_TYPE, "application/json")],
        buffer.freeze(),
    )
        .into_response())
}
