//! Resize, holders, health and drain.

use std::time::Instant;

use futures_util::future::try_join_all;
use metapool_core::{AcquireErrorKind, Status};
use metapool_sqlx::Reason;
use metapool_testkit::eventually;
use sqlx::{Acquire, Executor};
use tracing::Instrument;
use tracing::instrument::WithSubscriber;

use crate::rig::{Db, Remote, Rig, SLACK, ms, on, pool};

on!([postgres, sqlite]:
    growing_a_saturated_pool_serves_its_waiters,
    a_refusal_carries_the_counts_and_the_holders,
    shutdown_ends_on_time_and_names_the_holder,
);
on!([postgres, mysql]: shrinking_closes_connections_as_their_holders_return);
on!([sqlite]:
    a_statement_on_the_handle_shows_its_span_and_no_literal,
    a_native_transaction_keeps_its_slot,
    a_connection_can_be_dropped_anywhere_or_taken_away,
    connections_made_together_expire_apart,
);

async fn growing_a_saturated_pool_serves_its_waiters<DB: Db>() {
    let host = DB::host();
    let rig = Rig::<DB>::start(
        pool(&DB::url(&host))
            .max_connections(2)
            .tunable(["max-connections"]),
    )
    .await;
    let mut held = try_join_all([rig.db.acquire(), rig.db.acquire()])
        .await
        .unwrap();
    let waiters = tokio::spawn(try_join_all([(); 3].map(|()| rig.db.acquire())));

    rig.becomes(Status::Degraded).await;
    assert_eq!(rig.metric("datasource.connections.active").await, 2.0);
    assert_eq!(rig.metric("datasource.connections.pending").await, 3.0);

    rig.tune("max-connections", "5").await;
    held.extend(waiters.await.unwrap().unwrap());
    for conn in &mut held {
        conn.execute("select 1").await.unwrap();
    }
    rig.becomes(Status::Up).await;
}

async fn shrinking_closes_connections_as_their_holders_return<DB: Remote>() {
    let host = DB::host();
    let rig = Rig::<DB>::start(
        pool(&DB::url(&host))
            .max_connections(4)
            .tunable(["max-connections"]),
    )
    .await;
    let mut held = try_join_all([(); 4].map(|()| rig.db.acquire()))
        .await
        .unwrap();
    rig.tune("max-connections", "1").await;
    held[3].execute("select 1").await.unwrap();
    drop(held);
    eventually("the server has one", async || DB::connections(&host) == 1).await;
}

async fn a_refusal_carries_the_counts_and_the_holders<DB: Db>() {
    let host = DB::host();
    let rig = Rig::<DB>::start(
        pool(&DB::url(&host))
            .max_connections(1)
            .tunable(["acquire-timeout"]),
    )
    .await;
    let (_held, line) = (rig.db.begin().await.unwrap(), line!());
    rig.tune("acquire-timeout", "50ms").await;

    let refusal = rig.refused().await;
    assert_eq!(
        (refusal.kind(), refusal.in_use, refusal.limit),
        (AcquireErrorKind::Busy, 1, 1)
    );
    assert!(
        refusal.to_string().contains(&format!("{}:{line}", file!())),
        "{refusal}"
    );
    assert!(rig.db.try_acquire().await.is_err());
}

async fn shutdown_ends_on_time_and_names_the_holder<DB: Db>() {
    let host = DB::host();
    let rig = Rig::<DB>::start(
        pool(&DB::url(&host))
            .max_connections(1)
            .stop_timeout(ms(300)),
    )
    .await;
    let (_held, line) = (rig.db.acquire().await.unwrap(), line!());
    let waiter = tokio::spawn(rig.db.acquire());

    let started = Instant::now();
    let report = rig.manager.shutdown().await;
    assert!(started.elapsed() < SLACK);
    assert!(!report.is_clean());
    assert!(
        report.to_string().contains(&format!("{}:{line}", file!())),
        "{report}"
    );
    assert!(matches!(
        waiter.await.unwrap(),
        Err(sqlx::Error::PoolClosed)
    ));
}

async fn a_statement_on_the_handle_shows_its_span_and_no_literal<DB: Db>() {
    let host = DB::host();
    let rig = Rig::<DB>::start(pool(&DB::url(&host))).await;
    let look = async {
        let mut rows = rig.db.fetch("select 'hunter2' union all select 42");
        futures_util::StreamExt::next(&mut rows)
            .instrument(tracing::info_span!("checkout"))
            .await;
        rig.holders()
    };
    let holders = look.with_subscriber(tracing_subscriber::registry()).await;
    assert_eq!(
        holders[0].detail.as_deref(),
        Some("select ? union all select ?")
    );
    assert_eq!(holders[0].span.as_deref(), Some("checkout"));
}

async fn a_native_transaction_keeps_its_slot<DB: Db>() {
    let host = DB::host();
    let rig = Rig::<DB>::start(
        pool(&DB::url(&host))
            .max_connections(1)
            .native_connections(0),
    )
    .await;
    let (tx, line) = (Acquire::begin(&rig.db).await.unwrap(), line!());
    assert_eq!(rig.holders()[0].location.unwrap().line(), line);
    assert!(rig.db.acquire_timeout(ms(50)).await.is_err());
    tx.commit().await.unwrap();
    assert_eq!(rig.int("select 1").await, 1);
}

async fn a_connection_can_be_dropped_anywhere_or_taken_away<DB: Db>() {
    let host = DB::host();
    let rig = Rig::<DB>::start(pool(&DB::url(&host)).max_connections(1)).await;
    let tx = rig.db.begin().await.unwrap();
    std::thread::spawn(move || drop(tx)).join().unwrap();

    rig.db.acquire().await.unwrap().discard();
    let mut mine = rig.db.acquire().await.unwrap().detach();
    assert_eq!(rig.int("select 1").await, 1);
    DB::raw(&mut mine, "select 1").await.unwrap();
    assert_eq!(rig.db.stats().created, 3);
    assert_eq!(rig.db.stats().discarded(Reason::Discarded), 1);
    assert_eq!(rig.metric("datasource.cancels.total").await, 0.0);
}

async fn connections_made_together_expire_apart<DB: Db>() {
    let host = DB::host();
    let builder = pool::<DB>(&DB::url(&host))
        .min_connections(20)
        .max_connections(20);
    let rig = Rig::start(builder.max_lifetime(ms(3_000)).lifetime_jitter(0.9)).await;
    let mut counts = std::collections::BTreeSet::new();
    eventually("all have been replaced", async || {
        rig.int("select 1").await;
        counts.insert(rig.db.stats().discarded(Reason::Lifetime));
        counts.last() >= Some(&20)
    })
    .await;
    assert!(counts.len() > 3, "they expired in these steps: {counts:?}");
}
