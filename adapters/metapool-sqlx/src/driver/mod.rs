//! What differs between the databases. Everything outside this module is generic.

#[cfg(feature = "mysql")]
mod mysql;
#[cfg(feature = "postgres")]
mod postgres;
mod run;
#[cfg(feature = "sqlite")]
mod sqlite;

use std::time::Duration;

use sqlx::error::DatabaseError;
use sqlx::migrate::Migrate;
use sqlx::{Connection, Database, Error, IntoArguments};

use crate::control::Control;
use crate::sql::Syntax;
pub(crate) use run::{Run, Statement, Step};

/// A database that [`SqlxPool`](crate::SqlxPool) supports: `Postgres`, `MySql` or `Sqlite`.
///
/// It is the one bound that generic code needs to run statements, transactions and migrations.
/// As everywhere in sqlx, each type that is bound or decoded adds its own.
///
/// ```no_run
/// use metapool_sqlx::{Driver, SqlxPool};
///
/// async fn rename<DB: Driver>(db: &SqlxPool<DB>, name: String) -> sqlx::Result<()>
/// where
///     String: sqlx::Type<DB> + for<'q> sqlx::Encode<'q, DB>,
/// {
///     let mut tx = db.begin().await?;
///     sqlx::query("update shop set name = $1").bind(name).execute(&mut tx).await?;
///     tx.commit().await
/// }
/// ```
pub trait Driver: Database<Arguments: IntoArguments<Self>, Connection: Migrate> + Dialect {}

/// The connect options of a database, such as `PgConnectOptions` for `Postgres`.
pub type OptionsOf<DB> = <<DB as Database>::Connection as Connection>::Options;

/// What a new connection said about itself.
#[derive(Debug)]
pub struct Greeting<T> {
    /// Names this session to [`Dialect::cancel`]; `None` if it might name another one day.
    pub(crate) ticket: Option<T>,
    pub(crate) writable: bool,
    /// Whether the server took on the statement timeout.
    pub(crate) limits_statements: bool,
}

/// What an error means to the pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The connection is gone.
    Dead,
    /// The server is up, and has no connection slot to spare.
    Full,
    /// A write reached a server that takes none.
    ReadOnly,
    /// The statement's own business.
    Other,
}

impl Fault {
    pub(crate) fn of<DB: Dialect>(error: &Error) -> Self {
        match error {
            Error::Database(error) => DB::fault(&**error),
            Error::Io(_) | Error::Tls(_) | Error::WorkerCrashed => Self::Dead,
            _ => Self::Other,
        }
    }
}

/// A way to get a statement's first row that neither misses an error nor leaves a reply behind
/// unnoticed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FirstRow {
    /// sqlx's own `fetch_optional` finishes the statement.
    Native,
    /// Read to the end, where a failed commit is reported.
    Drain,
    /// Read on until the end or a second row, and leave the rest of a long reply to the release.
    Peek,
}

/// The private half of [`Driver`], which also seals it.
pub trait Dialect: Run + Sync {
    /// See [`Greeting::ticket`].
    type Ticket: Clone + Send + Sync + 'static;

    /// How literals are written.
    const SYNTAX: Syntax;

    /// Whether a connection that has just committed is as good as new.
    const COMMIT_IS_FINAL: bool;

    /// `None` if the database has no passwords.
    fn with_password(options: OptionsOf<Self>, password: &str) -> Option<OptionsOf<Self>>;

    /// Options that fail at once, with no I/O, and with an error that sqlx does not retry.
    fn unusable(options: OptionsOf<Self>) -> OptionsOf<Self>;

    /// For a database that lives only while a connection is open, the options under which all
    /// connections share it.
    fn in_memory(_options: &OptionsOf<Self>) -> Option<OptionsOf<Self>> {
        None
    }

    /// Sets up a new connection and learns who it is.
    fn greet(
        conn: &mut Self::Connection,
        statement_timeout: Option<Duration>,
    ) -> impl Future<Output = Result<Greeting<Self::Ticket>, Error>> + Send;

    /// Leaves the connection outside any transaction and with no reply unread, or fails.
    fn reset(conn: &mut Self::Connection) -> impl Future<Output = Result<(), Error>> + Send;

    /// Whether the server takes writes.
    fn is_writable(conn: &mut Self::Connection)
    -> impl Future<Output = Result<bool, Error>> + Send;

    /// Ends whatever the ticket's session is running, and returns once it has stopped.
    fn cancel(
        ticket: &Self::Ticket,
        control: &Control<Self>,
    ) -> impl Future<Output = Result<(), Error>> + Send;

    /// Whether the server gives a sign of life without being asked for a session.
    fn knock(options: &OptionsOf<Self>) -> impl Future<Output = bool> + Send;

    /// Sorts an error that the server sent.
    fn fault(error: &dyn DatabaseError) -> Fault;

    /// How to get the first row of `sql`.
    fn first_row(sql: &str) -> FirstRow;
}

/// Runs `sql` and checks that exactly `statements` results come back.
///
/// sqlx loses count of its replies when it is cancelled at certain points, such as during a `COPY`
/// or a MySQL prepare. A reply of the wrong shape is then someone else's.
#[cfg(any(feature = "postgres", feature = "mysql"))]
async fn expect_results<DB: Run>(
    conn: &mut DB::Connection,
    sql: &'static str,
    statements: usize,
) -> Result<(), Error> {
    use futures_util::TryStreamExt;

    let mut reply = DB::run(conn, Statement::new(sql));
    let (mut results, mut rows) = (0, 0);
    while let Some(step) = reply.try_next().await? {
        *step.either(|_| &mut results, |_| &mut rows) += 1;
    }
    if (results, rows) == (statements, 0) {
        Ok(())
    } else {
        Err(Error::Protocol("an earlier reply was left unread".into()))
    }
}
