//! One multiplexed connection that heals itself.
//!
//! A caller waits for a live [`Link`] and sends on it once. Only the supervisor connects, and
//! nothing is ever sent twice.

mod endpoint;
mod link;
mod listeners;
mod sentinel;
mod supervisor;
#[cfg(feature = "tls")]
mod tls;

use std::{
    io,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use arc_swap::ArcSwapOption;
use metapool_core::{Health, Metrics, one_line};
use parking_lot::Mutex;
use redis::{ErrorKind, RedisError, RedisResult, ServerErrorKind, Value};
use tokio::{
    sync::Notify,
    time::{Instant, timeout_at},
};
use tokio_util::sync::CancellationToken;

pub(crate) use self::{endpoint::Endpoint, link::Link, listeners::Listener};
use self::{listeners::Listeners, supervisor::Supervisor};
use crate::RedisSettings;

/// How long a READONLY reply keeps the health degraded.
const REPLICA_MEMORY: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(crate) struct Connection {
    pub(crate) name: Arc<str>,
    pub(crate) listeners: Arc<Listeners>,
    /// As declared. The one live key that matters here is kept in `timeout_nanos`.
    settings: RedisSettings,
    endpoint: Endpoint,
    sentinels: Vec<Endpoint>,
    timeout_nanos: AtomicU64,
    link: ArcSwapOption<Link>,
    trouble: Mutex<Option<Trouble>>,
    read_only_at: Mutex<Option<Instant>>,
    /// Rung after each change to `link`, `trouble` or `closed`.
    changed: Notify,
    started: AtomicBool,
    closed: CancellationToken,
    connects: AtomicU64,
    disconnects: AtomicU64,
    exceptions: AtomicU64,
}

#[derive(Clone, Debug)]
enum Trouble {
    /// A command timed out, and the ping after it has not been answered yet.
    Stalled,
    Down(RedisError),
}

/// What a caller does while the server is known to be away.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum WhenDown {
    Wait,
    Fail,
}

impl Connection {
    pub(crate) fn new(
        name: Arc<str>,
        settings: RedisSettings,
        endpoint: Endpoint,
        sentinels: Vec<Endpoint>,
    ) -> Self {
        let connection = Self {
            name,
            listeners: Arc::default(),
            settings,
            endpoint,
            sentinels,
            timeout_nanos: AtomicU64::new(0),
            link: ArcSwapOption::empty(),
            trouble: Mutex::default(),
            read_only_at: Mutex::default(),
            changed: Notify::new(),
            started: AtomicBool::new(false),
            closed: CancellationToken::new(),
            connects: AtomicU64::new(0),
            disconnects: AtomicU64::new(0),
            exceptions: AtomicU64::new(0),
        };
        connection.set_timeout(connection.settings.command_timeout);
        connection
    }

    /// Connects once, and from then on stays connected until [`close`](Self::close).
    pub(crate) async fn open(self: &Arc<Self>) -> RedisResult<()> {
        let mut supervisor = Supervisor::new(Arc::clone(self));
        let link = supervisor.connect().await?;
        self.started.store(true, Relaxed);
        tokio::spawn(
            self.closed
                .clone()
                .run_until_cancelled_owned(supervisor.run(link)),
        );
        Ok(())
    }

    /// Closes every socket, and fails whatever is in flight or waiting.
    pub(crate) fn close(&self) {
        self.closed.cancel();
        self.link_down();
    }

    pub(crate) fn db(&self) -> i64 {
        self.endpoint.login.db()
    }

    pub(crate) fn timeout(&self) -> Duration {
        Duration::from_nanos(self.timeout_nanos.load(Relaxed))
    }

    pub(crate) fn set_timeout(&self, timeout: Duration) {
        self.timeout_nanos
            .store(timeout.as_nanos().try_into().unwrap_or(u64::MAX), Relaxed);
    }

    /// When a command that begins now must be over.
    pub(crate) fn deadline(&self) -> Instant {
        Instant::now() + self.timeout()
    }

    pub(crate) fn live_link(&self) -> Option<Arc<Link>> {
        self.link.load_full().filter(|link| link.is_open())
    }

    /// Waits for a live link. After an error, nothing has been sent.
    pub(crate) async fn link(
        &self,
        deadline: Instant,
        when_down: WhenDown,
    ) -> RedisResult<Arc<Link>> {
        match self.live_link() {
            Some(link) => Ok(link),
            // Boxed, to keep the future of every command small.
            None => Box::pin(self.next_link(deadline, when_down))
                .await
                .inspect_err(|_| self.count_exception()),
        }
    }

    async fn next_link(&self, deadline: Instant, when_down: WhenDown) -> RedisResult<Arc<Link>> {
        loop {
            let changed = self.changed.notified();
            if self.closed.is_cancelled() {
                return Err(self.refusal("is closed"));
            } else if let Some(link) = self.live_link() {
                return Ok(link);
            }
            if when_down == WhenDown::Fail {
                if let Some(error) = self.outage() {
                    return Err(error);
                } else if !self.started.load(Relaxed) {
                    return Err(self.refusal("has not started"));
                }
            }
            if timeout_at(deadline, changed).await.is_err() {
                let cause = self
                    .outage()
                    .map(|error| format!(": {error}"))
                    .unwrap_or_default();
                return Err(timed_out(format!(
                    "Redis {:?} was not connected within `command-timeout`, so nothing was sent{cause}",
                    self.name
                )));
            }
        }
    }

    /// Awaits what was sent on `link`, and learns from the outcome whether the link is still good.
    ///
    /// `sent` is large, and taken by value it would be stored twice in every command's future.
    pub(crate) async fn answer<T: Reply>(
        &self,
        link: &Link,
        deadline: Instant,
        sent: Pin<&mut impl Future<Output = RedisResult<T>>>,
    ) -> RedisResult<T> {
        let outcome = timeout_at(deadline, sent).await.unwrap_or_else(|_| {
            link.doubted.notify_one();
            Err(timed_out(format!(
                "Redis {:?} did not answer within `command-timeout`; the command may have run",
                self.name
            )))
        });
        match &outcome {
            Ok(reply) => reply.for_each_error(|kind| self.saw_error(link, kind)),
            Err(error) => match error.clone().into_server_errors() {
                Some(errors) => errors
                    .iter()
                    .for_each(|(_, error)| self.saw_error(link, error.kind())),
                None => self.count_exception(),
            },
        }
        outcome
    }

    fn saw_error(&self, link: &Link, kind: Option<ServerErrorKind>) {
        // NOSCRIPT is how a script gets loaded, and no fault.
        if kind != Some(ServerErrorKind::NoScript) {
            self.count_exception();
        }
        if matches!(
            kind,
            Some(ServerErrorKind::ReadOnly | ServerErrorKind::MasterDown)
        ) {
            *self.read_only_at.lock() = Some(Instant::now());
            link.demoted.notify_one();
        }
    }

    fn count_exception(&self) {
        self.exceptions.fetch_add(1, Relaxed);
    }

    fn refusal(&self, why: &str) -> RedisError {
        (
            ErrorKind::Client,
            "the Redis client takes no commands",
            format!("{:?} {why}", self.name),
        )
            .into()
    }

    /// Why the server is known to be away, if it is.
    pub(crate) fn outage(&self) -> Option<RedisError> {
        match &*self.trouble.lock() {
            Some(Trouble::Down(error)) => Some(error.clone()),
            _ => None,
        }
    }

    fn set_trouble(&self, trouble: Option<Trouble>) {
        *self.trouble.lock() = trouble;
        self.changed.notify_waiters();
    }

    fn link_up(&self, link: &Arc<Link>) {
        self.link.store(Some(Arc::clone(link)));
        self.connects.fetch_add(1, Relaxed);
        self.set_trouble(None);
        self.listeners.link_changed();
    }

    fn link_down(&self) {
        if self.link.swap(None).is_some() {
            self.disconnects.fetch_add(1, Relaxed);
        }
        self.changed.notify_waiters();
        self.listeners.link_changed();
    }

    /// The server's address, or with Sentinel the name of the service.
    pub(crate) fn target(&self) -> String {
        match self.endpoint.host().filter(|_| !self.sentinels.is_empty()) {
            Some(service) => format!("the Redis primary `{service}`"),
            None => format!("Redis at {}", self.endpoint.address),
        }
    }

    pub(crate) fn health(&self) -> Health {
        let trouble = self.trouble.lock().clone();
        let say = |what: &str| one_line(&format!("{} {what}", self.target()));
        match trouble {
            Some(Trouble::Down(error)) => Health::down(say(&format!("is unavailable: {error}"))),
            Some(Trouble::Stalled) => Health::degraded(say("lets commands time out")),
            None if self.live_link().is_none() => Health::degraded(say("has not answered yet")),
            None if self
                .read_only_at
                .lock()
                .is_some_and(|at| at.elapsed() < REPLICA_MEMORY) =>
            {
                Health::degraded(say("has refused writes, as a replica does"))
            }
            None => Health::up(),
        }
    }

    pub(crate) fn collect(&self, metrics: &mut Metrics) {
        let open = f64::from(u8::from(self.live_link().is_some()));
        metrics.gauge(
            "redis.connection.open",
            "Whether the connection is open.",
            open,
        );
        for (name, help, count) in [
            ("redis.connects.total", "Connections made.", &self.connects),
            (
                "redis.disconnects.total",
                "Connections lost or replaced.",
                &self.disconnects,
            ),
            (
                "redis.exceptions.total",
                "Commands that failed or timed out.",
                &self.exceptions,
            ),
        ] {
            metrics.counter(name, help, count.load(Relaxed));
        }
    }

    pub(crate) fn exceptions(&self) -> u64 {
        self.exceptions.load(Relaxed)
    }
}

/// An answer, in which the server's errors come as values.
pub(crate) trait Reply {
    fn for_each_error(&self, _visit: impl FnMut(Option<ServerErrorKind>)) {}
}

impl Reply for () {}

impl Reply for Value {
    fn for_each_error(&self, mut visit: impl FnMut(Option<ServerErrorKind>)) {
        if let Self::ServerError(error) = self {
            visit(error.kind());
        }
    }
}

impl Reply for Vec<Value> {
    fn for_each_error(&self, mut visit: impl FnMut(Option<ServerErrorKind>)) {
        self.iter()
            .for_each(|value| value.for_each_error(&mut visit));
    }
}

/// An error for which `RedisError::is_timeout` holds.
pub(crate) fn timed_out(message: String) -> RedisError {
    io::Error::new(io::ErrorKind::TimedOut, message).into()
}
