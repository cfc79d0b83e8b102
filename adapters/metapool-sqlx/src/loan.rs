//! A connection in a caller's hands, and the record of how its use ended.

use std::fmt;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use metapool_gate::{Engine, Lease, Reason};
use sqlx::{Describe, Error, SqlStr};
use tokio::time::timeout;

use crate::backend::{Datasource, Origin};
use crate::driver::{Dialect, Fault, FirstRow, Statement};
use crate::server::LastUse;
use crate::sql::{Syntax, redact};

const LENT: &str = "a loan has its connection";

pub(crate) struct Loan<DB: Dialect> {
    pub(crate) lease: Lease<Datasource<DB>>,
}

impl<DB: Dialect> Loan<DB> {
    pub(crate) fn peek(&self) -> &DB::Connection {
        self.lease.conn.as_ref().expect(LENT)
    }

    /// The connection. Whatever is done with it counts as unfinished until [`Self::end`] says otherwise.
    pub(crate) fn conn(&mut self) -> &mut DB::Connection {
        self.end(LastUse::Unknown);
        self.lease.conn.as_mut().expect(LENT)
    }

    /// As [`Self::conn`], for a statement whose reply counts as unread until [`Self::read_to_end`].
    pub(crate) fn send(&mut self) -> &mut DB::Connection {
        self.lease.mid_reply = true;
        self.conn()
    }

    pub(crate) fn read_to_end(&mut self) {
        self.lease.mid_reply = false;
    }

    /// Records how the last use ended. Nothing makes a spoilt connection good again.
    pub(crate) fn end(&mut self, last_use: LastUse) {
        if !matches!(self.lease.last_use, LastUse::Spoilt(_)) {
            self.lease.last_use = last_use;
        }
    }

    /// Shows `sql` among the holders. Its literals are removed when someone looks.
    pub(crate) fn describe(&mut self, sql: &SqlStr) {
        Lease::describe(&mut self.lease, Arc::new(Redacted(sql.clone(), DB::SYNTAX)));
    }

    /// Draws the pool's conclusions from a statement's failure, and hands it on.
    pub(crate) fn note(&mut self, error: Error) -> Error {
        self.read_to_end();
        match Fault::of::<DB>(&error) {
            Fault::Dead => {
                self.end(LastUse::Spoilt(Reason::Broken));
                Lease::note_failure(&self.lease);
                let engine = Engine::of(&self.lease);
                engine.doubt();
                engine.note_error(error.to_string());
            }
            Fault::ReadOnly => {
                let engine = Engine::of(&self.lease);
                engine.backend().server.failover.saw_read_only();
                Datasource::refresh_if_demoted(&engine);
            }
            Fault::Full | Fault::Other => {}
        }
        error
    }

    /// How long the client lets a statement on the handle run.
    pub(crate) fn statement_limit(&self) -> Option<Duration> {
        match &self.lease.origin {
            Origin::Own(home) => home.profile().statement_limit,
            Origin::Adopted { .. } => Engine::backend_of(&self.lease)
                .server
                .settings
                .read()
                .statement_limit(),
        }
    }

    /// Gives up on a statement that outlasted its limit.
    pub(crate) fn time_out(&mut self) -> Error {
        if matches!(self.lease.origin, Origin::Own(_)) {
            self.end(LastUse::Spoilt(Reason::Cancelled));
        }
        Lease::note_failure(&self.lease);
        Error::Io(io::Error::new(
            io::ErrorKind::TimedOut,
            "the statement outlasted `statement-timeout`",
        ))
    }

    /// Runs a statement for its first row, and also says whether its whole reply was read.
    pub(crate) async fn first_row(
        &mut self,
        statement: Statement<DB>,
    ) -> Result<(Option<DB::Row>, bool), Error> {
        let how = DB::first_row(statement.sql.as_str());
        let conn = self.send();
        let result = async {
            if how == FirstRow::Native {
                return Ok((DB::run_optional(conn, statement).await?, true));
            }
            let mut reply = DB::run(conn, statement);
            let mut first = None;
            while let Some(step) = reply.try_next().await? {
                match (step.right(), &first) {
                    (Some(row), None) => first = Some(row),
                    (Some(_), Some(_)) if how == FirstRow::Peek => return Ok((first, false)),
                    _ => {}
                }
            }
            Ok((first, true))
        };
        let (row, whole) = result.await.map_err(|error| self.note(error))?;
        self.lease.mid_reply = !whole;
        Ok((row, whole))
    }

    pub(crate) async fn prepare(
        &mut self,
        sql: SqlStr,
        parameters: &[DB::TypeInfo],
    ) -> Result<DB::Statement, Error> {
        DB::run_prepare(self.conn(), sql, parameters)
            .await
            .map_err(|error| self.note(error))
    }

    pub(crate) async fn inspect(&mut self, sql: SqlStr) -> Result<Describe<DB>, Error> {
        DB::run_describe(self.conn(), sql)
            .await
            .map_err(|error| self.note(error))
    }
}

/// Runs `work` for up to `limit`, if there is one.
pub(crate) async fn within<T>(limit: Option<Duration>, work: impl Future<Output = T>) -> Option<T> {
    match limit {
        Some(limit) => timeout(limit, work).await.ok(),
        None => Some(work.await),
    }
}

struct Redacted(SqlStr, Syntax);

impl fmt::Display for Redacted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&redact(self.0.as_str(), self.1))
    }
}
