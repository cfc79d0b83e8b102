use std::io;
use std::pin::Pin;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use metapool_gate::{
    Backend, Engine, Fault, Fitness, Gate, GateConfig, Identity, Lease, PoolConfig, Request,
    Returned,
};
use tokio::runtime::Handle;
use tokio::time::sleep;

pub(crate) const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub(crate) fn gate(config: GateConfig) -> Gate {
    let gate = Gate::new("test", Identity::OBJECT, config);
    gate.open(&Handle::current());
    gate
}

pub(crate) fn poll<F: Future + Unpin>(future: &mut F) -> Poll<F::Output> {
    Pin::new(future).poll(&mut Context::from_waker(Waker::noop()))
}

/// Polls a future that must have to wait.
pub(crate) fn queued<F: Future + Unpin>(mut future: F) -> F {
    assert!(poll(&mut future).is_pending());
    future
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Mode {
    #[default]
    Up,
    Stopped,
    /// What is asked now is never answered, even after a thaw.
    Frozen,
    /// It serves the connections that it has, and takes no more.
    Full,
    /// As `Full`, but the reason is a fault.
    Locked,
}

/// A pretend server, each of whose answers takes `latency`.
#[derive(Default)]
pub(crate) struct Server {
    mode: Mutex<Mode>,
    latency: Mutex<Duration>,
    pub(crate) probes: AtomicBool,
    pub(crate) attempts: AtomicU64,
    pub(crate) pings: AtomicU64,
    pub(crate) open: AtomicU64,
    pub(crate) peak: AtomicU64,
    restarts: AtomicU64,
}

impl Server {
    pub(crate) fn set(&self, mode: Mode) {
        self.restarts
            .fetch_add(u64::from(mode == Mode::Stopped), SeqCst);
        *self.mode.lock().unwrap() = mode;
    }

    pub(crate) fn set_latency(&self, latency: Duration) {
        *self.latency.lock().unwrap() = latency;
    }

    async fn answer(&self) -> io::Result<Mode> {
        let (mode, latency) = (*self.mode.lock().unwrap(), *self.latency.lock().unwrap());
        if !latency.is_zero() {
            sleep(latency).await;
        }
        match mode {
            Mode::Stopped => Err(io::Error::other("connection refused")),
            Mode::Frozen => std::future::pending().await,
            _ => Ok(mode),
        }
    }
}

pub(crate) struct Connection {
    pub(crate) id: u64,
    pub(crate) dirty: bool,
    restarts: u64,
    server: Arc<Server>,
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.server.open.fetch_sub(1, SeqCst);
    }
}

pub(crate) struct Client(Arc<Server>);

impl Backend for Client {
    type Object = Connection;
    type Error = io::Error;

    async fn create(&self) -> io::Result<Connection> {
        let server = self.0.clone();
        let id = server.attempts.fetch_add(1, SeqCst);
        match server.answer().await? {
            Mode::Full => {
                return Err(io::Error::new(
                    io::ErrorKind::QuotaExceeded,
                    "too many connections",
                ));
            }
            Mode::Locked => return Err(io::Error::other("password refused")),
            _ => server
                .peak
                .fetch_max(server.open.fetch_add(1, SeqCst) + 1, SeqCst),
        };
        Ok(Connection {
            id,
            dirty: false,
            restarts: server.restarts.load(SeqCst),
            server,
        })
    }

    async fn validate(&self, connection: &mut Connection) -> io::Result<()> {
        self.0.pings.fetch_add(1, SeqCst);
        self.0.answer().await?;
        if connection.restarts == self.0.restarts.load(SeqCst) {
            Ok(())
        } else {
            Err(io::Error::other("reset"))
        }
    }

    fn on_return(&self, connection: &mut Connection) -> Returned {
        if connection.dirty {
            Returned::Clean
        } else {
            Returned::Keep
        }
    }

    async fn cleanup(&self, connection: &mut Connection) -> io::Result<Fitness> {
        self.0.answer().await?;
        connection.dirty = false;
        Ok(Fitness::Fit)
    }

    async fn destroy(&self, _connection: Connection) {
        let latency = *self.0.latency.lock().unwrap();
        if !latency.is_zero() {
            sleep(latency).await;
        }
    }

    async fn probe(&self) -> Option<io::Result<()>> {
        if self.0.probes.load(SeqCst) {
            Some(self.0.answer().await.map(drop))
        } else {
            None
        }
    }

    fn fault(&self, error: &io::Error) -> Fault {
        if error.kind() == io::ErrorKind::QuotaExceeded {
            Fault::Full
        } else {
            Fault::Down
        }
    }
}

pub(crate) fn unopened(config: PoolConfig) -> (Engine<Client>, Arc<Server>) {
    let server = Arc::new(Server::default());
    (
        Engine::new("test", Identity::OBJECT, Client(server.clone()), config),
        server,
    )
}

pub(crate) async fn pool(
    limit: u64,
    adjust: impl FnOnce(&mut PoolConfig),
) -> (Engine<Client>, Arc<Server>) {
    let mut config = PoolConfig::new(limit);
    adjust(&mut config);
    let (engine, server) = unopened(config);
    engine.open().await.unwrap();
    (engine, server)
}

pub(crate) async fn hold(engine: &Engine<Client>, count: usize) -> Vec<Lease<Client>> {
    let mut held = Vec::new();
    for _ in 0..count {
        held.push(engine.acquire(Request::new()).await.unwrap());
    }
    held
}
