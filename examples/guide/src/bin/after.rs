//! The service of the adoption guide, on metapool.

use axum::{Router, extract::State, http::StatusCode, routing::post};
use metapool::prelude::*;

#[derive(Clone)]
struct App {
    db: SqlxPool<sqlx::Sqlite>,
    jobs: AsyncExecutor,
}

async fn sign_up(State(app): State<App>, name: String) -> Result<StatusCode, StatusCode> {
    let place = app.jobs.reserve().await.map_err(unavailable)?;
    let section = app.jobs.must_finish(async move {
        let insert = sqlx::query("insert into users (name) values ($1)");
        insert.bind(&name).execute(&app.db).await?;
        place.submit(guide::welcome(name));
        Ok::<_, sqlx::Error>(StatusCode::CREATED)
    });
    section
        .map_err(unavailable)?
        .await
        .map_err(unavailable)?
        .map_err(unavailable)
}

fn unavailable<E>(_: E) -> StatusCode {
    StatusCode::SERVICE_UNAVAILABLE
}

#[tokio::main]
async fn main() -> Result<ShutdownReport, BoxError> {
    let manager = metapool::from_file("metapool.yaml")?;
    let (db, jobs) = (manager.get("main")?, manager.get("jobs")?);
    let app = Router::new()
        .route("/users", post(sign_up))
        .layer(RateLimitLayer::new(manager.rate_limiter("api")?))
        .with_state(App { db, jobs });
    let address = std::env::var("LISTEN")?;
    manager.register(HttpServer::builder("http", app).listen(address).build()?)?;
    Ok(manager.run().await?)
}
