//! PostgreSQL.

use std::io;
use std::time::Duration;

use sqlx::error::DatabaseError;
use sqlx::postgres::{PgConnectOptions, PgDatabaseError, PgSeverity};
use sqlx::{AssertSqlSafe, Connection, Error, Executor, PgConnection, Postgres, Row};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::{Dialect, Driver, Fault, FirstRow, Greeting, expect_results};
use crate::control::Control;
use crate::sql::Syntax;

/// The last column tells a server from a pooler. sqlx names these four settings in its startup
/// packet, so a backend that is ours alone has them from the `client`. A pooler opens its backends
/// itself, and replays the settings with `SET` or drops them.
const GREETING: &str = "SELECT pg_backend_pid(), \
    (SELECT (extract(epoch FROM backend_start) * 1000000)::int8 \
        FROM pg_stat_get_activity(pg_backend_pid())), \
    current_setting('transaction_read_only') = 'off', \
    (SELECT count(*) = 4 FROM pg_settings WHERE source = 'client' \
        AND name IN ('DateStyle', 'TimeZone', 'client_encoding', 'extra_float_digits'))";

/// A pid is reused, and means another process on another server; with its start time it is not.
#[derive(Clone, Debug)]
pub struct Backend {
    pid: i32,
    started_micros: i64,
}

impl Driver for Postgres {}

impl Dialect for Postgres {
    type Ticket = Backend;

    const SYNTAX: Syntax = Syntax::Postgres;
    const COMMIT_IS_FINAL: bool = true;

    fn with_password(options: PgConnectOptions, password: &str) -> Option<PgConnectOptions> {
        Some(options.password(password))
    }

    fn unusable(options: PgConnectOptions) -> PgConnectOptions {
        options.socket("/\0")
    }

    async fn greet(
        conn: &mut PgConnection,
        statement_timeout: Option<Duration>,
    ) -> Result<Greeting<Backend>, Error> {
        let row = match conn.fetch_one(GREETING).await {
            Ok(row) => row,
            // Something that speaks the protocol without being PostgreSQL.
            Err(error) if Fault::of::<Self>(&error) == Fault::Other => {
                conn.ping().await?;
                return Ok(Greeting {
                    ticket: None,
                    writable: false,
                    limits_statements: false,
                });
            }
            Err(error) => return Err(error),
        };
        let direct: bool = row.try_get(3)?;
        // Behind a pooler the setting would land on whichever backend is free, for strangers too.
        if let Some(timeout) = statement_timeout.filter(|_| direct) {
            let millis = timeout.as_millis().clamp(1, i32::MAX as u128);
            conn.execute(AssertSqlSafe(format!("SET statement_timeout = {millis}")))
                .await?;
        }
        let pid = row.try_get_unchecked(0)?;
        let started: Option<i64> = row.try_get(1)?;
        Ok(Greeting {
            ticket: started.filter(|_| direct).map(|started_micros| Backend {
                pid,
                started_micros,
            }),
            writable: row.try_get(2)?,
            limits_statements: direct,
        })
    }

    async fn reset(conn: &mut PgConnection) -> Result<(), Error> {
        // A bare ROLLBACK would log a warning on both sides whenever all was well. This warns only
        // when a transaction really was left open.
        match expect_results::<Self>(conn, "BEGIN;ROLLBACK", 2).await {
            Err(Error::Database(error)) if error.code().as_deref() == Some("25P02") => {
                expect_results::<Self>(conn, "ROLLBACK;BEGIN;ROLLBACK", 3).await
            }
            result => result,
        }
    }

    async fn is_writable(conn: &mut PgConnection) -> Result<bool, Error> {
        Ok(conn
            .fetch_one("SHOW transaction_read_only")
            .await?
            .try_get::<&str, _>(0)?
            == "off")
    }

    /// Terminates rather than cancels: a cancel is lost between two statements, and can be caught.
    async fn cancel(backend: &Backend, control: &Control<Self>) -> Result<(), Error> {
        let Backend {
            pid,
            started_micros,
        } = backend;
        let sql = format!(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_get_activity({pid}) \
             WHERE (extract(epoch FROM backend_start) * 1000000)::int8 = {started_micros}"
        );
        control.repeat_while_rows(&sql).await
    }

    /// Asks for GSS encryption, to which the server answers one byte before any login.
    async fn knock(options: &PgConnectOptions) -> bool {
        async fn ask(socket: io::Result<impl AsyncRead + AsyncWrite + Unpin>) -> io::Result<u8> {
            const GSSENC_REQUEST: [u8; 8] = [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x30];
            let mut socket = socket?;
            socket.write_all(&GSSENC_REQUEST).await?;
            socket.read_u8().await
        }

        let (host, port) = (options.get_host(), options.get_port());
        #[cfg(unix)]
        if let Some(directory) = options
            .get_socket()
            .cloned()
            .or_else(|| host.starts_with('/').then(|| host.into()))
        {
            let path = directory.join(format!(".s.PGSQL.{port}"));
            return ask(tokio::net::UnixStream::connect(path).await)
                .await
                .is_ok();
        }
        ask(tokio::net::TcpStream::connect((host.trim_matches(['[', ']']), port)).await)
            .await
            .is_ok()
    }

    fn fault(error: &dyn DatabaseError) -> Fault {
        let Some(error) = error.try_downcast_ref::<PgDatabaseError>() else {
            return Fault::Other;
        };
        match (error.code(), error.severity()) {
            ("53300", _) => Fault::Full,
            // PgBouncer sends every error under this one code.
            ("08P01", _) if error.message().starts_with("no more connections") => Fault::Full,
            ("25006", _) => Fault::ReadOnly,
            (_, PgSeverity::Fatal | PgSeverity::Panic) => Fault::Dead,
            _ => Fault::Other,
        }
    }

    fn first_row(_sql: &str) -> FirstRow {
        FirstRow::Native
    }
}
