//! Runs one of the examples: `cargo run -p layers -- axum`, `tonic` or `client`.

use std::time::{Duration, Instant};

use axum::Router;
use layers::{client::Fetcher, grpc, web};
use metapool_core::{BoxError, ResourceManager};
use metapool_tower::HttpServer;
use tokio::task::JoinSet;

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let manager = ResourceManager::new();
    let (server, hint) = match std::env::args().nth(1).as_deref() {
        Some("axum") => (
            web::register(&manager)?,
            "get /hello 11 times, or /report twice at once",
        ),
        Some("tonic") => (
            grpc::register(&manager)?,
            "call grpc.health.v1.Health/Check 4 times",
        ),
        Some("client") => return fetch_twenty(&manager).await,
        _ => return Err("name an example: axum, tonic or client".into()),
    };
    manager.start().await?;
    println!(
        "http://{}: {hint}",
        server.local_addr().ok_or("not listening")?
    );
    println!("{}", manager.run_until_signal().await);
    Ok(())
}

/// Sends twenty calls at once to a slow server of its own. They come back in fives.
async fn fetch_twenty(manager: &ResourceManager) -> Result<(), BoxError> {
    let fetcher = Fetcher::register(manager)?;
    let slow =
        Router::new().fallback(async || tokio::time::sleep(Duration::from_millis(500)).await);
    let server = manager.register(
        HttpServer::builder("slow", slow)
            .listen("127.0.0.1:0")
            .build()?,
    )?;
    manager.start().await?;

    let (url, since) = (
        format!("http://{}/", server.local_addr().ok_or("not listening")?),
        Instant::now(),
    );
    let mut calls: JoinSet<_> = (0..20).map(|_| fetcher.clone().get(url.clone())).collect();
    while let Some(call) = calls.join_next().await {
        call??;
        println!("answered after {:.1?}", since.elapsed());
    }
    println!("{}", manager.shutdown().await);
    Ok(())
}
