use std::net::SocketAddr;

use super::{
    DATABASE, Launch, PASSWORD, Sandbox, Server, ServerBuilder, Signal, USER, program, server_type,
};
use crate::Port;

/// The defaults would write over 100 MB for each server.
const SMALL_LOG: &str = "--innodb-log-file-size=4M";

/// A throwaway MariaDB server.
///
/// [`USER`] has every right on [`DATABASE`] and no global one, so `read_only` applies to it.
#[derive(Debug)]
pub struct MariaDb {
    server: Server,
}

server_type!(MariaDb);

impl MariaDb {
    /// Starts one with the default options.
    pub fn start() -> Self {
        Self::builder().start()
    }

    /// The URL for [`USER`], with the password.
    pub fn url(&self) -> String {
        self.url_via(self.addr())
    }

    /// [`url`](Self::url) through another address, such as a [`Proxy`](crate::Proxy)'s.
    pub fn url_via(&self, addr: SocketAddr) -> String {
        format!("mysql://{USER}:{PASSWORD}@{addr}/{DATABASE}")
    }

    /// The URL for `admin`, who has every right.
    pub fn admin_url(&self) -> String {
        format!("mysql://admin:{PASSWORD}@{}/{DATABASE}", self.addr())
    }

    /// Runs SQL as root in [`DATABASE`]. Returns a line for each row, with tabs between the columns.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        self.client(DATABASE, sql)
    }

    /// How many sessions [`USER`] has open.
    pub fn connections(&self) -> usize {
        let sql =
            format!("select count(*) from information_schema.processlist where user = '{USER}'");
        self.sql(&sql).parse().expect("a count")
    }

    /// Changes the password of [`USER`]. Open sessions are not affected.
    pub fn set_password(&self, password: &str) {
        let password = password.replace('\\', "\\\\").replace('\'', "''");
        self.sql(&format!("alter user {USER} identified by '{password}'"));
    }

    #[track_caller]
    fn client(&self, database: &str, sql: &str) -> String {
        let mut client = program::command("mariadb");
        client.args([
            "--no-defaults",
            "--default-character-set=utf8mb4",
            "-NB",
            "-uroot",
        ]);
        client.arg("-S").arg(self.dir().join("socket"));
        program::output(client.args(["-e", sql, database]))
    }
}

impl ServerBuilder<MariaDb> {
    /// Starts the server and waits until it serves.
    pub fn start(mut self) -> MariaDb {
        let (sandbox, port) = (Sandbox::new(), Port::reserve());
        sandbox.install(
            "mariadb-install-db",
            &[
                "--no-defaults",
                "--datadir=./data",
                "--auth-root-authentication-method=normal",
                "--skip-test-db",
                "--skip-name-resolve",
                SMALL_LOG,
            ],
        );
        let certificate = self.certify(&sandbox, ["ssl-ca", "ssl-cert", "ssl-key"]);
        self.defaults(&[
            ("datadir", &sandbox.path().join("data").display()),
            ("socket", &sandbox.path().join("socket").display()),
            // At start it deletes the temporary tables that it finds, a neighbour's too.
            ("tmpdir", &sandbox.path().display()),
            ("bind-address", &port.addr().ip()),
            ("port", &port.number()),
            ("require-secure-transport", &u8::from(certificate.is_some())),
            ("skip-name-resolve", &1),
            ("character-set-server", &"utf8mb4"),
            ("innodb-buffer-pool-size", &"32M"),
            ("innodb-flush-log-at-trx-commit", &2),
            ("innodb-use-native-aio", &0),
            // Cancelled handshakes would otherwise get loopback blocked.
            ("max-connect-errors", &u32::MAX),
        ]);
        let launch = Launch {
            program: "mariadbd",
            args: ["--no-defaults", SMALL_LOG]
                .map(String::from)
                .into_iter()
                .chain(self.flags())
                .collect(),
            ready: "ready for connections",
            stop: Signal::Term,
            kill: Signal::Kill,
        };
        let mariadb = MariaDb {
            server: Server::spawn(launch, sandbox, port, certificate),
        };
        // Root has no password, so it keeps only the socket, which is in a private directory.
        let accounts = format!(
            "drop user if exists root@'127.0.0.1', root@'::1';
             create database {DATABASE};
             grant all on {DATABASE}.* to {USER} identified by '{PASSWORD}';
             grant all on *.* to admin identified by '{PASSWORD}' with grant option"
        );
        mariadb.client("mysql", &accounts);
        mariadb
    }
}
