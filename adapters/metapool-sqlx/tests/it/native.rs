//! The real `sqlx::Pool` beside the governed one.

use metapool_testkit::eventually;

use crate::rig::{Db, Remote, Rig, ms, on, pool};

on!([postgres, mysql]: it_is_lazy_has_its_own_budget_and_closes_on_stop);
on!([sqlite]: its_idle_connections_expire, a_connection_that_it_still_lends_is_reported, with_no_budget_it_is_closed);

async fn it_is_lazy_has_its_own_budget_and_closes_on_stop<DB: Remote>() {
    let host = DB::host();
    let builder = pool::<DB>(&DB::url(&host))
        .max_connections(1)
        .native_connections(1);
    let rig = Rig::with_table(builder).await;
    let native = rig.db.native().clone();
    assert_eq!(rig.metric("datasource.connections.native").await, 0.0);

    let mut conn = native.acquire().await.unwrap();
    assert!(
        tokio::time::timeout(ms(100), native.acquire())
            .await
            .is_err()
    );
    assert_eq!(rig.metric("datasource.connections.native").await, 1.0);
    DB::raw(&mut conn, "begin").await.unwrap();
    drop(conn);
    DB::raw(
        &mut native.acquire().await.unwrap(),
        "insert into t values (1)",
    )
    .await
    .unwrap();
    assert_eq!(rig.int("select count(*) from t").await, 1);

    assert!(rig.manager.shutdown().await.is_clean());
    assert!(native.is_closed());
    eventually("the server has no connection", async || {
        DB::connections(&host) == 0
    })
    .await;
}

async fn its_idle_connections_expire<DB: Db>() {
    let host = DB::host();
    let rig = Rig::<DB>::start(pool(&DB::url(&host)).idle_timeout(ms(100))).await;
    rig.db.native().acquire().await.unwrap();
    eventually("it is empty", async || rig.db.native().size() == 0).await;
}

async fn a_connection_that_it_still_lends_is_reported<DB: Db>() {
    let host = DB::host();
    let rig = Rig::<DB>::start(pool(&DB::url(&host)).stop_timeout(ms(200))).await;
    let _held = rig.db.native().acquire().await.unwrap();
    let report = rig.manager.shutdown().await.to_string();
    assert!(report.contains("1 x native connection"), "{report}");
}

async fn with_no_budget_it_is_closed<DB: Db>() {
    let host = DB::host();
    let rig = Rig::<DB>::start(pool(&DB::url(&host)).native_connections(0)).await;
    assert!(matches!(
        rig.db.native().acquire().await,
        Err(sqlx::Error::PoolClosed)
    ));
}
