//! The handle of a `redis` resource.

mod resource;
mod settings;

use std::{fmt, io, pin::pin, sync::Arc};

use metapool_core::{AcquireError, AcquireErrorKind, Options};
use metapool_gate::{Gate, Permit, Request};
use redis::{
    Arg, Cmd, ErrorKind, Pipeline, RedisError, RedisFuture, RedisResult, Value, aio::ConnectionLike,
};
use tokio::time::Instant;

pub use self::settings::{RedisBuilder, RedisFactory, RedisSettings};
use crate::connection::{Connection, Link, WhenDown};

/// One multiplexed connection to Redis, shared by all its clones.
///
/// It is a [`ConnectionLike`], so it takes the `redis` crate's commands, pipelines and scripts.
/// `command-timeout` covers a whole call: the wait for a slot, for a reconnect, and for the answer.
///
/// A command is never sent twice. One that fails with an I/O error or is cancelled may have run.
///
/// Commands that would change the connection for its other users are refused: `SELECT`, `WATCH`,
/// `SUBSCRIBE` and the like, and `MULTI` outside a pipeline. A blocking command holds up every
/// command behind it, lock renewals too, so give those a `redis` resource of their own.
#[derive(Clone)]
pub struct RedisClient(Arc<Inner>);

struct Inner {
    connection: Arc<Connection>,
    gate: Gate,
}

/// The right to send a command.
pub(crate) struct Turn {
    pub(crate) link: Arc<Link>,
    pub(crate) deadline: Instant,
    _permit: Permit,
}

impl RedisClient {
    /// Begins a `redis` resource named `name`.
    pub fn builder(name: impl Into<String>) -> RedisBuilder {
        RedisBuilder {
            name: name.into(),
            settings: RedisSettings::default(),
            options: Options::default(),
        }
    }

    pub(crate) fn connection(&self) -> &Connection {
        &self.0.connection
    }

    /// Waits for a slot and a live link. After an error, nothing has been sent.
    pub(crate) async fn turn(&self, when_down: WhenDown) -> RedisResult<Turn> {
        let Inner { connection, gate } = &*self.0;
        let deadline = connection.deadline();
        // The caller is out of sight, behind the `redis` crate's own futures.
        let request = Request::at(None);
        let permit = gate.acquire(request).await.map_err(not_admitted)?;
        let link = connection.link(deadline, when_down).await?;
        Ok(Turn {
            link,
            deadline,
            _permit: permit,
        })
    }
}

impl ConnectionLike for RedisClient {
    fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
        Box::pin(async move {
            check_shareable([command])?;
            let turn = self.turn(WhenDown::Wait).await?;
            let mut socket = turn.link.connection();
            self.connection()
                .answer(
                    &turn.link,
                    turn.deadline,
                    pin!(socket.send_packed_command(command)),
                )
                .await
        })
    }

    fn req_packed_commands<'a>(
        &'a mut self,
        pipeline: &'a Pipeline,
        offset: usize,
        count: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        Box::pin(async move {
            check_shareable(pipeline.cmd_iter())?;
            let turn = self.turn(WhenDown::Wait).await?;
            let mut socket = turn.link.connection();
            let sent = pin!(socket.send_packed_commands(pipeline, offset, count));
            self.connection()
                .answer(&turn.link, turn.deadline, sent)
                .await
        })
    }

    fn get_db(&self) -> i64 {
        self.connection().db()
    }
}

impl fmt::Debug for RedisClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RedisClient")
            .field(&self.connection().name)
            .finish()
    }
}

fn not_admitted(error: AcquireError) -> RedisError {
    match error.kind() {
        AcquireErrorKind::Busy => io::Error::new(io::ErrorKind::TimedOut, error).into(),
        _ => (
            ErrorKind::Client,
            "the command was not sent",
            error.to_string(),
        )
            .into(),
    }
}

/// Refuses commands, to be sent together, that would leave the connection changed for others.
fn check_shareable<'a>(commands: impl IntoIterator<Item = &'a Cmd>) -> RedisResult<()> {
    const UNSHAREABLE: [&str; 16] = [
        "AUTH",
        "HELLO",
        "MONITOR",
        "PSUBSCRIBE",
        "PSYNC",
        "PUNSUBSCRIBE",
        "QUIT",
        "REPLCONF",
        "RESET",
        "SELECT",
        "SSUBSCRIBE",
        "SUBSCRIBE",
        "SUNSUBSCRIBE",
        "SYNC",
        "UNSUBSCRIBE",
        "WATCH",
    ];
    let refuse = |name: &str| {
        let detail = format!("{name} would affect its other users");
        Err((ErrorKind::Client, "the connection is shared", detail).into())
    };
    let mut in_transaction = false;
    for command in commands {
        let is = |index, word: &str| matches!(command.args_iter().nth(index), Some(Arg::Simple(arg)) if arg.eq_ignore_ascii_case(word.as_bytes()));
        let name = match command.args_iter().next() {
            Some(Arg::Simple(name)) => name,
            Some(_) => continue,
            // Redis does not answer it, so every later answer would go to the wrong caller.
            None => return refuse("an empty command"),
        };
        let named = |word: &str| name.eq_ignore_ascii_case(word.as_bytes());
        if let Some(name) = UNSHAREABLE.into_iter().find(|word| named(word)) {
            return refuse(name);
        } else if named("CLIENT") && is(1, "REPLY") {
            return refuse("CLIENT REPLY");
        }
        in_transaction = named("MULTI") || in_transaction && !named("EXEC") && !named("DISCARD");
    }
    if in_transaction {
        refuse("a MULTI that its pipeline does not end")
    } else {
        Ok(())
    }
}
