//! The search on a real database, in real time.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use metapool_core::{Auto, TunableKey};
use metapool_sqlx::SqlxPool;
use metapool_testkit::{Postgres, within};

use crate::load::*;

/// Queries take turns on this many locks, which makes a knee that the machine's load does not move.
const LOCKS: u32 = 6;

async fn finds_the_knee_from(first: usize) {
    let (server, manager) = (Postgres::start(), manager());
    let auto = TunableKey::new("max-connections")
        .min(1)
        .max(48)
        .auto(Auto::Apply);
    let db = SqlxPool::<sqlx::Postgres>::builder("main")
        .url(server.url())
        .max_connections(first)
        .tunable([auto]);
    let db = manager.register(db.build().unwrap()).unwrap();
    manager.start().await.unwrap();
    callers(
        64,
        &(db, Arc::new(AtomicU32::new(0))),
        |(db, turn)| async move {
            let Ok(mut connection) = db.acquire().await else {
                return std::future::pending().await;
            };
            let query = sqlx::query("select pg_advisory_xact_lock($1), pg_sleep(0.02)");
            query
                .bind(i64::from(turn.fetch_add(1, Relaxed) % LOCKS))
                .execute(&mut connection)
                .await
                .unwrap();
        },
    );
    within(
        Duration::from_secs(120),
        "the limit to stay near the knee for three seconds",
        async || {
            for _ in 0..30 {
                millis(100).await;
                if !(5..=18).contains(&limit(&manager, "main")) {
                    return false;
                }
            }
            true
        },
    )
    .await;
    assert!(manager.shutdown().await.is_clean());
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_datasource_that_is_far_too_small_grows_to_the_knee() {
    finds_the_knee_from(1).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_datasource_that_is_far_too_large_shrinks_to_the_knee() {
    finds_the_knee_from(48).await;
}
