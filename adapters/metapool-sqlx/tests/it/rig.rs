//! One interface to the three databases, so that a test is written once.

use std::net::SocketAddr;
use std::ops::Deref;
use std::time::Duration;

use metapool_core::{AcquireError, Health, Holder, ResourceManager, Status, Tune};
use metapool_sqlx::{Driver, SqlxPool, SqlxPoolBuilder, acquire_error};
use metapool_testkit::{MariaDb, Proxy, Server, eventually};
use sqlx::{AssertSqlSafe, Executor, MySql, Postgres, Row, Sqlite};
use tempfile::TempDir;

/// Runs generic tests on each of the named databases.
macro_rules! on {
    ($databases:tt: $($test:ident),+ $(,)?) => {
        $(mod $test { $crate::rig::on!(@each $test $databases); })+
    };
    (@each $test:ident [$($database:ident),+]) => { $($crate::rig::on!(@one $test $database);)+ };
    (@one $test:ident postgres) => { $crate::rig::on!(@test $test postgres Postgres #[ignore = "needs PostgreSQL"]); };
    (@one $test:ident mysql) => { $crate::rig::on!(@test $test mysql MySql #[ignore = "needs MariaDB"]); };
    (@one $test:ident sqlite) => { $crate::rig::on!(@test $test sqlite Sqlite); };
    (@test $test:ident $name:ident $database:ident $(#[$ignore:meta])?) => {
        #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
        $(#[$ignore])?
        async fn $name() {
            super::$test::<sqlx::$database>().await;
        }
    };
}
pub(crate) use on;

/// Time limits are checked with this much to spare, for a loaded machine. What they rule out takes
/// half a minute or for ever.
pub(crate) const SLACK: Duration = Duration::from_secs(5);

pub(crate) const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub(crate) trait Db: Driver {
    type Host;
    /// A statement that runs for at least a minute.
    const ENDLESS: &str;

    fn host() -> Self::Host;
    fn url(host: &Self::Host) -> String;
    fn int(row: &Self::Row) -> i64;
    /// Runs SQL on a bare connection, as generic code cannot without a bound of its own.
    fn raw(
        conn: &mut Self::Connection,
        sql: &str,
    ) -> impl Future<Output = sqlx::Result<Vec<Self::Row>>> + Send;
}

/// A database with a server.
pub(crate) trait Remote: Db<Host: Deref<Target = Server>> {
    /// A statement whose rows, from 1 up, come as fast as the server can send them.
    const FLOOD: &str;

    fn url_via(host: &Self::Host, addr: SocketAddr) -> String;
    fn admin(host: &Self::Host, sql: &str) -> String;
    fn connections(host: &Self::Host) -> usize;
    fn set_password(host: &Self::Host, password: &str);
    /// How many [`Db::ENDLESS`] statements are running.
    fn endless(host: &Self::Host) -> usize;
    fn open_transactions(host: &Self::Host) -> usize;
    fn demote(host: &Self::Host);
    fn limit_connections(host: &Self::Host, limit: usize);
}

macro_rules! db {
    () => {
        fn int(row: &Self::Row) -> i64 {
            row.get_unchecked(0)
        }

        async fn raw(conn: &mut Self::Connection, sql: &str) -> sqlx::Result<Vec<Self::Row>> {
            conn.fetch_all(AssertSqlSafe(sql)).await
        }
    };
    ($host:ty) => {
        db!();
        type Host = $host;

        fn host() -> $host {
            <$host>::start()
        }

        fn url(host: &$host) -> String {
            host.url()
        }
    };
}

macro_rules! remote {
    ($sessions:literal, $endless:literal, $open:literal, $demote:literal, $limit:literal) => {
        fn url_via(host: &Self::Host, addr: SocketAddr) -> String {
            host.url_via(addr)
        }

        fn admin(host: &Self::Host, sql: &str) -> String {
            host.sql(sql)
        }

        fn connections(host: &Self::Host) -> usize {
            host.sql($sessions).parse().unwrap()
        }

        fn set_password(host: &Self::Host, password: &str) {
            host.set_password(password);
        }

        fn endless(host: &Self::Host) -> usize {
            host.sql($endless).parse().unwrap()
        }

        fn open_transactions(host: &Self::Host) -> usize {
            host.sql($open).parse().unwrap()
        }

        fn demote(host: &Self::Host) {
            $demote.split(';').for_each(|sql| drop(host.sql(sql)));
        }

        fn limit_connections(host: &Self::Host, limit: usize) {
            host.sql(&format!($limit, limit));
        }
    };
}

impl Db for Postgres {
    const ENDLESS: &str = "select pg_sleep(100)";
    db!(metapool_testkit::Postgres);
}

impl Remote for Postgres {
    const FLOOD: &str = "select generate_series(1, 100000000000)";
    remote!(
        "select count(*) from pg_stat_activity where usename = 'app'",
        "select count(*) from pg_stat_activity where wait_event = 'PgSleep'",
        "select count(*) from pg_stat_activity where state like 'idle in%'",
        "alter system set default_transaction_read_only = on;select pg_reload_conf()",
        "alter role app connection limit {}"
    );
}

impl Db for MySql {
    // Unlike `sleep`, this does not notice that its client has gone.
    const ENDLESS: &str = "select count(*) from seq_1_to_100000000000 where seq % 7 = 3";
    db!(MariaDb);
}

impl Remote for MySql {
    const FLOOD: &str = "select seq from seq_1_to_100000000000";
    remote!(
        "select count(*) from information_schema.processlist where user = 'app' and command != 'Killed'",
        "select count(*) from information_schema.processlist where user = 'app' and info like '%seq_1%'",
        "select count(*) from information_schema.innodb_trx",
        "set global read_only = 1",
        "alter user app with max_user_connections {}"
    );
}

impl Db for Sqlite {
    type Host = TempDir;
    const ENDLESS: &str =
        "with recursive n(i) as (select 1 union all select i + 1 from n) select count(*) from n";

    fn host() -> TempDir {
        TempDir::new().unwrap()
    }

    fn url(host: &TempDir) -> String {
        format!("sqlite://{}?mode=rwc", host.path().join("db").display())
    }

    db!();
}

/// A started pool named `main`, and its manager.
pub(crate) struct Rig<DB: Driver> {
    pub(crate) manager: ResourceManager,
    pub(crate) db: SqlxPool<DB>,
}

pub(crate) fn pool<DB: Driver>(url: &str) -> SqlxPoolBuilder<DB> {
    // A loaded machine must not turn a quick statement into an abandoned one.
    SqlxPool::builder("main").url(url).cancel_after(ms(2_000))
}

/// A server, a proxy to it, and a pool that is to go through the proxy.
pub(crate) fn proxied<DB: Remote>() -> (DB::Host, Proxy, SqlxPoolBuilder<DB>) {
    let host = DB::host();
    let proxy = Proxy::start(host.addr());
    let builder = pool(&DB::url_via(&host, proxy.addr()));
    (host, proxy, builder)
}

impl<DB: Db> Rig<DB> {
    pub(crate) async fn start(builder: SqlxPoolBuilder<DB>) -> Self {
        let manager = ResourceManager::new();
        let db = manager.register(builder.build().unwrap()).unwrap();
        manager.start().await.unwrap();
        Self { manager, db }
    }

    /// As [`Self::start`], with an empty table `t`.
    pub(crate) async fn with_table(builder: SqlxPoolBuilder<DB>) -> Self {
        let rig = Self::start(builder).await;
        rig.run("create table t (id bigint primary key)")
            .await
            .unwrap();
        rig
    }

    /// Runs a prepared statement on the handle.
    pub(crate) async fn run(&self, sql: &str) -> sqlx::Result<()> {
        sqlx::query(AssertSqlSafe(sql))
            .execute(&self.db)
            .await
            .map(drop)
    }

    pub(crate) async fn int(&self, sql: &str) -> i64 {
        DB::int(
            &sqlx::query(AssertSqlSafe(sql))
                .fetch_one(&self.db)
                .await
                .unwrap(),
        )
    }

    pub(crate) async fn refused(&self) -> AcquireError {
        let error = self.run("select 1").await.unwrap_err();
        acquire_error(&error)
            .unwrap_or_else(|| panic!("not a refusal: {error}"))
            .clone()
    }

    pub(crate) async fn tune(&self, key: &str, value: &str) {
        self.manager
            .tune("main", Tune::set(key, value))
            .await
            .unwrap();
    }

    pub(crate) fn health(&self) -> Health {
        self.manager.health().get("main").unwrap().clone()
    }

    pub(crate) async fn becomes(&self, status: Status) {
        eventually(&format!("health is {status}"), async || {
            self.health().status == status
        })
        .await;
    }

    pub(crate) fn holders(&self) -> Vec<Holder> {
        self.manager.resource("main").unwrap().holders()
    }

    pub(crate) async fn refresh(&self) {
        self.manager.refresh("main", "test").await.unwrap();
    }

    pub(crate) async fn metric(&self, name: &str) -> f64 {
        self.manager
            .metrics_of("main")
            .await
            .unwrap()
            .value(name)
            .unwrap()
    }
}
