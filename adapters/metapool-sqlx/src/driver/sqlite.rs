//! SQLite.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use sqlx::error::DatabaseError;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Error, Executor, Sqlite, SqliteConnection};

use super::{Dialect, Driver, Fault, FirstRow, Greeting};
use crate::control::Control;
use crate::sql::{Syntax, only_reads};

/// How many steps of its virtual machine SQLite takes between two looks at the stop flag.
const STEPS_PER_CHECK: i32 = 10_000;

impl Driver for Sqlite {}

impl Dialect for Sqlite {
    /// A flag that interrupts the connection's statements from the moment it is set.
    type Ticket = Arc<AtomicBool>;

    const SYNTAX: Syntax = Syntax::Sqlite;
    const COMMIT_IS_FINAL: bool = true;

    fn with_password(_: SqliteConnectOptions, _: &str) -> Option<SqliteConnectOptions> {
        None
    }

    fn unusable(_: SqliteConnectOptions) -> SqliteConnectOptions {
        // A fresh value, since a VFS in the old one would have the name escaped.
        SqliteConnectOptions::new().filename("\0")
    }

    fn in_memory(options: &SqliteConnectOptions) -> Option<SqliteConnectOptions> {
        static NEXT: AtomicU64 = AtomicU64::new(0);

        // The flags have no getters, and sqlx panics on making a URL of its own in-memory names.
        let flags = options.clone().filename("db").to_url_lossy();
        let has = |flag| {
            flags
                .query()
                .is_some_and(|query| query.split('&').any(|it| it == flag))
        };
        let name = options.get_filename().to_string_lossy();
        let anonymous = matches!(&*name, "" | ":memory:");
        let is_uri = name.starts_with("file:");
        if has("vfs=memdb") {
            return Some(options.clone());
        }
        if !(anonymous || has("mode=memory") || is_uri && name.contains(":memory:")) {
            return None;
        }
        // SQLite shares an in-memory database only between connections that name it by a URI.
        let uri = if anonymous {
            format!(
                "file:metapool-in-memory-{}",
                NEXT.fetch_add(1, Ordering::Relaxed)
            )
        } else if is_uri {
            name.into_owned()
        } else {
            format!("file:{name}")
        };
        Some(
            options
                .clone()
                .filename(uri)
                .in_memory(true)
                .shared_cache(true),
        )
    }

    async fn greet(
        conn: &mut SqliteConnection,
        _statement_timeout: Option<Duration>,
    ) -> Result<Greeting<Self::Ticket>, Error> {
        let stop = Arc::new(AtomicBool::new(false));
        let ticket = Some(Arc::clone(&stop));
        let go_on = move || !stop.load(Ordering::Relaxed);
        conn.lock_handle()
            .await?
            .set_progress_handler(STEPS_PER_CHECK, go_on);
        Ok(Greeting {
            ticket,
            writable: false,
            limits_statements: false,
        })
    }

    async fn reset(conn: &mut SqliteConnection) -> Result<(), Error> {
        match conn.execute("ROLLBACK").await {
            Err(Error::Database(error)) if error.message().contains("no transaction") => Ok(()),
            result => result.map(drop),
        }
    }

    /// Never, to the pool: there is no other server to fail over to, so nothing to watch for.
    async fn is_writable(_conn: &mut SqliteConnection) -> Result<bool, Error> {
        Ok(false)
    }

    async fn cancel(stop: &Self::Ticket, _control: &Control<Self>) -> Result<(), Error> {
        stop.store(true, Ordering::Relaxed);
        Ok(())
    }

    async fn knock(_options: &SqliteConnectOptions) -> bool {
        true
    }

    fn fault(_error: &dyn DatabaseError) -> Fault {
        Fault::Other
    }

    /// sqlx resets the statement after its first row, which commits it, and drops that result.
    fn first_row(sql: &str) -> FirstRow {
        if only_reads(sql) {
            FirstRow::Native
        } else {
            FirstRow::Drain
        }
    }
}
