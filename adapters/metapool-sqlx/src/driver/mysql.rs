//! MySQL and MariaDB.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use sqlx::error::DatabaseError;
use sqlx::mysql::{MySqlConnectOptions, MySqlDatabaseError};
use sqlx::{AssertSqlSafe, Error, Executor, MySql, MySqlConnection, Row};

use super::{Dialect, Driver, Fault, FirstRow, Greeting, expect_results};
use crate::control::Control;
use crate::sql::{Syntax, only_reads};

const ER_NO_SUCH_THREAD: u16 = 1094;

fn number(error: &dyn DatabaseError) -> Option<u16> {
    error.try_downcast_ref().map(MySqlDatabaseError::number)
}

/// Runs `sql`, and says whether the server accepted it.
async fn attempt(conn: &mut MySqlConnection, sql: String) -> Result<bool, Error> {
    match conn.execute(AssertSqlSafe(sql)).await {
        Err(error) if Fault::of::<MySql>(&error) == Fault::Dead => Err(error),
        result => Ok(result.is_ok()),
    }
}

impl Driver for MySql {}

impl Dialect for MySql {
    /// The name of a lock that the session holds for life. A connection id would name a stranger
    /// after a restart or a failover; the holder of this lock never does.
    type Ticket = String;

    const SYNTAX: Syntax = Syntax::MySql;
    /// `autocommit` or `completion_type` can have the next transaction follow by itself.
    const COMMIT_IS_FINAL: bool = false;

    fn with_password(options: MySqlConnectOptions, password: &str) -> Option<MySqlConnectOptions> {
        Some(options.password(password))
    }

    fn unusable(options: MySqlConnectOptions) -> MySqlConnectOptions {
        options.socket("/\0")
    }

    async fn greet(
        conn: &mut MySqlConnection,
        statement_timeout: Option<Duration>,
    ) -> Result<Greeting<String>, Error> {
        let random = RandomState::new();
        let lock = format!(
            "metapool-{:016x}{:016x}",
            random.hash_one(0),
            random.hash_one(1)
        );
        // Without autocommit every statement would open a transaction.
        conn.execute("SET autocommit=1").await?;
        let locked = attempt(conn, format!("DO GET_LOCK('{lock}', 0)")).await?;
        let mut limits_statements = false;
        if let Some(timeout) = statement_timeout {
            let millis = timeout.as_millis().clamp(1, i32::MAX as u128);
            limits_statements =
                attempt(conn, format!("SET max_statement_time={millis}/1000")).await?;
            if !limits_statements {
                // MySQL's counterpart of MariaDB's setting covers only SELECT.
                attempt(conn, format!("SET max_execution_time={millis}")).await?;
            }
        }
        let writable = match Self::is_writable(conn).await {
            // Something that speaks the protocol without having the variable.
            Err(error) if Fault::of::<Self>(&error) == Fault::Other => false,
            result => result?,
        };
        Ok(Greeting {
            ticket: locked.then_some(lock),
            writable,
            limits_statements,
        })
    }

    async fn reset(conn: &mut MySqlConnection) -> Result<(), Error> {
        expect_results::<Self>(conn, "ROLLBACK AND NO CHAIN NO RELEASE;SET autocommit=1", 2).await
    }

    async fn is_writable(conn: &mut MySqlConnection) -> Result<bool, Error> {
        let rows = conn
            .fetch_all("SELECT CAST(@@global.read_only AS CHAR) IN ('0', 'OFF')")
            .await?;
        rows.first().ok_or(Error::RowNotFound)?.try_get_unchecked(0)
    }

    async fn cancel(lock: &String, control: &Control<Self>) -> Result<(), Error> {
        match control
            .run(&format!("KILL CONNECTION IS_USED_LOCK('{lock}')"))
            .await
        {
            Err(Error::Database(error)) if number(&*error) == Some(ER_NO_SUCH_THREAD) => Ok(()),
            Err(error) => Err(error),
            Ok(_) => {
                let alive = format!("SELECT 1 FROM DUAL WHERE IS_USED_LOCK('{lock}')");
                control.repeat_while_rows(&alive).await
            }
        }
    }

    /// The server blocks a host that keeps hanging up before its login (`max_connect_errors`).
    async fn knock(_options: &MySqlConnectOptions) -> bool {
        false
    }

    fn fault(error: &dyn DatabaseError) -> Fault {
        match number(error) {
            // Too many connections: in all, for each user, for this user.
            Some(1040 | 1203 | 1226) => Fault::Full,
            // 1290 is for any option that forbids a statement.
            Some(1290) if error.message().contains("read-only") => Fault::ReadOnly,
            Some(1792 | 1836) => Fault::ReadOnly,
            // Shutting down, aborted, killed, idle for too long.
            Some(1053 | 1152 | 1927 | 4031) => Fault::Dead,
            _ => Fault::Other,
        }
    }

    fn first_row(sql: &str) -> FirstRow {
        if only_reads(sql) {
            FirstRow::Peek
        } else {
            FirstRow::Drain
        }
    }
}
