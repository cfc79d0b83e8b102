//! A pool that the user has already built.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::try_join_all;
use metapool_core::{AcquireErrorKind, Status, Tune};
use metapool_sqlx::SqlxPool;
use metapool_testkit::eventually;
use sqlx::pool::PoolOptions;
use sqlx::{Acquire, Executor};

use crate::rig::{Db, Remote, Rig, SLACK, ms, on};

on!([postgres, sqlite]: its_size_is_the_ceiling, its_hooks_run_on_every_loan_on_the_callers_task);
on!([postgres, mysql]: it_fails_fast_in_an_outage_and_recovers);

async fn its_size_is_the_ceiling<DB: Db>() {
    let host = DB::host();
    let pool = PoolOptions::<DB>::new()
        .max_connections(8)
        .connect_lazy(&DB::url(&host))
        .unwrap();
    let rig = Rig::start(
        SqlxPool::adopt("main", pool.clone())
            .max_connections(2)
            .tunable(["max-connections"]),
    )
    .await;
    let mut held = try_join_all([rig.db.acquire(), rig.db.acquire()])
        .await
        .unwrap();
    let waiters = tokio::spawn(try_join_all([(); 3].map(|()| rig.db.acquire())));
    eventually("three wait", async || rig.db.stats().waiting == 3).await;

    rig.tune("max-connections", "5").await;
    held.extend(waiters.await.unwrap().unwrap());
    held[0].execute("select 1").await.unwrap();
    let error = rig
        .manager
        .tune("main", Tune::set("max-connections", 20))
        .await
        .unwrap_err();
    assert!(error.to_string().contains("ceiling of 8"), "{error}");

    drop(held);
    Acquire::begin(&rig.db)
        .await
        .unwrap()
        .commit()
        .await
        .unwrap();
    assert!(rig.manager.shutdown().await.is_clean());
    assert!(pool.is_closed());
}

async fn its_hooks_run_on_every_loan_on_the_callers_task<DB: Db>() {
    tokio::task_local!(static ACQUIRES: Arc<AtomicUsize>);
    let host = DB::host();
    let (acquires, releases) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    let released = Arc::clone(&releases);
    let pool = PoolOptions::<DB>::new()
        .max_connections(1)
        .before_acquire(|_, _| {
            let _ = ACQUIRES.try_with(|count| count.fetch_add(1, Relaxed));
            Box::pin(async { Ok(true) })
        })
        .after_release(move |_, _| {
            released.fetch_add(1, Relaxed);
            Box::pin(async { Ok(true) })
        });
    let rig = Rig::start(SqlxPool::adopt(
        "main",
        pool.connect(&DB::url(&host)).await.unwrap(),
    ))
    .await;

    let before = releases.load(Relaxed);
    for _ in 0..10 {
        ACQUIRES
            .scope(Arc::clone(&acquires), rig.int("select 1"))
            .await;
    }
    assert_eq!(acquires.load(Relaxed), 10);
    eventually("each was released", async || {
        releases.load(Relaxed) >= before + 10
    })
    .await;
}

async fn it_fails_fast_in_an_outage_and_recovers<DB: Remote>() {
    let host = DB::host();
    let pool = PoolOptions::<DB>::new()
        .connect(&DB::url(&host))
        .await
        .unwrap();
    let rig = Rig::start(SqlxPool::adopt("main", pool).fail_fast_after(ms(100))).await;

    host.stop();
    let refusal = tokio::time::timeout(2 * SLACK, rig.refused())
        .await
        .unwrap();
    assert_eq!(refusal.kind(), AcquireErrorKind::Down);
    rig.becomes(Status::Down).await;

    host.restart();
    eventually("it serves again", async || {
        rig.run("select 1").await.is_ok()
    })
    .await;
}
