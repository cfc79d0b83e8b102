//! Nobody gets a connection that is inside someone else's transaction, or has a reply unread.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use metapool_sqlx::SqlxPool;
use metapool_testkit::eventually;
use sqlx::pool::PoolOptions;
use sqlx::{Acquire, AssertSqlSafe, Connection, Executor};
use tokio::task::coop;

use crate::rig::{Db, Remote, Rig, ms, on, pool, proxied};

on!([postgres, mysql, sqlite]:
    cancelling_at_any_point_loses_no_write_and_repeats_none,
    a_forgotten_transaction_is_rolled_back,
);
on!([postgres, mysql]: a_begin_cancelled_on_a_slow_link_leaves_no_transaction);

/// Drops `work` after its poll number `polls`, and says whether it had finished.
///
/// That last poll gets only `steps` of tokio's budget, so that it stops at one of its next few reads
/// or writes even if the server is quick.
async fn cut_short(mut polls: u32, steps: u32, work: impl Future) -> bool {
    const BUDGET: u32 = 128;
    let mut work = pin!(work);
    tokio::task::yield_now().await;
    poll_fn(|cx| {
        polls -= 1;
        for _ in steps..if polls == 0 { BUDGET } else { 0 } {
            let _ = coop::poll_proceed(cx).map(|step| step.made_progress());
        }
        match work.as_mut().poll(cx) {
            Poll::Ready(_) => Poll::Ready(true),
            Poll::Pending if polls == 0 => Poll::Ready(false),
            Poll::Pending => Poll::Pending,
        }
    })
    .await
}

/// Uses the pool in one of the ways that can leave something behind. The first three never commit.
async fn meddle<DB: Db>(db: &SqlxPool<DB>, way: u32, round: i64) -> sqlx::Result<()> {
    let doomed = format!("insert into t values (-{round})");
    let counted = format!("insert into runs values ({round})");
    match way {
        0 => drop(
            db.execute(AssertSqlSafe(format!("begin; {doomed}")))
                .await?,
        ),
        1 => {
            let mut conn = db.acquire().await?;
            conn.execute("begin").await?;
            conn.execute(AssertSqlSafe(doomed)).await?;
        }
        2 => drop(DB::raw(&mut *Acquire::begin(db).await?, &doomed).await?),
        3 => {
            let mut tx = db.begin().await?;
            sqlx::query(AssertSqlSafe(counted)).execute(&mut tx).await?;
            tx.begin().await?.rollback().await?;
            tx.commit().await?;
        }
        4 => {
            let mut tx = Acquire::begin(db).await?;
            DB::raw(&mut tx, &counted).await?;
            tx.commit().await?;
        }
        5 => drop(sqlx::query(AssertSqlSafe(counted)).execute(db).await?),
        6 => drop(
            sqlx::query("select id from t limit 50")
                .fetch_one(db)
                .await?,
        ),
        _ => drop(db.execute("begin; select nonsense from nowhere").await?),
    }
    Ok(())
}

async fn cancelling_at_any_point_loses_no_write_and_repeats_none<DB: Db>() {
    const CANCELLATIONS: i64 = 2_000;
    let host = DB::host();
    let url = DB::url(&host);
    let builder = pool::<DB>(&url)
        .max_connections(1)
        .cancel_after(ms(20))
        .after_connect(|conn| {
            let no_fsync = if DB::NAME == "SQLite" {
                "pragma synchronous = off"
            } else {
                "select 1"
            };
            Box::pin(async { DB::raw(conn, no_fsync).await.map(drop) })
        });
    let rig = Rig::with_table(builder).await;
    rig.run("create table runs (round bigint)").await.unwrap();
    let mut witness = DB::Connection::connect(&url).await.unwrap();
    let mut seen = async |sql: &str| DB::int(&DB::raw(&mut witness, sql).await.unwrap()[0]);

    let (mut rng, mut cancelled, mut round) = (fastrand::Rng::with_seed(4), 0, 0);
    while cancelled < CANCELLATIONS {
        round += 1;
        let way = rng.u32(..8);
        let polls = rng.u32(1..=if way == 3 { 6 } else { 2 });
        cancelled += i64::from(!cut_short(polls, rng.u32(1..6), meddle(&rig.db, way, round)).await);

        rig.db
            .execute(AssertSqlSafe(format!("insert into t values ({round})")))
            .await
            .unwrap();
        let mine = format!("select count(*) from t where id = {round}");
        assert_eq!(
            seen(&mine).await,
            1,
            "round {round}, way {way}: the insert was lost"
        );
        let echo = rig
            .db
            .fetch_one(AssertSqlSafe(format!("select {round}")))
            .await
            .unwrap();
        assert_eq!(DB::int(&echo), round, "way {way}: someone else's reply");
    }
    assert_eq!(seen("select count(*) from t where id < 0").await, 0);
    assert_eq!(
        seen("select count(*) - count(distinct round) from runs").await,
        0
    );
}

async fn a_forgotten_transaction_is_rolled_back<DB: Db>() {
    let host = DB::host();
    let url = DB::url(&host);
    let own = Rig::<DB>::with_table(pool(&url).max_connections(1)).await;
    let adopted = PoolOptions::<DB>::new()
        .max_connections(1)
        .connect_lazy(&url)
        .unwrap();
    let adopted = Rig::start(SqlxPool::adopt("main", adopted)).await;
    let mut witness = DB::Connection::connect(&url).await.unwrap();

    for rig in [own, adopted] {
        rig.db.execute("begin").await.unwrap();
        rig.run("insert into t values (1)").await.unwrap();

        let mut conn = rig.db.acquire().await.unwrap();
        std::mem::forget(Acquire::begin(&mut conn).await.unwrap());
        drop(conn);
        let mut tx = rig.db.begin().await.unwrap();
        tx.execute("insert into t values (2)").await.unwrap();
        tx.commit().await.unwrap();

        assert_eq!(
            DB::raw(&mut witness, "select id from t")
                .await
                .unwrap()
                .len(),
            2
        );
        rig.run("delete from t").await.unwrap();
    }
}

async fn a_begin_cancelled_on_a_slow_link_leaves_no_transaction<DB: Remote>() {
    let (host, proxy, builder) = proxied::<DB>();
    let rig = Rig::with_table(builder.max_connections(1)).await;
    proxy.delay_replies(ms(200));

    assert!(tokio::time::timeout(ms(50), rig.db.begin()).await.is_err());
    rig.db.execute("insert into t values (1)").await.unwrap();
    assert!(
        tokio::time::timeout(ms(50), Acquire::begin(&rig.db))
            .await
            .is_err()
    );
    rig.db.execute("insert into t values (2)").await.unwrap();

    assert_eq!(DB::admin(&host, "select count(*) from t"), "2");
    eventually("no transaction is open", async || {
        DB::open_transactions(&host) == 0
    })
    .await;
}
