//! What is particular to SQLite.

use futures_util::future::try_join_all;
use metapool_sqlx::SqlxPool;
use metapool_testkit::eventually;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{Connection, Executor, Pool, Sqlite};

use crate::rig::{Rig, ms, pool};

#[tokio::test]
async fn an_in_memory_database_outlives_all_its_connections() {
    for builder in [
        pool::<Sqlite>("sqlite::memory:"),
        pool("sqlite://?mode=memory"),
        pool("sqlite://named?mode=memory&cache=private"),
        SqlxPool::builder("main").connect_options(SqliteConnectOptions::new()),
    ] {
        let rig = Rig::with_table(builder.idle_timeout(ms(50)).tunable(["max-connections"])).await;
        rig.run("insert into t values (1)").await.unwrap();
        for mut conn in try_join_all([(); 3].map(|()| rig.db.acquire()))
            .await
            .unwrap()
        {
            conn.fetch_one("select id from t").await.unwrap();
        }
        rig.tune("max-connections", "1").await;
        rig.refresh().await;
        assert_eq!(rig.int("select count(*) from t").await, 1);
        eventually("all are reaped", async || rig.db.stats().size == 0).await;
        assert_eq!(rig.int("select count(*) from t").await, 1);
        rig.db.native().fetch_one("select id from t").await.unwrap();
    }
}

#[tokio::test]
async fn an_adopted_in_memory_database_survives_a_refresh() {
    let pool = Pool::<Sqlite>::connect("sqlite::memory:").await.unwrap();
    pool.execute("create table t (id bigint)").await.unwrap();
    let rig = Rig::start(SqlxPool::adopt("main", pool.clone())).await;
    eventually("the pool is empty", async || {
        rig.refresh().await;
        pool.size() == 0
    })
    .await;
    assert_eq!(rig.int("select count(*) from t").await, 0);
}

#[tokio::test]
async fn two_in_memory_pools_are_two_databases() {
    let _first = Rig::<Sqlite>::with_table(pool("sqlite://?mode=memory")).await;
    let second = Rig::<Sqlite>::start(pool("sqlite://?mode=memory")).await;
    assert!(second.run("select * from t").await.is_err());
}

#[tokio::test]
async fn a_write_whose_commit_fails_is_an_error_despite_its_row() {
    let rig = Rig::<Sqlite>::with_table(pool("sqlite::memory:")).await;
    rig.run("create table child (id bigint references t deferrable initially deferred)")
        .await
        .unwrap();
    for sql in [
        "insert into child values (7) returning id",
        "with new(id) as (values (7), (8)) insert into child select id from new returning id",
    ] {
        let on_handle = sqlx::query(sql).fetch_one(&rig.db).await;
        let on_guard = sqlx::query(sql)
            .fetch_one(&mut rig.db.acquire().await.unwrap())
            .await;
        for result in [on_handle, on_guard] {
            assert!(
                result
                    .err()
                    .unwrap()
                    .as_database_error()
                    .unwrap()
                    .is_foreign_key_violation()
            );
        }
    }
    assert_eq!(rig.int("select count(*) from child").await, 0);
}

#[tokio::test]
async fn the_first_row_of_an_endless_read_comes_at_once() {
    let rig = Rig::<Sqlite>::start(pool("sqlite::memory:")).await;
    assert_eq!(
        rig.int("with recursive n(i) as (select 1 union all select i + 1 from n) select i from n")
            .await,
        1
    );
}

#[tokio::test]
async fn a_cancelled_commit_does_not_cost_the_next_borrower_a_rollback() {
    let rig = Rig::<Sqlite>::with_table(pool("sqlite::memory:").max_connections(1)).await;
    let mut tx = rig.db.begin().await.unwrap();
    tx.execute("insert into t values (1)").await.unwrap();
    let mut commit = Box::pin(tx.commit());
    let _ = futures_util::poll!(&mut commit);
    rig.db.native().fetch_one("select id from t").await.unwrap();
    drop(commit);

    let mut tx = rig.db.begin().await.unwrap();
    Connection::begin(&mut *tx)
        .await
        .unwrap()
        .execute("insert into t values (2)")
        .await
        .unwrap();
    tx.commit().await.unwrap();
    assert_eq!(rig.int("select sum(id) from t").await, 1);
}

/// The macro finds this query described in the crate's `.sqlx` directory.
#[tokio::test]
async fn the_checked_query_macro_takes_the_handle() {
    let rig = Rig::<Sqlite>::start(pool("sqlite::memory:")).await;
    assert_eq!(
        sqlx::query!("select 1 as one")
            .fetch_one(&rig.db)
            .await
            .unwrap()
            .one,
        1
    );
}
