//! The service of the adoption guide, wired by hand.
//!
//! It cannot be tuned, its shutdown has no report, and a client that hangs up between the insert
//! and the spawn loses its job.

use std::error::Error;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::{Router, get, post};
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use sqlx::sqlite::{SqlitePool, SqlitePoolOptions};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_util::task::TaskTracker;

const MOST_JOBS: usize = 1000;
const DRAIN: Duration = Duration::from_secs(10);

struct App {
    db: SqlitePool,
    limiter: DefaultDirectRateLimiter,
    refused: AtomicU64,
    jobs: TaskTracker,
    workers: Semaphore,
    draining: AtomicBool,
}

async fn sign_up(State(app): State<Arc<App>>, name: String) -> StatusCode {
    let insert = sqlx::query("insert into users (name) values ($1)").bind(&name);
    if app.jobs.len() >= MOST_JOBS || insert.execute(&app.db).await.is_err() {
        return StatusCode::SERVICE_UNAVAILABLE;
    }
    app.jobs.clone().spawn(async move {
        let _worker = app.workers.acquire().await;
        guide::welcome(name).await;
    });
    StatusCode::CREATED
}

async fn limit(
    State(app): State<Arc<App>>,
    request: Request,
    next: Next,
) -> Result<Response, StatusCode> {
    if app.limiter.check().is_err() {
        app.refused.fetch_add(1, Relaxed);
        return Err(StatusCode::TOO_MANY_REQUESTS);
    }
    Ok(next.run(request).await)
}

async fn ready(State(app): State<Arc<App>>) -> StatusCode {
    let ping = timeout(
        Duration::from_secs(1),
        sqlx::query("select 1").execute(&app.db),
    );
    if !app.draining.load(Relaxed) && matches!(ping.await, Ok(Ok(_))) {
        StatusCode::OK
    } else {
        StatusCode::SERVICE_UNAVAILABLE
    }
}

async fn metrics(State(app): State<Arc<App>>) -> String {
    format!(
        "db_connections {}\ndb_idle {}\njobs {}\nrefused_total {}\n",
        app.db.size(),
        app.db.num_idle(),
        app.jobs.len(),
        app.refused.load(Relaxed),
    )
}

async fn signal() -> std::io::Result<()> {
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        let mut terminate = signal(SignalKind::terminate())?;
        tokio::select! {
            _ = terminate.recv() => Ok(()),
            interrupted = tokio::signal::ctrl_c() => interrupted,
        }
    }
    #[cfg(not(unix))]
    tokio::signal::ctrl_c().await
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let pool = SqlitePoolOptions::new().max_connections(10);
    let app = Arc::new(App {
        db: pool.connect(&std::env::var("DATABASE_URL")?).await?,
        limiter: RateLimiter::direct(Quota::per_second(NonZeroU32::try_from(100)?)),
        refused: AtomicU64::new(0),
        jobs: TaskTracker::new(),
        workers: Semaphore::new(8),
        draining: AtomicBool::new(false),
    });
    let router = Router::new()
        .route("/users", post(sign_up))
        .layer(middleware::from_fn_with_state(app.clone(), limit))
        .route("/health/live", get(StatusCode::OK))
        .route("/health/ready", get(ready))
        .route("/metrics", get(metrics))
        .with_state(app.clone());
    let listener = tokio::net::TcpListener::bind(std::env::var("LISTEN")?).await?;
    let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
    let server =
        axum::serve(listener, router).with_graceful_shutdown(async { stopped.await.unwrap_or(()) });
    let server = tokio::spawn(server.into_future());

    signal().await?;
    app.draining.store(true, Relaxed);
    drop(stop);
    timeout(DRAIN, server).await???;
    app.jobs.close();
    timeout(DRAIN, app.jobs.wait()).await?;
    timeout(DRAIN, app.db.close()).await?;
    Ok(())
}
