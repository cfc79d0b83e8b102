//! Where to connect, with today's password, and how to set a new connection up.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::future::BoxFuture;
use metapool_core::{BoxError, Secret};
use sqlx::{ConnectOptions, Error, Pool};
use tokio::io::AsyncReadExt;

use crate::driver::{Dialect, Greeting, OptionsOf};

/// Far more than any token; it stops a wrong path from being read for ever.
const LONGEST_PASSWORD: u64 = 64 * 1024;

pub(crate) type Provider =
    Box<dyn Fn() -> BoxFuture<'static, Result<Secret, BoxError>> + Send + Sync>;

pub(crate) type AfterConnect<DB> = Box<
    dyn for<'c> Fn(&'c mut <DB as sqlx::Database>::Connection) -> BoxFuture<'c, Result<(), Error>>
        + Send
        + Sync,
>;

/// Where a password comes from, each time that one is needed.
pub(crate) enum Password<DB: Dialect> {
    /// It is in the options, or there is none.
    Fixed,
    File(PathBuf),
    Provider(Provider),
    /// An adopted pool's owner sets it there, and may change it.
    Adopted(Pool<DB>),
}

pub(crate) struct Connector<DB: Dialect> {
    pub(crate) options: OptionsOf<DB>,
    pub(crate) password: Password<DB>,
    pub(crate) after_connect: Option<AfterConnect<DB>>,
}

impl<DB: Dialect> Connector<DB> {
    /// The options for a connection that is opened now.
    pub(crate) async fn current_options(&self) -> Result<OptionsOf<DB>, Error> {
        let password = match &self.password {
            Password::Fixed => return Ok(self.options.clone()),
            Password::Adopted(pool) => return Ok((*pool.connect_options()).clone()),
            Password::File(path) => read_password(path).await.map_err(|error| {
                Error::Configuration(
                    format!("cannot read `password-file` {path:?}: {error}").into(),
                )
            })?,
            Password::Provider(provide) => provide().await.map_err(|error| {
                let cause = metapool_core::describe(&*error);
                Error::Configuration(format!("the password provider failed: {cause}").into())
            })?,
        };
        DB::with_password(self.options.clone(), password.expose())
            .ok_or_else(|| Error::Configuration("this database takes no password".into()))
    }

    /// A connection that belongs to no pool and has not been set up.
    pub(crate) async fn connect(&self) -> Result<DB::Connection, Error> {
        self.current_options().await?.connect().await
    }

    /// Readies a new connection for callers.
    pub(crate) async fn set_up(
        &self,
        conn: &mut DB::Connection,
        statement_timeout: Option<Duration>,
    ) -> Result<Greeting<DB::Ticket>, Error> {
        let greeting = DB::greet(conn, statement_timeout).await?;
        if let Some(after_connect) = &self.after_connect {
            after_connect(conn).await?;
            DB::reset(conn).await?;
        }
        Ok(greeting)
    }
}

async fn read_password(path: &Path) -> io::Result<Secret> {
    let mut text = String::new();
    let file = tokio::fs::File::open(path).await?;
    if file
        .take(LONGEST_PASSWORD + 1)
        .read_to_string(&mut text)
        .await? as u64
        > LONGEST_PASSWORD
    {
        return Err(io::Error::other(format!(
            "it is over {LONGEST_PASSWORD} bytes long"
        )));
    }
    Ok(text.trim_end_matches(['\r', '\n']).into())
}
