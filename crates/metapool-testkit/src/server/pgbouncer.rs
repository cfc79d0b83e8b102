use std::net::SocketAddr;

use super::{
    Launch, PASSWORD, Postgres, Sandbox, Server, ServerBuilder, Signal, USER, postgres, server_type,
};
use crate::Port;

/// A throwaway PgBouncer in front of a [`Postgres`], pooling by transaction unless `pool_mode` is set.
#[derive(Debug)]
pub struct PgBouncer {
    server: Server,
}

server_type!(PgBouncer);

impl PgBouncer {
    /// Starts one with the default options.
    pub fn start(backend: &Postgres) -> Self {
        Self::builder().start(backend)
    }

    /// The URL for [`USER`], with the password.
    pub fn url(&self) -> String {
        self.url_via(self.addr())
    }

    /// [`url`](Self::url) through another address, such as a [`Proxy`](crate::Proxy)'s.
    pub fn url_via(&self, addr: SocketAddr) -> String {
        postgres::url(USER, addr)
    }
}

impl ServerBuilder<PgBouncer> {
    /// Starts PgBouncer and waits until it serves.
    pub fn start(mut self, backend: &Postgres) -> PgBouncer {
        let (sandbox, port) = (Sandbox::new(), Port::reserve());
        let files = [
            "client_tls_ca_file",
            "client_tls_cert_file",
            "client_tls_key_file",
        ];
        let certificate = self.certify(&sandbox, files);
        self.defaults(&[
            ("listen_addr", &port.addr().ip()),
            ("listen_port", &port.number()),
            ("unix_socket_dir", &""),
            (
                "client_tls_sslmode",
                &if certificate.is_some() {
                    "require"
                } else {
                    "disable"
                },
            ),
            ("auth_type", &"md5"),
            ("auth_file", &"users.txt"),
            ("admin_users", &USER),
            ("pool_mode", &"transaction"),
            // sqlx sends this one, and PgBouncer refuses parameters that it does not know.
            ("ignore_startup_parameters", &"extra_float_digits"),
        ]);
        sandbox.write("users.txt", &format!("\"{USER}\" \"{PASSWORD}\"\n"));
        let databases = format!("[databases]\n* = host=127.0.0.1 port={}", backend.port());
        sandbox.write(
            "pgbouncer.ini",
            &format!("{databases}\n[pgbouncer]\n{}", self.lines(" = ")),
        );
        let launch = Launch {
            program: "pgbouncer",
            args: vec!["pgbouncer.ini".to_owned()],
            ready: "process up",
            // It keeps no state, and what the gentler signals wait for differs between versions.
            stop: Signal::Kill,
            kill: Signal::Kill,
        };
        PgBouncer {
            server: Server::spawn(launch, sandbox, port, certificate),
        }
    }
}
