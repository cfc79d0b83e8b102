//! Throwaway servers, each a real process with its own directory and port.

mod builder;
mod certificate;
mod mariadb;
mod os;
mod pgbouncer;
mod postgres;
mod program;
mod redis;
mod sandbox;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Child;
use std::time::{Duration, Instant};
use std::{fs, thread};

use parking_lot::Mutex;

pub use self::builder::ServerBuilder;
pub use self::certificate::Certificate;
pub use self::mariadb::MariaDb;
use self::os::Signal;
pub use self::pgbouncer::PgBouncer;
pub use self::postgres::Postgres;
pub(crate) use self::program::command;
pub use self::program::find_program;
pub use self::redis::{Redis, Sentinel};
use self::sandbox::Sandbox;
use crate::Port;

/// The account that every SQL server is created with.
pub const USER: &str = "app";
/// The password of every account. It is easy to search for in output that must not hold it.
pub const PASSWORD: &str = "kit-s3cret-pw";
/// The database that [`USER`] owns.
pub const DATABASE: &str = "app";

const START_LIMIT: Duration = Duration::from_secs(120);
const LOG: &str = "server.log";

/// How to run one kind of server.
#[derive(Debug)]
struct Launch {
    program: &'static str,
    args: Vec<String>,
    /// What it logs once it serves clients.
    ready: &'static str,
    /// Shuts it down in order, without waiting for clients.
    stop: Signal,
    /// Ends it at once.
    kill: Signal,
}

/// What all throwaway servers share; each of them derefs to this.
///
/// The process and its files go when this is dropped, or when the test process dies in any way.
/// Every method blocks until it has taken effect, so a test whose tasks must keep running meanwhile
/// needs a multi-threaded runtime. Servers run on Unix only.
#[derive(Debug)]
pub struct Server {
    launch: Launch,
    process: Mutex<Option<Child>>,
    certificate: Option<Certificate>,
    sandbox: Sandbox,
    port: Port,
}

impl Server {
    fn spawn(
        launch: Launch,
        sandbox: Sandbox,
        port: Port,
        certificate: Option<Certificate>,
    ) -> Self {
        sandbox.hand_over();
        let process = Mutex::new(None);
        let server = Self {
            launch,
            process,
            certificate,
            sandbox,
            port,
        };
        server.restart();
        server
    }

    /// Where it listens. This does not change on restart.
    pub fn addr(&self) -> SocketAddr {
        self.port.addr()
    }

    /// The port of [`addr`](Self::addr).
    pub fn port(&self) -> u16 {
        self.port.number()
    }

    /// Its directory, which holds its data and configuration.
    pub fn dir(&self) -> &Path {
        self.sandbox.path()
    }

    /// The PEM file of the authority that a client must trust.
    ///
    /// # Panics
    ///
    /// If the server was not built with [`ServerBuilder::tls`].
    pub fn ca_file(&self) -> PathBuf {
        self.certificate
            .as_ref()
            .expect("the server was started without TLS")
            .ca_file()
    }

    /// What it has logged since it last started.
    pub fn log(&self) -> String {
        let bytes = fs::read(self.dir().join(LOG)).expect("read the server's log");
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// Shuts it down in order, closing its clients' connections. Does nothing if it is stopped.
    pub fn stop(&self) {
        self.end(&mut self.process.lock(), self.launch.stop);
    }

    /// Ends it as a crash would. Does nothing if it is stopped.
    pub fn kill(&self) {
        self.end(&mut self.process.lock(), self.launch.kill);
    }

    /// Stops it if it runs, starts it on the same port and files, and waits until it serves.
    pub fn restart(&self) {
        let mut process = self.process.lock();
        self.end(&mut process, self.launch.stop);

        let Launch {
            program,
            args,
            ready,
            kill,
            ..
        } = &self.launch;
        let log = fs::File::create(self.dir().join(LOG)).expect("create the server's log");
        let child = self
            .sandbox
            .command(program)
            .args(args)
            .stdout(log.try_clone().expect("share the server's log"))
            .stderr(log)
            .spawn()
            .unwrap_or_else(|error| panic!("cannot run {program}: {error}"));
        let child = process.insert(child);
        self.sandbox.watch(Some((child.id(), *kill)));

        let started = Instant::now();
        while !self.log().contains(ready) {
            if let Some(status) = child.try_wait().expect("poll the server") {
                *process = None;
                self.sandbox.watch(None);
                panic!("{program} ended at start ({status}):\n{}", self.log());
            }
            assert!(
                started.elapsed() < START_LIMIT,
                "{program} did not start:\n{}",
                self.log()
            );
            thread::sleep(Duration::from_millis(5));
        }
    }

    fn end(&self, process: &mut Option<Child>, signal: Signal) {
        if let Some(mut child) = process.take() {
            os::signal(&child, signal);
            child.wait().expect("wait for the server to end");
            self.sandbox.watch(None);
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Gives a server type its builder and the methods of [`Server`].
macro_rules! server_type {
    ($name:ident) => {
        impl $name {
            /// Options for a new server.
            pub fn builder() -> $crate::ServerBuilder<Self> {
                $crate::ServerBuilder::new()
            }
        }

        impl std::ops::Deref for $name {
            type Target = $crate::Server;

            fn deref(&self) -> &Self::Target {
                &self.server
            }
        }
    };
}
use server_type;
