//! A statement whose caller has gone gives its slot back, and stops on the server.

use std::time::Instant;

use futures_util::StreamExt;
use metapool_sqlx::{Reason, SqlxPool};
use metapool_testkit::eventually;
use sqlx::{Acquire, Executor};
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::rig::{Db, Remote, Rig, SLACK, ms, on, pool, proxied};

on!([postgres, mysql, sqlite]: an_abandoned_statement_gives_its_slot_back, the_statement_timeout_ends_a_statement);
on!([postgres, mysql]:
    only_the_abandoned_statement_is_ended_on_the_server,
    a_storm_of_cancellations_stays_under_the_limit,
    a_flood_of_unread_rows_gives_its_slot_back,
    a_frozen_link_gives_its_slots_back,
    a_distant_server_keeps_its_connections,
);

async fn an_abandoned_statement_gives_its_slot_back<DB: Db>() {
    let host = DB::host();
    let rig = Rig::<DB>::start(
        SqlxPool::builder("main")
            .url(DB::url(&host))
            .max_connections(1),
    )
    .await;

    // A caller is a holder already while its connection is being checked, but has no SQL yet.
    let sent = async || rig.holders().iter().any(|holder| holder.detail.is_some());
    tokio::select! {
        _ = rig.db.execute(DB::ENDLESS) => unreachable!("it is endless"),
        () = eventually("it has been sent", sent) => {}
    }
    assert_eq!(
        rig.manager
            .resource("main")
            .unwrap()
            .usage()
            .unwrap()
            .failed,
        1
    );
    let mut tx = timeout(SLACK, Acquire::begin(&rig.db))
        .await
        .unwrap()
        .unwrap();
    assert!(
        timeout(ms(300), DB::raw(&mut tx, DB::ENDLESS))
            .await
            .is_err()
    );
    drop(tx);
    assert_eq!(timeout(SLACK, rig.int("select 1")).await.unwrap(), 1);

    assert_eq!(rig.db.stats().discarded(Reason::Cancelled), 2);
    eventually("both are counted", async || {
        rig.metric("datasource.cancels.total").await == 2.0
    })
    .await;
}

async fn the_statement_timeout_ends_a_statement<DB: Db>() {
    let host = DB::host();
    let builder = pool::<DB>(&DB::url(&host))
        .max_connections(1)
        .tunable(["statement-timeout"]);
    let rig = Rig::start(builder).await;
    rig.tune("statement-timeout", "700ms").await;

    let started = Instant::now();
    assert!(rig.db.execute(DB::ENDLESS).await.is_err());
    assert!(rig.db.fetch_one(DB::ENDLESS).await.is_err());
    assert!((ms(1_400)..ms(1_400) + 2 * SLACK).contains(&started.elapsed()));
    if DB::NAME != "SQLite" {
        let mut tx = rig.db.begin().await.unwrap();
        let result = timeout(SLACK, DB::raw(&mut tx, DB::ENDLESS)).await.unwrap();
        assert!(result.err().unwrap().as_database_error().is_some());
    }
    assert_eq!(rig.int("select 1").await, 1);
}

async fn only_the_abandoned_statement_is_ended_on_the_server<DB: Remote>() {
    let host = DB::host();
    let rig = Rig::<DB>::start(
        pool(&DB::url(&host))
            .cancel_after(ms(50))
            .check_interval(ms(0)),
    )
    .await;
    let endless = || {
        let db = rig.db.clone();
        tokio::spawn(async move { db.execute(DB::ENDLESS).await.map(drop) })
    };
    let (abandoned, wanted) = (endless(), endless());
    eventually("both run", async || DB::endless(&host) == 2).await;

    abandoned.abort();
    eventually("one has stopped", async || DB::endless(&host) == 1).await;
    assert!(!wanted.is_finished());

    wanted.abort();
    eventually("both have stopped", async || DB::endless(&host) == 0).await;
    eventually("the control connection is closed", async || {
        DB::connections(&host) as u64 == rig.db.stats().size
    })
    .await;
}

async fn a_storm_of_cancellations_stays_under_the_limit<DB: Remote>() {
    let host = DB::host();
    let rig = Rig::<DB>::start(
        pool(&DB::url(&host))
            .max_connections(2)
            .cancel_after(ms(20)),
    )
    .await;
    let mut callers = JoinSet::new();
    for caller in 0..20 {
        let db = rig.db.clone();
        callers.spawn(async move {
            loop {
                let _ = timeout(ms(40 + caller), db.execute(DB::ENDLESS)).await;
            }
        });
    }
    eventually("twenty have been cancelled", async || {
        assert!(DB::endless(&host) <= 2);
        assert!(
            DB::connections(&host) <= 3,
            "two, and the control connection"
        );
        rig.metric("datasource.cancels.total").await >= 20.0
    })
    .await;
    callers.shutdown().await;
    eventually("nothing runs", async || DB::endless(&host) == 0).await;
}

async fn a_flood_of_unread_rows_gives_its_slot_back<DB: Remote>() {
    let host = DB::host();
    let rig = Rig::<DB>::start(
        pool(&DB::url(&host))
            .max_connections(1)
            .cancel_after(ms(100)),
    )
    .await;
    let started = Instant::now();
    rig.db.fetch(DB::FLOOD).next().await.unwrap().unwrap();
    rig.db
        .acquire()
        .await
        .unwrap()
        .fetch(DB::FLOOD)
        .next()
        .await
        .unwrap()
        .unwrap();
    assert_eq!(rig.int("select 1").await, 1);
    assert!(started.elapsed() < 3 * SLACK);
    assert_eq!(rig.db.stats().discarded(Reason::Cancelled), 2);
}

async fn a_frozen_link_gives_its_slots_back<DB: Remote>() {
    let (_host, proxy, builder) = proxied::<DB>();
    let rig = Rig::start(builder.max_connections(2).cancel_after(ms(250))).await;
    let both = async || tokio::try_join!(rig.db.acquire(), rig.db.acquire()).unwrap();
    let (mut first, mut second) = both().await;

    proxy.freeze_existing();
    let queries = async { tokio::join!(first.execute("select 1"), second.execute("select 1")) };
    assert!(timeout(ms(100), queries).await.is_err());
    drop((first, second));

    let (mut first, mut second) = timeout(SLACK, both()).await.unwrap();
    tokio::try_join!(first.execute("select 1"), second.execute("select 1")).unwrap();
    assert_eq!(rig.db.stats().destroyed, 2);
}

async fn a_distant_server_keeps_its_connections<DB: Remote>() {
    let (_host, proxy, builder) = proxied::<DB>();
    // One round trip outlasts `cancel-after`.
    proxy.delay(ms(200));
    let rig = Rig::start(builder.max_connections(1).cancel_after(ms(350))).await;
    rig.db
        .acquire()
        .await
        .unwrap()
        .execute("select 1")
        .await
        .unwrap();
    rig.db.execute("select 1").await.unwrap();
    assert_eq!(rig.db.stats().created, 1);
}
