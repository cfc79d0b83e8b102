//! The datasource beside sqlx's own pool, on real servers.

mod outages;

use std::cell::LazyCell;
use std::time::Duration;

use futures_util::TryStreamExt;
use metapool_bench::{Bench, Role, Target, Unit, runtime, time_tasks};
use metapool_core::ResourceManager;
use metapool_sqlx::{Driver, SqlxPool};
use metapool_testkit::{MariaDb, Proxy};
use sqlx::pool::PoolOptions;
use sqlx::{Acquire, MySql, Pool, Postgres, Sqlite};
use tokio::runtime::Runtime;

const CONNECTIONS: usize = 8;
const TASKS: u64 = 32;
const DEFAULT: &str = "sqlx";
const UNTESTED: &str = "sqlx, no test before acquire";
const NEVER_SLOWER: [(&str, f64); 1] = [(DEFAULT, 1.0)];

/// The contenders, all on one database.
struct Pools<DB: Driver> {
    runtime: Runtime,
    manager: ResourceManager,
    ours: SqlxPool<DB>,
    default: Pool<DB>,
    untested: Pool<DB>,
}

impl<DB: Driver> Pools<DB> {
    fn open(url: &str) -> Self {
        let (runtime, manager) = (runtime(), ResourceManager::new());
        let ours = SqlxPool::builder("main")
            .url(url)
            .max_connections(CONNECTIONS)
            .min_connections(CONNECTIONS);
        let ours = manager
            .register(ours.build().expect("valid settings"))
            .expect("a free name");
        let options = || {
            PoolOptions::new()
                .max_connections(CONNECTIONS as u32)
                .min_connections(CONNECTIONS as u32)
        };
        let (default, untested) = runtime.block_on(async {
            manager.start().await.expect("start");
            let untested = options().test_before_acquire(false);
            tokio::try_join!(options().connect(url), untested.connect(url)).expect("connect")
        });
        Self {
            runtime,
            manager,
            ours,
            default,
            untested,
        }
    }
}

impl<DB: Driver> Drop for Pools<DB> {
    fn drop(&mut self) {
        self.runtime.block_on(self.manager.shutdown());
    }
}

/// Leaves out the first use of each connection, and lengthens a sample that would be over before
/// the tasks had got into their stride.
fn steady(tasks: u64, mut run: impl FnMut(u64) -> Duration) -> impl FnMut(u64) -> Duration {
    run(4 * tasks);
    move |operations| {
        let made = operations.max(if tasks == TASKS { 16 * TASKS } else { tasks });
        run(made).mul_f64(operations as f64 / made as f64)
    }
}

/// Times `$work`, with `$db` bound to a clone of `$pool` in each task.
macro_rules! timed {
    ($pools:expr, $pool:expr, $tasks:expr, |$db:ident| $work:expr) => {
        steady($tasks, {
            let (runtime, pool) = (&$pools.runtime, $pool.clone());
            move |operations| {
                time_tasks(runtime, $tasks, operations, |share| {
                    let $db = pool.clone();
                    async move {
                        for _ in 0..share {
                            let work =
                                async { Ok::<_, Box<dyn std::error::Error + Send + Sync>>($work) };
                            work.await.expect("a query failed");
                        }
                    }
                })
            }
        })
    };
}

/// One case, in which each contender runs the same source text.
macro_rules! compare {
    ($bench:expr, $name:expr, $pools:expr, $tasks:expr, $targets:expr, |$db:ident| $work:expr $(, $more:expr)?) => {
        if let Some(case) = $bench.case($name) {
            let pools = &*$pools;
            let case = case
                .unit(Unit::PerSecond)
                .ours("metapool", timed!(pools, pools.ours, $tasks, |$db| $work))
                .peer(DEFAULT, timed!(pools, pools.default, $tasks, |$db| $work))
                .peer(UNTESTED, timed!(pools, pools.untested, $tasks, |$db| $work))
                $(.timed(Role::Reference, "deadpool-postgres", $more))?;
            let targeted = $targets.into_iter().fold(case, |case, (peer, ratio)| case.target_against(peer, Target::Faster(ratio)));
            targeted.run();
        }
    };
}

/// The cases that every database has, after its plain query.
macro_rules! other_uses {
    ($bench:expr, $name:literal, $pools:expr, $select:expr, $many_rows:expr) => {
        let select = || sqlx::query($select).bind(1);
        compare!(
            $bench,
            concat!($name, " lone caller"),
            $pools,
            1,
            NEVER_SLOWER,
            |db| select().fetch_one(&db).await?
        );
        compare!(
            $bench,
            concat!($name, " acquire"),
            $pools,
            TASKS,
            NEVER_SLOWER,
            |db| { select().fetch_one(&mut *db.acquire().await?).await? }
        );
        compare!(
            $bench,
            concat!($name, " transaction"),
            $pools,
            TASKS,
            NEVER_SLOWER,
            |db| {
                let mut tx = db.begin().await?;
                select().fetch_one(&mut *tx).await?;
                tx.commit().await?
            }
        );
        compare!(
            $bench,
            concat!($name, " Acquire::begin"),
            $pools,
            TASKS,
            NEVER_SLOWER,
            |db| {
                let mut tx = Acquire::begin(&db).await?;
                select().fetch_one(&mut *tx).await?;
                tx.commit().await?
            }
        );
        compare!(
            $bench,
            concat!($name, " stream of 10,000 rows"),
            $pools,
            2,
            NEVER_SLOWER,
            |db| {
                sqlx::query($many_rows)
                    .fetch(&db)
                    .try_fold(0, async |rows, _| Ok(rows + 1))
                    .await?
            }
        );
    };
}

pub(crate) fn run(bench: &mut Bench) {
    postgres(bench);
    mysql(bench);
    sqlite(bench);
    outages::run(bench);
}

fn postgres(bench: &mut Bench) {
    let select = || sqlx::query("select $1").bind(1);
    let server = LazyCell::new(metapool_testkit::Postgres::start);
    let proxy = LazyCell::new(|| Proxy::start(server.addr()));
    let near = LazyCell::new(|| Pools::<Postgres>::open(&server.url()));
    let far = LazyCell::new(|| {
        let pools = Pools::<Postgres>::open(&server.url_via(proxy.addr()));
        proxy.delay(Duration::from_millis(1));
        pools
    });

    compare!(
        bench,
        "postgres query",
        near,
        TASKS,
        [(DEFAULT, 1.9)],
        |db| select().fetch_one(&db).await?,
        deadpool(&near, &server.url())
    );
    compare!(
        bench,
        "postgres query through a delaying proxy",
        far,
        TASKS,
        [(DEFAULT, 2.7), (UNTESTED, 1.8)],
        |db| select().fetch_one(&db).await?,
        deadpool(&far, &server.url_via(proxy.addr()))
    );
    other_uses!(
        bench,
        "postgres",
        near,
        "select $1",
        "select generate_series(1, 10000)"
    );
}

/// Another driver as well as another pool, with its statement cache and no check of a connection.
fn deadpool<'a>(pools: &'a Pools<Postgres>, url: &str) -> impl FnMut(u64) -> Duration + use<'a> {
    let manager = deadpool_postgres::Manager::new(
        url.parse().expect("a URL"),
        deadpool_postgres::tokio_postgres::NoTls,
    );
    let pool = deadpool_postgres::Pool::builder(manager)
        .max_size(CONNECTIONS)
        .build()
        .expect("a pool");
    timed!(pools, pool, TASKS, |db| {
        let client = db.get().await?;
        client
            .query_one(&client.prepare_cached("select $1::int4").await?, &[&1])
            .await?
    })
}

fn mysql(bench: &mut Bench) {
    let server = LazyCell::new(MariaDb::start);
    let pools = LazyCell::new(|| Pools::<MySql>::open(&server.url()));
    compare!(bench, "mysql query", pools, TASKS, NEVER_SLOWER, |db| {
        sqlx::query("select ?").bind(1).fetch_one(&db).await?
    });
    other_uses!(
        bench,
        "mysql",
        pools,
        "select ?",
        "select seq from seq_1_to_10000"
    );
}

fn sqlite(bench: &mut Bench) {
    const ROWS: &str = "with recursive n(i) as (select 1 union all select i + 1 from n) select i from n limit 10000";
    let pools = LazyCell::new(|| Pools::<Sqlite>::open("sqlite::memory:"));
    compare!(bench, "sqlite query", pools, TASKS, NEVER_SLOWER, |db| {
        sqlx::query("select $1").bind(1).fetch_one(&db).await?
    });
    other_uses!(bench, "sqlite", pools, "select $1", ROWS);
}
