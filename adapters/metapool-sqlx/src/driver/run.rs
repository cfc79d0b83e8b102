//! sqlx's executor calls as functions of the database, and a query taken apart.

use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use sqlx::error::BoxDynError;
use sqlx::{Database, Describe, Either, Error, Execute, Executor, SqlStr};

/// One item of a reply: a statement's summary, or a row.
pub(crate) type Step<DB> = Either<<DB as Database>::QueryResult, <DB as Database>::Row>;

/// Carries `for<'c> &'c mut DB::Connection: Executor<'c>`, which a trait cannot imply, so that
/// users need not repeat it.
pub trait Run: Database {
    /// [`Executor::fetch_many`].
    fn run(
        conn: &mut Self::Connection,
        statement: Statement<Self>,
    ) -> BoxStream<'_, Result<Step<Self>, Error>>;

    /// [`Executor::fetch_optional`].
    fn run_optional(
        conn: &mut Self::Connection,
        statement: Statement<Self>,
    ) -> BoxFuture<'_, Result<Option<Self::Row>, Error>>;

    /// [`Executor::prepare_with`].
    fn run_prepare<'e>(
        conn: &'e mut Self::Connection,
        sql: SqlStr,
        parameters: &'e [Self::TypeInfo],
    ) -> BoxFuture<'e, Result<Self::Statement, Error>>;

    /// `Executor::describe`.
    fn run_describe(
        conn: &mut Self::Connection,
        sql: SqlStr,
    ) -> BoxFuture<'_, Result<Describe<Self>, Error>>;
}

impl<DB: Database> Run for DB
where
    for<'c> &'c mut DB::Connection: Executor<'c, Database = DB>,
{
    fn run(
        conn: &mut DB::Connection,
        statement: Statement<DB>,
    ) -> BoxStream<'_, Result<Step<DB>, Error>> {
        conn.fetch_many(statement)
    }

    fn run_optional(
        conn: &mut DB::Connection,
        statement: Statement<DB>,
    ) -> BoxFuture<'_, Result<Option<DB::Row>, Error>> {
        conn.fetch_optional(statement)
    }

    fn run_prepare<'e>(
        conn: &'e mut DB::Connection,
        sql: SqlStr,
        parameters: &'e [DB::TypeInfo],
    ) -> BoxFuture<'e, Result<DB::Statement, Error>> {
        conn.prepare_with(sql, parameters)
    }

    fn run_describe(
        conn: &mut DB::Connection,
        sql: SqlStr,
    ) -> BoxFuture<'_, Result<Describe<DB>, Error>> {
        conn.describe(sql)
    }
}

/// A query whose text can be read before it runs: [`Execute::sql`] consumes its receiver.
#[allow(
    missing_debug_implementations,
    reason = "its text and arguments may be secret"
)]
pub struct Statement<DB: Database> {
    pub(crate) sql: SqlStr,
    arguments: Result<Option<DB::Arguments>, BoxDynError>,
    prepared: Option<DB::Statement>,
    persistent: bool,
}

impl<DB: Database> Statement<DB> {
    pub(crate) fn new<'q>(mut query: impl Execute<'q, DB>) -> Self {
        Self {
            prepared: query.statement().cloned(),
            arguments: query.take_arguments(),
            persistent: query.persistent(),
            sql: query.sql(),
        }
    }
}

impl<DB: Database> Execute<'_, DB> for Statement<DB> {
    fn sql(self) -> SqlStr {
        self.sql
    }

    fn statement(&self) -> Option<&DB::Statement> {
        self.prepared.as_ref()
    }

    fn take_arguments(&mut self) -> Result<Option<DB::Arguments>, BoxDynError> {
        std::mem::replace(&mut self.arguments, Ok(None))
    }

    fn persistent(&self) -> bool {
        self.persistent
    }
}
