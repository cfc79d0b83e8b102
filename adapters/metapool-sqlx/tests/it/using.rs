//! Everything that works on sqlx's pool works on the handle, in fewer round trips.

use futures_util::TryStreamExt;
use metapool_sqlx::{Driver, SqlxPool};
use sqlx::migrate::Migrator;
use sqlx::{Acquire, Executor, SqlSafeStr, Statement};

use crate::rig::{Db, Remote, Rig, ms, on, pool, proxied};

on!([postgres, mysql, sqlite]:
    queries_streams_and_prepared_statements_run_on_the_handle,
    transactions_commit_roll_back_and_nest,
    migrations_run_on_the_handle,
    a_failed_statement_keeps_its_connection,
    the_hook_runs_on_each_new_connection,
);
on!([postgres, mysql]: each_kind_of_use_costs_its_known_round_trips, an_idle_connection_is_checked_before_use);

async fn queries_streams_and_prepared_statements_run_on_the_handle<DB: Db>() {
    let host = DB::host();
    let rig = Rig::<DB>::with_table(pool(&DB::url(&host)).max_connections(1)).await;
    let db = &rig.db;
    rig.run("insert into t values (1), (2), (3)").await.unwrap();

    let all = || sqlx::query("select id from t order by id");
    let ids: Vec<_> = all()
        .fetch(db)
        .map_ok(|row| DB::int(&row))
        .try_collect()
        .await
        .unwrap();
    assert_eq!(ids, [1, 2, 3]);
    assert_eq!(DB::int(&all().fetch_one(db).await.unwrap()), 1);
    assert!(
        db.fetch_optional("select id from t where id = 4")
            .await
            .unwrap()
            .is_none()
    );

    let mut half_read = all().fetch(db);
    half_read.try_next().await.unwrap();
    drop(half_read);
    let statement = db
        .prepare("select max(id) from t".into_sql_str())
        .await
        .unwrap();
    assert_eq!(DB::int(&statement.query().fetch_one(db).await.unwrap()), 3);
    assert_eq!(
        db.describe("select id, id from t".into_sql_str())
            .await
            .unwrap()
            .columns()
            .len(),
        2
    );
    assert_eq!(db.stats().created, 1);
}

async fn transactions_commit_roll_back_and_nest<DB: Db>() {
    let host = DB::host();
    let rig = Rig::<DB>::with_table(pool(&DB::url(&host)).max_connections(1)).await;

    let mut tx = rig.db.begin().await.unwrap();
    tx.execute("insert into t values (1)").await.unwrap();
    let mut savepoint = tx.begin().await.unwrap();
    DB::raw(&mut savepoint, "insert into t values (2)")
        .await
        .unwrap();
    drop(savepoint);
    tx.commit().await.unwrap();

    let mut tx = rig.db.begin_with("begin").await.unwrap();
    tx.execute("insert into t values (3)").await.unwrap();
    tx.rollback().await.unwrap();

    rig.db
        .begin()
        .await
        .unwrap()
        .execute("insert into t values (4)")
        .await
        .unwrap();

    for (id, commit) in [(5, true), (6, false)] {
        let mut tx: sqlx::Transaction<'static, DB> = Acquire::begin(&rig.db).await.unwrap();
        DB::raw(&mut tx, &format!("insert into t values ({id})"))
            .await
            .unwrap();
        if commit {
            tx.commit().await.unwrap();
        }
    }

    let rows = rig
        .db
        .fetch_all("select id from t order by id")
        .await
        .unwrap();
    assert_eq!(rows.iter().map(DB::int).collect::<Vec<_>>(), [1, 5]);
    assert_eq!(rig.db.stats().created, 1);
}

async fn migrations_run_on_the_handle<DB: Db>() {
    /// `Driver` is the only bound that this takes.
    async fn migrate<DB: Driver>(migrator: &Migrator, db: &SqlxPool<DB>) {
        migrator.run(db).await.unwrap();
    }

    let (host, directory) = (DB::host(), tempfile::tempdir().unwrap());
    std::fs::write(
        directory.path().join("1_shop.sql"),
        "create table shop (id bigint)",
    )
    .unwrap();
    let migrator = Migrator::new(directory.path()).await.unwrap();
    let rig = Rig::<DB>::start(pool(&DB::url(&host))).await;
    migrate(&migrator, &rig.db).await;
    migrate(&migrator, &rig.db).await;
    assert_eq!(rig.int("select count(*) from shop").await, 0);
}

async fn a_failed_statement_keeps_its_connection<DB: Db>() {
    let host = DB::host();
    let rig = Rig::<DB>::with_table(pool(&DB::url(&host)).max_connections(1)).await;
    rig.run("insert into t values (1)").await.unwrap();

    // A stream that has failed holds nothing, even while it is kept.
    let mut failed = rig.db.fetch("insert into t values (1)");
    let error = failed.try_next().await.err().unwrap();
    assert!(error.as_database_error().unwrap().is_unique_violation());
    assert!(rig.run("select nonsense from").await.is_err());
    assert_eq!(rig.int("select count(*) from t").await, 1);
    assert_eq!(rig.db.stats().created, 1);
}

async fn the_hook_runs_on_each_new_connection<DB: Db>() {
    let host = DB::host();
    let builder = pool::<DB>(&DB::url(&host)).after_connect(|conn| {
        Box::pin(async {
            DB::raw(conn, "create temporary table mine (id bigint)")
                .await
                .map(drop)
        })
    });
    let rig = Rig::start(builder).await;
    let _first = rig.db.acquire().await.unwrap();
    assert_eq!(rig.int("select count(*) from mine").await, 0);
    DB::raw(
        &mut rig.db.native().acquire().await.unwrap(),
        "select * from mine",
    )
    .await
    .unwrap();
}

async fn each_kind_of_use_costs_its_known_round_trips<DB: Remote>() {
    let (_host, proxy, builder) = proxied::<DB>();
    let rig = Rig::start(
        builder
            .max_connections(1)
            .validate_after(ms(60_000))
            .check_interval(ms(0)),
    )
    .await;
    let db = &rig.db;
    // The cheapest of a few: now and then a release also asks whether the server is still writable.
    let cost = async |work: &dyn Fn() -> futures_util::future::LocalBoxFuture<'static, ()>| {
        let mut least = u64::MAX;
        for _ in 0..10 {
            rig.int("select 1").await;
            let before = proxy.round_trips();
            work().await;
            // This waits for the release, and costs one itself.
            rig.int("select 1").await;
            least = least.min(proxy.round_trips() - before - 1);
        }
        least
    };

    macro_rules! cost {
        ($db:ident => $work:expr) => {
            cost(&|| {
                let $db = db.clone();
                Box::pin(async move { drop($work) })
            })
            .await
        };
    }
    assert_eq!(
        cost!(db => sqlx::query("select 1").fetch_all(&db).await.unwrap()),
        1
    );
    assert_eq!(
        cost!(db => db.execute("select 1; select 2").await.unwrap()),
        2
    );
    assert_eq!(cost!(db => db.acquire().await.unwrap()), 0);
    assert_eq!(
        cost!(db => db.acquire().await.unwrap().execute("select 1").await.unwrap()),
        2
    );
    assert_eq!(
        cost!(db => Some(db.begin().await.unwrap().commit().await).map(|it| it.map(|()| db))),
        3
    );
}

async fn an_idle_connection_is_checked_before_use<DB: Remote>() {
    let (_host, proxy, builder) = proxied::<DB>();
    let rig = Rig::start(builder.check_interval(ms(0))).await;
    rig.int("select 1").await;
    proxy.cut();
    tokio::time::sleep(ms(700)).await;
    assert_eq!(rig.int("select 1").await, 1);
}
