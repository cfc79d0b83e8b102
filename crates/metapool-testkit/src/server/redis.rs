use std::net::SocketAddr;

use super::{Launch, PASSWORD, Sandbox, Server, ServerBuilder, Signal, program, server_type};
use crate::{Port, eventually_blocking};

/// A throwaway Redis server. It saves nothing, so a restart loses its data, and it asks for no
/// password unless built with [`password`](ServerBuilder::password).
#[derive(Debug)]
pub struct Redis {
    server: Server,
    password: bool,
}

server_type!(Redis);

impl Redis {
    /// Starts one with the default options.
    pub fn start() -> Self {
        Self::builder().start()
    }

    /// Its URL, with the password if it has one.
    pub fn url(&self) -> String {
        self.url_via(self.addr())
    }

    /// [`url`](Self::url) through another address, such as a [`Proxy`](crate::Proxy)'s.
    pub fn url_via(&self, addr: SocketAddr) -> String {
        url(&self.server, self.password, addr)
    }

    /// Runs one command, and returns the reply with a line for each element.
    ///
    /// # Panics
    ///
    /// If the reply is an error.
    #[track_caller]
    pub fn command(&self, args: &[&str]) -> String {
        command(&self.server, args)
    }

    /// Makes this a replica of `primary` until it restarts, and waits for the first sync.
    pub fn replicate(&self, primary: &Redis) {
        self.command(&["replicaof", "127.0.0.1", &primary.port().to_string()]);
        eventually_blocking("the replica has synced", || {
            self.command(&["info", "replication"])
                .contains("master_link_status:up")
        });
    }
}

impl ServerBuilder<Redis> {
    /// Asks clients for [`PASSWORD`].
    pub fn password(mut self) -> Self {
        self.password = true;
        self
    }

    /// Starts the server and waits until it serves.
    pub fn start(mut self) -> Redis {
        let password = self.password;
        self.defaults(&[("save", &"\"\""), ("repl-diskless-sync-delay", &0)]);
        if password {
            self.defaults(&[("requirepass", &PASSWORD), ("masterauth", &PASSWORD)]);
        }
        Redis {
            server: spawn(self, &[], "eady to accept connections"),
            password,
        }
    }
}

/// A throwaway Redis Sentinel with a quorum of one, which takes a second's silence for a failure.
#[derive(Debug)]
pub struct Sentinel {
    server: Server,
}

server_type!(Sentinel);

impl Sentinel {
    /// The name under which the primary is monitored.
    pub const SERVICE: &str = "primary";

    /// Starts one with the default options. Attach replicas first: it looks for new ones only
    /// every ten seconds.
    pub fn start(primary: &Redis) -> Self {
        Self::builder().start(primary)
    }

    /// The URL of the sentinel itself.
    pub fn url(&self) -> String {
        url(&self.server, false, self.addr())
    }

    /// As [`Redis::command`].
    #[track_caller]
    pub fn command(&self, args: &[&str]) -> String {
        command(&self.server, args)
    }

    /// The address that it gives out for the primary.
    pub fn primary(&self) -> SocketAddr {
        let reply = self.command(&["sentinel", "get-master-addr-by-name", Self::SERVICE]);
        reply.replace('\n', ":").parse().expect("a host and a port")
    }

    /// Promotes a replica, and waits until the sentinel gives out its address.
    pub fn failover(&self) {
        let old = self.primary();
        eventually_blocking("the sentinel knows a replica fit to promote", || {
            let reply = cli(&self.server)
                .args(["sentinel", "failover", Self::SERVICE])
                .output();
            reply.expect("run redis-cli").status.success()
        });
        eventually_blocking("the replica is promoted", || self.primary() != old);
    }
}

impl ServerBuilder<Sentinel> {
    /// Starts the sentinel and waits until it serves.
    pub fn start(mut self, primary: &Redis) -> Sentinel {
        let name = Sentinel::SERVICE;
        if primary.password {
            self.defaults(&[("sentinel auth-pass", &format!("{name} {PASSWORD}"))]);
        }
        self.defaults(&[
            (
                "sentinel monitor",
                &format!("{name} 127.0.0.1 {} 1", primary.port()),
            ),
            ("sentinel down-after-milliseconds", &format!("{name} 1000")),
            ("sentinel failover-timeout", &format!("{name} 10000")),
        ]);
        Sentinel {
            server: spawn(self, &["--sentinel"], "+monitor"),
        }
    }
}

fn spawn<S>(mut builder: ServerBuilder<S>, flags: &[&str], ready: &'static str) -> Server {
    let (sandbox, port) = (Sandbox::new(), Port::reserve());
    let certificate = builder.certify(
        &sandbox,
        ["tls-ca-cert-file", "tls-cert-file", "tls-key-file"],
    );
    if certificate.is_some() {
        builder.defaults(&[
            ("port", &0),
            ("tls-port", &port.number()),
            ("tls-auth-clients", &"no"),
        ]);
    } else {
        builder.defaults(&[("port", &port.number())]);
    }
    builder.defaults(&[("bind", &port.addr().ip()), ("unixsocket", &"socket")]);
    sandbox.write("redis.conf", &builder.lines(" "));
    let launch = Launch {
        program: "redis-server",
        args: ["redis.conf"]
            .iter()
            .chain(flags)
            .map(|&arg| arg.to_owned())
            .collect(),
        ready,
        stop: Signal::Term,
        kill: Signal::Kill,
    };
    Server::spawn(launch, sandbox, port, certificate)
}

fn url(server: &Server, password: bool, addr: SocketAddr) -> String {
    let scheme = if server.certificate.is_some() {
        "rediss"
    } else {
        "redis"
    };
    let credentials = if password {
        format!(":{PASSWORD}@")
    } else {
        String::new()
    };
    format!("{scheme}://{credentials}{addr}")
}

fn cli(server: &Server) -> std::process::Command {
    let mut cli = program::command("redis-cli");
    // A server that wants no password refuses this one, and then runs the command all the same.
    cli.env("REDISCLI_AUTH", PASSWORD)
        .args(["-e", "-s"])
        .arg(server.dir().join("socket"));
    cli
}

#[track_caller]
fn command(server: &Server, args: &[&str]) -> String {
    program::output(cli(server).args(args))
}
