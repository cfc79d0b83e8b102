//! The connection and the transaction that a caller holds.

use std::fmt;
use std::ops::{Deref, DerefMut};

use async_stream::stream;
use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use sqlx::{Acquire, Connection, Describe, Error, Execute, Executor, SqlStr};
use sqlx_core::transaction::TransactionManager;

use crate::Driver;
use crate::driver::{Statement, Step};
use crate::loan::Loan;
use crate::server::LastUse;

/// A connection on loan from a [`SqlxPool`](crate::SqlxPool). It derefs to sqlx's own.
///
/// Run statements on `&mut conn`, or on `&mut *conn` as with sqlx. Dropping it, on any thread, gives
/// the connection back: a transaction that was left open is rolled back before anyone else gets it.
/// Other session state, such as `SET` and temporary tables, stays, as it does in sqlx's pool.
#[must_use = "dropping a connection gives it back"]
pub struct SqlxConnection<DB: Driver> {
    pub(crate) loan: Loan<DB>,
}

impl<DB: Driver> SqlxConnection<DB> {
    /// Closes the connection instead of giving it back, along with any session state.
    pub fn discard(mut self) {
        self.loan.lease.unwanted = true;
    }

    /// Takes the connection out of the pool for good. It no longer counts towards `max-connections`.
    pub fn detach(self) -> DB::Connection {
        let session = self.loan.lease.detach();
        session
            .conn
            .expect("a loan has its connection")
            .into_pooled()
            .detach()
    }
}

/// A transaction from [`SqlxPool::begin`](crate::SqlxPool::begin). It derefs to sqlx's connection.
///
/// Run statements on `&mut tx`, or on `&mut *tx` as with sqlx. Dropping it rolls it back.
#[must_use = "dropping a transaction rolls it back"]
pub struct SqlxTransaction<DB: Driver> {
    loan: Loan<DB>,
    /// Whether it is still to be rolled back. sqlx's depth cannot tell: after a cancelled commit, its
    /// SQLite driver waits for that rollback, and would swallow the next borrower's in its place.
    open: bool,
}

impl<DB: Driver> SqlxTransaction<DB> {
    pub(crate) async fn begin(loan: Loan<DB>, statement: Option<SqlStr>) -> Result<Self, Error> {
        let mut tx = Self { loan, open: true };
        DB::TransactionManager::begin(tx.loan.conn(), statement)
            .await
            .map_err(|error| tx.loan.note(error))?;
        Ok(tx)
    }

    /// Commits. If this is cancelled, the transaction may have committed or not.
    pub async fn commit(mut self) -> Result<(), Error> {
        DB::TransactionManager::commit(self.loan.conn())
            .await
            .map_err(|error| self.loan.note(error))?;
        self.open = false;
        if !self.is_in_transaction() {
            self.loan.end(LastUse::Committed);
        }
        Ok(())
    }

    /// Rolls back. If this is cancelled, the pool finishes the job.
    pub async fn rollback(mut self) -> Result<(), Error> {
        DB::TransactionManager::rollback(self.loan.conn())
            .await
            .map_err(|error| self.loan.note(error))?;
        self.open = false;
        Ok(())
    }
}

impl<DB: Driver> Drop for SqlxTransaction<DB> {
    fn drop(&mut self) {
        if self.open {
            DB::TransactionManager::start_rollback(self.loan.send());
        }
    }
}

/// What both guards are: a connection, an executor, and something to begin a transaction on.
macro_rules! guard {
    ($guard:ident) => {
        impl<DB: Driver> $guard<DB> {
            /// Says that this will be held for long, so that it is not reported as a leak.
            pub fn mark_long_running(&mut self) {
                self.loan.lease.mark_long_running();
            }
        }

        impl<DB: Driver> Deref for $guard<DB> {
            type Target = DB::Connection;

            fn deref(&self) -> &DB::Connection {
                self.loan.peek()
            }
        }

        impl<DB: Driver> DerefMut for $guard<DB> {
            fn deref_mut(&mut self) -> &mut DB::Connection {
                self.loan.conn()
            }
        }

        impl<DB: Driver> AsMut<DB::Connection> for $guard<DB> {
            fn as_mut(&mut self) -> &mut DB::Connection {
                self
            }
        }

        impl<DB: Driver> fmt::Debug for $guard<DB> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($guard)).finish_non_exhaustive()
            }
        }

        impl<'c, DB: Driver> Acquire<'c> for &'c mut $guard<DB> {
            type Database = DB;
            type Connection = &'c mut DB::Connection;

            fn acquire(self) -> BoxFuture<'c, Result<Self::Connection, Error>> {
                Box::pin(std::future::ready(Ok(self.loan.conn())))
            }

            fn begin(self) -> BoxFuture<'c, Result<sqlx::Transaction<'c, DB>, Error>> {
                Box::pin(self.loan.conn().begin())
            }
        }

        impl<'c, DB: Driver> Executor<'c> for &'c mut $guard<DB> {
            type Database = DB;

            fn fetch_many<'e, 'q: 'e, E>(self, query: E) -> BoxStream<'e, Result<Step<DB>, Error>>
            where
                'c: 'e,
                E: 'q + Execute<'q, DB>,
            {
                all_steps(&mut self.loan, Statement::new(query))
            }

            fn fetch_optional<'e, 'q: 'e, E>(
                self,
                query: E,
            ) -> BoxFuture<'e, Result<Option<DB::Row>, Error>>
            where
                'c: 'e,
                E: 'q + Execute<'q, DB>,
            {
                let statement = Statement::new(query);
                Box::pin(async move { Ok(self.loan.first_row(statement).await?.0) })
            }

            fn prepare_with<'e>(
                self,
                sql: SqlStr,
                parameters: &'e [DB::TypeInfo],
            ) -> BoxFuture<'e, Result<DB::Statement, Error>>
            where
                'c: 'e,
            {
                Box::pin(self.loan.prepare(sql, parameters))
            }

            fn describe<'e>(self, sql: SqlStr) -> BoxFuture<'e, Result<Describe<DB>, Error>>
            where
                'c: 'e,
            {
                Box::pin(self.loan.inspect(sql))
            }
        }
    };
}

guard!(SqlxConnection);
guard!(SqlxTransaction);

fn all_steps<DB: Driver>(
    loan: &mut Loan<DB>,
    statement: Statement<DB>,
) -> BoxStream<'_, Result<Step<DB>, Error>> {
    Box::pin(stream! {
        let mut reply = DB::run(loan.send(), statement);
        let failure = loop {
            match reply.next().await {
                Some(Ok(step)) => yield Ok(step),
                Some(Err(error)) => break Some(error),
                None => break None,
            }
        };
        drop(reply);
        match failure {
            Some(error) => yield Err(loan.note(error)),
            None => loan.read_to_end(),
        }
    })
}
