use std::net::SocketAddr;

use super::{
    DATABASE, Launch, PASSWORD, Sandbox, Server, ServerBuilder, Signal, USER, program, server_type,
};
use crate::Port;

/// A throwaway PostgreSQL server.
///
/// [`USER`] owns [`DATABASE`] and may create more; it is not a superuser. Passwords are checked with
/// MD5, because SCRAM takes a debug build a large part of a second for each connection.
#[derive(Debug)]
pub struct Postgres {
    server: Server,
}

server_type!(Postgres);

impl Postgres {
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
        url(USER, addr)
    }

    /// The URL for the superuser, `postgres`.
    pub fn admin_url(&self) -> String {
        url("postgres", self.addr())
    }

    /// Runs SQL as the superuser in [`DATABASE`]. Returns a line for each row, with tabs between
    /// the columns.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        self.psql(DATABASE, &[sql])
    }

    /// How many sessions [`USER`] has open.
    pub fn connections(&self) -> usize {
        let sql = format!(
            "select count(*) from pg_stat_activity \
             where usename = '{USER}' and backend_type = 'client backend'"
        );
        self.sql(&sql).parse().expect("a count")
    }

    /// Changes the password of [`USER`]. Open sessions are not affected.
    pub fn set_password(&self, password: &str) {
        self.sql(&format!(
            "alter role {USER} password '{}'",
            password.replace('\'', "''")
        ));
    }

    #[track_caller]
    fn psql(&self, database: &str, statements: &[&str]) -> String {
        let mut psql = program::command("psql");
        psql.args([
            "-XAtq",
            "-F\t",
            "-vON_ERROR_STOP=1",
            "-Upostgres",
            "-d",
            database,
        ]);
        psql.arg("-h")
            .arg(self.dir())
            .arg("-p")
            .arg(self.port().to_string());
        psql.env("PGCLIENTENCODING", "UTF8");
        program::output(psql.args(statements.iter().flat_map(|sql| ["-c", sql])))
    }
}

pub(super) fn url(user: &str, addr: SocketAddr) -> String {
    format!("postgres://{user}:{PASSWORD}@{addr}/{DATABASE}")
}

impl ServerBuilder<Postgres> {
    /// Starts the server and waits until it serves.
    pub fn start(mut self) -> Postgres {
        let (sandbox, port) = (Sandbox::new(), Port::reserve());
        sandbox.install(
            "initdb",
            &[
                "-Ddata",
                "-Upostgres",
                "-EUTF8",
                "--no-sync",
                "--wal-segsize=1",
            ],
        );
        let certificate = self.certify(&sandbox, ["ssl_ca_file", "ssl_cert_file", "ssl_key_file"]);
        let host = if certificate.is_some() {
            "hostssl"
        } else {
            "host"
        };
        let access = format!("local all all trust\n{host} all all 127.0.0.1/32 md5\n");
        sandbox.write("data/pg_hba.conf", &access);
        self.defaults(&[
            ("listen_addresses", &port.addr().ip()),
            ("port", &port.number()),
            ("unix_socket_directories", &sandbox.path().display()),
            ("ssl", &certificate.is_some()),
            ("password_encryption", &"md5"),
            ("shared_buffers", &"16MB"),
            ("dynamic_shared_memory_type", &"mmap"),
            ("fsync", &false),
            ("autovacuum", &false),
        ]);
        // In the file rather than as flags, so that `alter system` can still override them.
        let quoted = self.lines(" = '").replace('\n', "'\n");
        sandbox.write("data/postgresql.conf", &quoted);
        let launch = Launch {
            program: "postgres",
            args: vec!["-Ddata".to_owned()],
            ready: "database system is ready to accept",
            stop: Signal::Int,
            // Unlike KILL, this takes the backends along and frees the shared memory.
            kill: Signal::Quit,
        };
        let postgres = Postgres {
            server: Server::spawn(launch, sandbox, port, certificate),
        };
        postgres.psql(
            "template1",
            &[
                "set default_transaction_read_only = off",
                &format!("alter role postgres password '{PASSWORD}'"),
                &format!("create role {USER} login createdb password '{PASSWORD}'"),
                // Far cheaper than `create database`, which copies a template.
                &format!("alter database postgres rename to {DATABASE}"),
                &format!("alter database {DATABASE} owner to {USER}"),
            ],
        );
        postgres
    }
}
