use std::io::{BufRead, BufReader};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Command, Stdio};

use metapool_testkit::{
    MariaDb, PASSWORD, PgBouncer, Postgres, Redis, Sentinel, eventually_blocking, find_program,
};

/// Whether the server's own client gets through with these arguments.
fn admitted(client: &str, args: &[&str]) -> bool {
    let output = Command::new(find_program(client).unwrap())
        .env_clear()
        .args(args)
        .output()
        .unwrap();
    output.status.success()
}

fn psql(url: &str) -> bool {
    admitted("psql", &["-Xw", url, "-c", "create temp table t (n int)"])
}

#[test]
#[ignore = "needs PostgreSQL"]
fn postgres_checks_passwords_and_keeps_its_data_through_restarts() {
    let server = Postgres::builder().config("max_connections", 17).start();
    assert_eq!(server.sql("show max_connections"), "17");
    assert!(psql(&server.url()) && psql(&server.admin_url()));
    server.set_password("it's new");
    assert!(!psql(&server.url()));
    server.sql("create table kept as select 1 a, 'é' b");
    server.stop();
    TcpStream::connect(server.addr()).unwrap_err();
    server.restart();
    server.kill();
    server.restart();
    assert_eq!(server.sql("table kept"), "1\té");
    assert_eq!(server.connections(), 0);
}

#[test]
#[ignore = "needs PostgreSQL and PgBouncer"]
fn postgres_serves_verified_tls_and_pgbouncer() {
    let server = Postgres::builder().tls().start();
    let (url, ca) = (server.url(), server.ca_file());
    assert!(psql(&format!(
        "{url}?sslmode=verify-full&sslrootcert={}",
        ca.display()
    )));
    assert!(!psql(&format!("{url}?sslmode=disable")));

    let bouncer = PgBouncer::builder()
        .config("server_tls_sslmode", "require")
        .start(&server);
    assert!(psql(&bouncer.url()));
    assert_eq!(server.connections(), 1);
}

#[test]
#[ignore = "needs MariaDB"]
fn mariadb_serves_verified_tls_and_keeps_its_data_through_restarts() {
    let server = MariaDb::builder().tls().start();
    let login = |user: &str, password: &str| {
        let (port, ca) = (
            format!("-P{}", server.port()),
            format!("--ssl-ca={}", server.ca_file().display()),
        );
        let (user, password) = (format!("-u{user}"), format!("--password={password}"));
        admitted(
            "mariadb",
            &[
                "--no-defaults",
                "-h127.0.0.1",
                &port,
                &ca,
                &user,
                &password,
                "app",
                "-e",
                "select 1",
            ],
        )
    };
    assert!(login("app", PASSWORD) && login("admin", PASSWORD));
    assert!(!login("app", "wrong") && !login("root", ""));
    server.sql("create table kept as select 1 a, 'é' b");
    server.restart();
    assert_eq!(server.sql("select * from kept"), "1\té");
    assert_eq!(server.connections(), 0);
}

#[test]
#[ignore = "needs Redis"]
fn redis_serves_tls_with_a_password_and_forgets_on_restart() {
    let server = Redis::builder().password().tls().start();
    let (port, ca) = (server.port().to_string(), server.ca_file());
    let anonymous = ["-e", "--tls", "--cacert", ca.to_str().unwrap(), "-p", &port];
    assert!(!admitted(
        "redis-cli",
        &[&anonymous[..], &["set", "k", "v"]].concat()
    ));
    assert!(admitted(
        "redis-cli",
        &[&anonymous[..], &["-a", PASSWORD, "set", "k", "v"]].concat()
    ));
    assert_eq!(server.command(&["get", "k"]), "v");
    server.restart();
    assert_eq!(server.command(&["dbsize"]), "0");
}

#[test]
#[ignore = "needs Redis"]
fn a_sentinel_fails_over_to_the_replica() {
    let (primary, replica) = (Redis::start(), Redis::start());
    replica.replicate(&primary);
    let sentinel = Sentinel::start(&primary);
    assert_eq!(sentinel.primary(), primary.addr());
    sentinel.failover();
    assert_eq!(sentinel.primary(), replica.addr());
}

#[test]
#[ignore = "needs Redis"]
#[should_panic(expected = "no-such-setting")]
fn a_server_that_cannot_start_shows_its_log() {
    Redis::builder().config("no-such-setting", 1).start();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_server_dies_with_a_test_that_is_killed() {
    const VICTIM: &str = "METAPOOL_TESTKIT_VICTIM";
    if std::env::var_os(VICTIM).is_some() {
        let server = Postgres::start();
        println!("\nserving {} {}", server.addr(), server.dir().display());
        std::io::stdin().read_line(&mut String::new()).unwrap();
        return;
    }
    let mut victim = Command::new(std::env::current_exe().unwrap())
        .args([
            "--ignored",
            "--nocapture",
            "a_server_dies_with_a_test_that_is_killed",
        ])
        .env(VICTIM, "1")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(victim.stdout.take().unwrap())
        .lines()
        .map(Result::unwrap);
    let serving = lines
        .find_map(|line| Some(line.strip_prefix("serving ")?.to_owned()))
        .unwrap();
    let (addr, dir) = serving.split_once(' ').unwrap();
    TcpStream::connect(addr).unwrap();

    victim.kill().unwrap();
    victim.wait().unwrap();
    eventually_blocking("its files are gone", || !Path::new(dir).exists());
    eventually_blocking("its port is closed", || TcpStream::connect(addr).is_err());
}
