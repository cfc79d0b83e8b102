//! Running our own scripts.

use std::pin::pin;

use redis::{Cmd, FromRedisValue, RedisResult, ServerErrorKind, Value};
use tokio::time::Instant;

use crate::connection::{Connection, Link};

/// A Lua script. Unlike `redis::Script` it runs on one given link, and falls back on `EVAL`, which
/// needs no second step and in a cluster involves only the key's own node.
#[derive(Debug)]
pub(crate) struct Script {
    source: &'static str,
    hash: String,
}

impl Script {
    pub(crate) fn new(source: &'static str) -> Self {
        Self {
            source,
            hash: sha1_smol::Sha1::from(source).digest().to_string(),
        }
    }

    /// `fill` adds the number of keys, the keys and the arguments.
    pub(crate) async fn run<T: FromRedisValue>(
        &self,
        connection: &Connection,
        link: &Link,
        deadline: Instant,
        fill: impl Fn(&mut Cmd) -> &mut Cmd,
    ) -> RedisResult<T> {
        let mut socket = link.connection();
        let mut command = Cmd::with_capacity(12, 512);
        fill(command.arg("EVALSHA").arg(&self.hash));
        let mut reply = connection
            .answer(link, deadline, pin!(socket.send_packed_command(&command)))
            .await?;
        // The server did not have the script, so it certainly has not run.
        if matches!(&reply, Value::ServerError(error) if error.kind() == Some(ServerErrorKind::NoScript))
        {
            command.clear();
            fill(command.arg("EVAL").arg(self.source));
            reply = connection
                .answer(link, deadline, pin!(socket.send_packed_command(&command)))
                .await?;
        }
        Ok(redis::from_redis_value(reply.extract_error()?)?)
    }
}
