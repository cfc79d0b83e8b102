//! A service that cannot start says why, at once.

use std::time::{Duration, Instant};

use metapool_testkit::{PASSWORD, Port, Postgres};

use crate::service::{Process, config};

const SECRET: &str = "not-the-password";

/// Requires the start to fail within a second, with `cause` and without the password.
fn fails_with(config: &str, cause: &str) {
    // The best of three, since a busy machine can take that long just to load the program.
    let quick = (0..3).any(|_| {
        let began = Instant::now();
        let mut process = Process::spawn(Some(config));
        assert!(!process.wait().success());
        let output = process.output();
        assert!(
            output.contains("main")
                && output.to_lowercase().contains(cause)
                && !output.contains(SECRET)
        );
        began.elapsed() < Duration::from_secs(1)
    });
    assert!(quick);
}

#[test]
fn a_refused_port_fails_the_start() {
    let port = Port::reserve();
    fails_with(
        &config(&format!("postgres://app:{SECRET}@{}/app", port.addr())),
        "connection refused",
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_wrong_password_fails_the_start() {
    let server = Postgres::start();
    let url = server
        .url()
        .replace(&format!(":{PASSWORD}@"), &format!(":{SECRET}@"));
    fails_with(&config(&url), "password authentication failed");
}

#[test]
fn a_database_file_that_cannot_be_opened_fails_the_start() {
    fails_with(
        &config("sqlite://no/such/folder/orders.db"),
        "unable to open",
    );
}

#[test]
fn a_misspelt_key_fails_the_start() {
    let misspelt =
        config("sqlite://orders.db").replace("max-connections: 8", &format!("pasword: {SECRET}"));
    fails_with(&misspelt, "the nearest is `password`");
}
