//! Statements that run straight on the handle.

use async_stream::stream;
use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use metapool_gate::{Lease, Request};
use sqlx::{Describe, Either, Error, Execute, Executor, SqlStr};
use tokio::time::Instant;

use crate::driver::{Statement, Step};
use crate::error::to_sqlx;
use crate::loan::{Loan, within};
use crate::server::LastUse;
use crate::sql::is_self_contained;
use crate::{Driver, SqlxPool};

/// The loan for one statement. A caller that leaves before any answer has most likely timed out, and
/// that counts as a failure, so that the autopilot does not take it for a quick success.
struct Call<DB: Driver> {
    loan: Loan<DB>,
    answered: bool,
}

impl<DB: Driver> Drop for Call<DB> {
    fn drop(&mut self) {
        if !self.answered {
            Lease::note_failure(&self.loan.lease);
        }
    }
}

impl<DB: Driver> SqlxPool<DB> {
    /// The caller is somewhere inside sqlx, so the holder is known by its span and its SQL.
    async fn lend_for(&self, sql: &SqlStr) -> Result<Loan<DB>, Error> {
        let mut loan = self.lend(Request::at(None), None).await.map_err(to_sqlx)?;
        loan.describe(sql);
        Ok(loan)
    }

    /// Runs a statement, and yields what `pick` wants of its reply.
    fn steps<T: Send + 'static>(
        &self,
        statement: Statement<DB>,
        pick: impl Fn(Step<DB>) -> Option<T> + Send + 'static,
    ) -> BoxStream<'static, Result<T, Error>> {
        let pool = self.clone();
        Box::pin(stream! {
            let failure = match pool.lend_for(&statement.sql).await {
                Err(error) => error,
                Ok(loan) => {
                    let Call { loan, answered } = &mut Call { loan, answered: false };
                    let last_use = after(&statement.sql);
                    // Only the time spent waiting for the database counts, not the reader's own.
                    let mut budget = loan.statement_limit();
                    let mut reply = DB::run(loan.send(), statement);
                    let end = loop {
                        let next = match &mut budget {
                            None => reply.next().await,
                            Some(left) if left.is_zero() => break None,
                            Some(left) => {
                                let asked = Instant::now();
                                let Some(next) = within(Some(*left), reply.next()).await else { break None };
                                *left = left.saturating_sub(asked.elapsed());
                                next
                            }
                        };
                        *answered = true;
                        match next {
                            Some(Ok(step)) => {
                                if let Some(item) = pick(step) {
                                    yield Ok(item);
                                }
                            }
                            Some(Err(error)) => break Some(Err(error)),
                            None => break Some(Ok(())),
                        }
                    };
                    drop(reply);
                    *answered = true;
                    match end {
                        Some(Ok(())) => {
                            loan.read_to_end();
                            return loan.end(last_use);
                        }
                        Some(Err(error)) => loan.note(error),
                        None => loan.time_out(),
                    }
                }
            };
            // The connection is back by now, even if the stream is never polled again.
            yield Err(failure);
        })
    }
}

/// How a use ends once the whole reply to `sql` has been read without an error.
fn after(sql: &SqlStr) -> LastUse {
    if is_self_contained(sql.as_str()) {
        LastUse::Clean
    } else {
        LastUse::Unknown
    }
}

/// Each call borrows a connection for one statement, which is sent at most once.
///
/// Cancelling a call that is still waiting gives up its place. A statement that has been sent goes on
/// for `cancel-after`, and is then ended on the server; as with sqlx, it may have taken effect.
impl<'p, DB: Driver> Executor<'p> for &'_ SqlxPool<DB> {
    type Database = DB;

    fn fetch_many<'e, 'q: 'e, E>(self, query: E) -> BoxStream<'e, Result<Step<DB>, Error>>
    where
        E: 'q + Execute<'q, DB>,
    {
        self.steps(Statement::new(query), Some)
    }

    fn fetch<'e, 'q: 'e, E>(self, query: E) -> BoxStream<'e, Result<DB::Row, Error>>
    where
        E: 'q + Execute<'q, DB>,
    {
        self.steps(Statement::new(query), Either::right)
    }

    fn execute_many<'e, 'q: 'e, E>(self, query: E) -> BoxStream<'e, Result<DB::QueryResult, Error>>
    where
        E: 'q + Execute<'q, DB>,
    {
        self.steps(Statement::new(query), Either::left)
    }

    fn fetch_optional<'e, 'q: 'e, E>(
        self,
        query: E,
    ) -> BoxFuture<'e, Result<Option<DB::Row>, Error>>
    where
        E: 'q + Execute<'q, DB>,
    {
        let (pool, statement) = (self.clone(), Statement::new(query));
        Box::pin(async move {
            let loan = pool.lend_for(&statement.sql).await?;
            let Call { loan, answered } = &mut Call {
                loan,
                answered: false,
            };
            let last_use = after(&statement.sql);
            let result = within(loan.statement_limit(), loan.first_row(statement)).await;
            *answered = true;
            let Some(result) = result else {
                return Err(loan.time_out());
            };
            let (row, read_to_end) = result?;
            if read_to_end {
                loan.end(last_use);
            }
            Ok(row)
        })
    }

    fn prepare_with<'e>(
        self,
        sql: SqlStr,
        parameters: &'e [DB::TypeInfo],
    ) -> BoxFuture<'e, Result<DB::Statement, Error>>
    where
        'p: 'e,
    {
        let pool = self.clone();
        Box::pin(async move { pool.lend_for(&sql).await?.prepare(sql, parameters).await })
    }

    fn describe<'e>(self, sql: SqlStr) -> BoxFuture<'e, Result<Describe<DB>, Error>> {
        let pool = self.clone();
        Box::pin(async move { pool.lend_for(&sql).await?.inspect(sql).await })
    }
}
