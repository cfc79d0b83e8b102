use std::convert::Infallible;

use axum::{Router, body::Body, response::Response};
use http::{HeaderName, Request};
use http_body_util::BodyExt;
use metapool_concurrency::{AcquireErrorKind, ConcurrencyBuilder, ConcurrencyLimit};
use metapool_core::ResourceManager;
use metapool_tower::{ConcurrencyLimitLayer, LimitError, key};
use tokio::time::{Instant, sleep};
use tower::{Layer, ServiceExt, service_fn};

use crate::{SECOND, client::routes, started};

fn limit(total: usize) -> ConcurrencyBuilder {
    ConcurrencyLimit::builder("calls")
        .max_concurrent(total)
        .max_per_key(1)
        .acquire_timeout(SECOND)
}

async fn call(app: &Router, path: &str, tenant: &str) -> Response {
    let request = Request::get(path)
        .header("tenant", tenant)
        .body(Body::empty())
        .unwrap();
    app.clone().oneshot(request).await.unwrap()
}

fn failures(manager: &ResourceManager) -> u64 {
    manager.resource("calls").unwrap().usage().unwrap().failed
}

#[tokio::test(start_paused = true)]
async fn the_permit_lasts_until_the_body_ends_or_is_dropped() {
    let (_manager, limit) = started(limit(1).build().unwrap()).await;
    let app = routes().layer(ConcurrencyLimitLayer::new(limit));

    let mut finite = call(&app, "/", "").await.into_body();
    assert_eq!(call(&app, "/", "").await.status(), 503);
    finite.frame().await.unwrap().unwrap();

    let mut endless = call(&app, "/endless", "").await.into_body();
    endless.frame().await.unwrap().unwrap();
    assert_eq!(call(&app, "/", "").await.status(), 503);
    drop(endless);
    assert_eq!(call(&app, "/", "").await.status(), 200);
}

#[tokio::test(start_paused = true)]
async fn a_key_has_its_own_limit_within_the_total() {
    let (manager, _) = started(limit(2).build().unwrap()).await;
    let layer = ConcurrencyLimitLayer::new(manager.concurrency_limiter("calls").unwrap());
    let app = routes().layer(layer.per(key::Header(HeaderName::from_static("tenant"))));
    let mut responses = Vec::new();
    for (tenant, status) in [("a", 200), ("a", 503), ("b", 200), ("c", 503)] {
        responses.push(call(&app, "/endless", tenant).await);
        assert_eq!(responses.last().unwrap().status(), status, "{tenant}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_waits_for_a_permit_and_holders_name_the_layer() {
    let (manager, limit) = started(limit(1).build().unwrap()).await;
    let (app, line) = (routes().layer(ConcurrencyLimitLayer::new(limit)), line!());
    let (held, since) = (call(&app, "/endless", "").await, Instant::now());
    assert_eq!(
        manager.resource("calls").unwrap().holders()[0]
            .location
            .unwrap()
            .line(),
        line
    );
    let release = async {
        sleep(SECOND / 2).await;
        drop(held);
    };
    assert_eq!(tokio::join!(call(&app, "/", ""), release).0.status(), 200);
    assert_eq!(since.elapsed(), SECOND / 2);
}

#[tokio::test(start_paused = true)]
async fn any_service_gets_typed_errors_and_a_cancelled_call_gives_its_permit_back() {
    let (manager, limit) = started(limit(1).build().unwrap()).await;
    let service = service_fn(async |seconds: u32| {
        sleep(SECOND * seconds).await;
        if seconds == 0 {
            Err("too quick")
        } else {
            Ok(seconds)
        }
    });
    let service = ConcurrencyLimitLayer::new(limit)
        .until_response()
        .typed_errors()
        .layer(service);
    let mut slow = Box::pin(service.clone().oneshot(60));
    assert!(futures_util::poll!(&mut slow).is_pending());
    let refused = service.clone().oneshot(1).await;
    assert!(
        matches!(refused, Err(LimitError::Refused(error)) if error.kind() == AcquireErrorKind::Busy)
    );
    assert_eq!(failures(&manager), 0);
    drop(slow);
    assert_eq!(failures(&manager), 1, "a timeout drops the call");
    assert!(matches!(
        service.clone().oneshot(0).await,
        Err(LimitError::Inner("too quick"))
    ));
    assert_eq!(
        (service.oneshot(1).await.unwrap(), failures(&manager)),
        (1, 2)
    );
}

#[tokio::test(start_paused = true)]
async fn a_server_error_counts_as_a_failed_call() {
    let (manager, limit) = started(limit(1).build().unwrap()).await;
    let service = service_fn(async |request: Request<u16>| {
        Ok::<_, Infallible>(
            Response::builder()
                .status(*request.body())
                .body(Body::empty())
                .unwrap(),
        )
    });
    let service = ConcurrencyLimitLayer::new(limit).layer(service);
    for status in [200, 404, 502] {
        assert_eq!(
            service
                .clone()
                .oneshot(Request::new(status))
                .await
                .unwrap()
                .status(),
            status
        );
    }
    assert_eq!(failures(&manager), 1);
}
