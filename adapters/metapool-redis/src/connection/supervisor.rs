//! The task that keeps one good link in place.

use std::{future::pending, io, sync::Arc, time::Duration};

use redis::{AsyncConnectionConfig, ErrorKind, RedisError, RedisResult, Value};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::{
    Connection, Link, Trouble, endpoint,
    sentinel::{Primary, Sentinels},
    timed_out,
};

/// A link that has been quiet this long is pinged.
const HEARTBEAT: Duration = Duration::from_secs(1);
/// However short `command-timeout` is, a link gets this long to show life.
const LEAST_PATIENCE: Duration = Duration::from_secs(1);
const FIRST_BACKOFF: Duration = Duration::from_millis(25);
const LONGEST_BACKOFF: Duration = Duration::from_millis(500);
/// A server that stays a replica is reconnected to no more often than this.
const REPLICA_PAUSE: Duration = Duration::from_millis(500);

pub(super) struct Supervisor {
    connection: Arc<Connection>,
    sentinels: Option<Sentinels>,
    primary: Option<Primary>,
}

impl Supervisor {
    pub(super) fn new(connection: Arc<Connection>) -> Self {
        let service = connection
            .endpoint
            .host()
            .filter(|_| !connection.sentinels.is_empty());
        let sentinels = service.map(|service| Sentinels::new(service, &connection.sentinels));
        Self {
            connection,
            sentinels,
            primary: None,
        }
    }

    /// Makes one attempt to connect, and publishes the outcome.
    pub(super) async fn connect(&mut self) -> RedisResult<Arc<Link>> {
        let outcome = self.dial().await.map(Arc::new);
        match &outcome {
            Ok(link) => self.connection.link_up(link),
            Err(error) => {
                // Sentinels that were set up afresh count their epochs from 0 again.
                self.primary = None;
                self.connection
                    .set_trouble(Some(Trouble::Down(error.clone())));
            }
        }
        outcome
    }

    /// Replaces `link` whenever it goes bad, whatever the reason, and never gives up.
    pub(super) async fn run(mut self, mut link: Arc<Link>) {
        loop {
            let opened = Instant::now();
            let reason = self.watch(&link).await;
            tracing::warn!(
                resource = &*self.connection.name,
                reason,
                "reconnecting to Redis"
            );
            self.connection.link_down();
            // Commands in flight keep a retired link open until they have their answers.
            drop(link);

            let mut backoff = FIRST_BACKOFF;
            sleep_until(opened + backoff).await;
            link = loop {
                if let Ok(link) = self.connect().await {
                    break link;
                }
                sleep(backoff.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
                backoff = (backoff * 2).min(LONGEST_BACKOFF);
            };
            tracing::info!(resource = &*self.connection.name, "reconnected to Redis");
        }
    }

    async fn dial(&mut self) -> RedisResult<Link> {
        let connection = &self.connection;
        let settings = &connection.settings;
        let mut target = connection.endpoint.clone();
        if let Some(sentinels) = &mut self.sentinels {
            let found = sentinels.primary(connection).await?;
            // This time only a stale sentinel may have answered.
            let known = self
                .primary
                .take()
                .filter(|known| known.epoch > found.epoch);
            let primary = self.primary.insert(known.unwrap_or(found));
            target = target.at(primary.address.clone());
        }
        if let Some(password) = &settings.password {
            target.login = target.login.set_password(password.expose());
        } else if let Some(path) = &settings.password_file {
            let password = String::from_utf8(endpoint::read("password-file", path).await?)
                .map_err(|_| io::Error::other("`password-file` is not UTF-8"))?;
            target.login = target
                .login
                .set_password(password.trim_end_matches(['\r', '\n']));
        }

        let listeners = Arc::clone(&connection.listeners);
        let config = AsyncConnectionConfig::new().set_push_sender(move |push| {
            listeners.deliver(push);
            Ok::<_, ()>(())
        });
        let attempt = async {
            let link = target.dial(settings, config, &connection.closed).await?;
            // A server that is still loading its data accepts a login, but not this.
            link.ask(&redis::cmd("PING")).await?;
            if self.sentinels.is_some() && !is_primary(&link).await? {
                return Err((
                    ErrorKind::MasterNameNotFoundBySentinel,
                    "the server that the sentinels name is a replica",
                )
                    .into());
            }
            Ok(link)
        };
        let limit = settings.connect_timeout;
        timeout(limit, attempt).await.unwrap_or_else(|_| {
            Err(timed_out(format!(
                "{} did not answer within {limit:?}",
                target.address
            )))
        })
    }

    /// Completes, with the reason, when `link` should be replaced.
    async fn watch(&mut self, link: &Link) -> &'static str {
        let connection = &*self.connection;
        let earliest = Instant::now() + REPLICA_PAUSE;
        let demoted = async {
            link.demoted.notified().await;
            sleep_until(earliest).await;
        };
        let moved = async {
            match (&mut self.sentinels, &self.primary) {
                (Some(sentinels), Some(primary)) => sentinels.moved_from(primary, connection).await,
                _ => pending().await,
            }
        };
        tokio::select! {
            () = link.closed() => "the connection was closed",
            () = demoted => "the server has become a replica",
            primary = moved => {
                self.primary = Some(primary);
                "the sentinels name another primary"
            }
            error = frozen(link, connection) => {
                connection.set_trouble(Some(Trouble::Down(error)));
                link.close();
                "the server stopped answering"
            }
        }
    }
}

async fn is_primary(link: &Link) -> RedisResult<bool> {
    let role = link.ask(&redis::cmd("ROLE")).await?;
    Ok(matches!(role.as_sequence(), Some([Value::BulkString(role), ..]) if role == b"master"))
}

/// Completes when a ping has gone unanswered and no other bytes have come either.
async fn frozen(link: &Link, connection: &Connection) -> RedisError {
    let ping = redis::cmd("PING");
    loop {
        let reads = link.reads();
        let doubted = timeout(HEARTBEAT, link.doubted.notified()).await.is_ok();
        if doubted {
            connection.set_trouble(Some(Trouble::Stalled));
        } else if link.reads() != reads {
            continue;
        }

        let mut pong = std::pin::pin!(link.ask(&ping));
        loop {
            let (reads, patience) = (link.reads(), connection.timeout().max(LEAST_PATIENCE));
            match timeout(patience, &mut pong).await {
                Ok(_) => break,
                Err(_) if link.reads() != reads => {}
                Err(_) => return timed_out(format!("the server sent nothing for {patience:?}")),
            }
        }
        connection.set_trouble(None);
    }
}
