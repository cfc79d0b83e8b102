//! The handle.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use metapool_core::AcquireError;
use metapool_gate::{Engine, PoolStats, Request};
use sqlx::{Acquire, Error, Pool, SqlSafeStr, SqlStr};

use crate::backend::{Datasource, Origin};
use crate::error::to_sqlx;
use crate::loan::Loan;
use crate::server::LastUse;
use crate::{Driver, SqlxConnection, SqlxPoolBuilder, SqlxTransaction, adopted};

/// A governed pool of connections, to use wherever `sqlx::Pool` was. Clones share the pool.
///
/// `&SqlxPool` is an [`Executor`](sqlx::Executor) and an [`Acquire`], so queries, streams and
/// migrations take it as it is. Waiters are served in the pool's `queue-order`, and every call is safe
/// to cancel. When no connection can be had, [`acquire_error`](crate::acquire_error) says why.
pub struct SqlxPool<DB: Driver> {
    pub(crate) engine: Arc<Engine<Datasource<DB>>>,
}

impl<DB: Driver> SqlxPool<DB> {
    /// Starts to build a pool with this resource name.
    pub fn builder(name: impl Into<String>) -> SqlxPoolBuilder<DB> {
        SqlxPoolBuilder::new(name.into())
    }

    /// Starts to build a governed pool in front of one that exists already.
    ///
    /// Every loan goes through `pool`, with its hooks and its pings. Its size is the default and the
    /// ceiling of `max-connections`, and it is closed at shutdown.
    pub fn adopt(name: impl Into<String>, pool: Pool<DB>) -> SqlxPoolBuilder<DB> {
        Self::builder(name).adopting(pool)
    }

    /// Borrows a connection, waiting up to `acquire-timeout`. The calling line is shown as its holder.
    ///
    /// Cancelling gives up the place in the queue and loses nothing.
    #[track_caller]
    pub fn acquire(
        &self,
    ) -> impl Future<Output = Result<SqlxConnection<DB>, Error>> + Send + use<DB> {
        self.connection(Request::new(), None, to_sqlx)
    }

    /// As [`acquire`](Self::acquire), but waits up to `timeout`.
    #[track_caller]
    pub fn acquire_timeout(
        &self,
        timeout: Duration,
    ) -> impl Future<Output = Result<SqlxConnection<DB>, Error>> + Send + use<DB> {
        self.connection(Request::new(), Some(timeout), to_sqlx)
    }

    /// As [`acquire`](Self::acquire), but fails at once if it would have to wait for another caller.
    /// It does wait for a connection to be opened or checked.
    #[track_caller]
    pub fn try_acquire(
        &self,
    ) -> impl Future<Output = Result<SqlxConnection<DB>, Error>> + Send + use<DB> {
        self.connection(Request::new().unless_full(), None, to_sqlx)
    }

    /// Borrows a connection as [`acquire`](Self::acquire) does, and begins a transaction on it.
    /// Cancelling leaves none open.
    ///
    /// For code that names the type `sqlx::Transaction`, call `sqlx::Acquire::begin(&db)`, which
    /// stays under `max-connections` too.
    #[track_caller]
    pub fn begin(
        &self,
    ) -> impl Future<Output = Result<SqlxTransaction<DB>, Error>> + Send + use<DB> {
        self.transaction(Request::new(), None)
    }

    /// As [`begin`](Self::begin), with a statement of your own, such as `BEGIN IMMEDIATE`.
    #[track_caller]
    pub fn begin_with<S: SqlSafeStr>(
        &self,
        statement: S,
    ) -> impl Future<Output = Result<SqlxTransaction<DB>, Error>> + Send + use<DB, S> {
        self.transaction(Request::new(), Some(statement.into_sql_str()))
    }

    /// A real `sqlx::Pool`, for a library that demands one, such as `PgListener`.
    ///
    /// It is a separate, lazy pool of up to `native-connections`, which is counted in the metrics and
    /// closed at shutdown. Of an adopted pool, it is that pool.
    pub fn native(&self) -> &Pool<DB> {
        self.engine.backend().native.hand_out()
    }

    /// The pool's sizes and counts.
    pub fn stats(&self) -> PoolStats {
        self.engine.stats()
    }

    fn connection<E>(
        &self,
        request: Request,
        patience: Option<Duration>,
        convert: fn(AcquireError) -> E,
    ) -> impl Future<Output = Result<SqlxConnection<DB>, E>> + Send + use<DB, E> {
        let pool = self.clone();
        async move {
            pool.lend(request, patience)
                .await
                .map(|loan| SqlxConnection { loan })
                .map_err(convert)
        }
    }

    fn transaction(
        &self,
        request: Request,
        statement: Option<SqlStr>,
    ) -> impl Future<Output = Result<SqlxTransaction<DB>, Error>> + Send + use<DB> {
        let conn = self.connection(request, None, to_sqlx);
        async move { SqlxTransaction::begin(conn.await?.loan, statement).await }
    }

    pub(crate) async fn lend(
        &self,
        request: Request,
        patience: Option<Duration>,
    ) -> Result<Loan<DB>, AcquireError> {
        let request = patience.map_or(request, |patience| request.timeout(patience));
        if self.engine.backend().native.is_adopted() {
            // Boxed, so that sqlx's large future does not weigh on every other pool's calls.
            return Box::pin(adopted::lend(&self.engine, request, patience)).await;
        }
        self.engine
            .acquire(request)
            .await
            .map(|lease| Loan { lease })
    }
}

/// Lends the connection to sqlx's own `Transaction`, and keeps its slot until that is dropped.
async fn begin_native<DB: Driver>(
    Loan { mut lease }: Loan<DB>,
) -> Result<sqlx::Transaction<'static, DB>, Error> {
    let conn = lease
        .conn
        .take()
        .expect("a loan has its connection")
        .into_pooled();
    let Origin::Own(home) = &lease.origin else {
        // An adopted pool does not say when a connection comes back, so its own size is the limit.
        // Nor would it undo a half-done begin, which is why that runs to its end regardless.
        let begin = tokio::spawn(sqlx::Transaction::begin(conn, None));
        return begin.await.map_err(|_| Error::WorkerCrashed)?;
    };
    let (returned, note_begun) = home.expect_return();
    lease.last_use = LastUse::Unknown;
    tokio::spawn(async move {
        match returned.await {
            Ok(conn) => (lease.conn, lease.last_use) = (Some(conn), LastUse::Clean),
            Err(reason) => lease.last_use = LastUse::Spoilt(reason),
        }
        drop(lease);
    });
    let tx = sqlx::Transaction::begin(conn, None).await?;
    note_begun();
    Ok(tx)
}

impl<'a, DB: Driver> Acquire<'a> for &'_ SqlxPool<DB> {
    type Database = DB;
    type Connection = SqlxConnection<DB>;

    #[track_caller]
    fn acquire(self) -> BoxFuture<'a, Result<SqlxConnection<DB>, Error>> {
        Box::pin(SqlxPool::acquire(self))
    }

    #[track_caller]
    fn begin(self) -> BoxFuture<'a, Result<sqlx::Transaction<'a, DB>, Error>> {
        let conn = SqlxPool::acquire(self);
        Box::pin(async move { begin_native(conn.await?.loan).await })
    }
}

impl<DB: Driver> metapool_core::Pool for SqlxPool<DB> {
    type Guard = SqlxConnection<DB>;

    fn acquire(&self) -> impl Future<Output = Result<Self::Guard, AcquireError>> + Send {
        self.connection(Request::new(), None, |error| error)
    }

    fn acquire_timeout(
        &self,
        timeout: Duration,
    ) -> impl Future<Output = Result<Self::Guard, AcquireError>> + Send {
        self.connection(Request::new(), Some(timeout), |error| error)
    }

    fn try_acquire(&self) -> impl Future<Output = Result<Self::Guard, AcquireError>> + Send {
        self.connection(Request::new().unless_full(), None, |error| error)
    }
}

impl<DB: Driver> Clone for SqlxPool<DB> {
    fn clone(&self) -> Self {
        Self {
            engine: Arc::clone(&self.engine),
        }
    }
}

impl<DB: Driver> fmt::Debug for SqlxPool<DB> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqlxPool")
            .field("name", &self.engine.name())
            .field("database", &DB::NAME)
            .finish()
    }
}
