//! SIGTERM loses nothing, and never waits for ever.

use std::io::Write;
use std::net::TcpStream;
use std::time::{Duration, Instant};

use metapool_testkit::eventually_blocking;
use serde_json::Value;

use crate::database::Database;
use crate::load::Load;
use crate::service::{Service, config};

on_both_databases!(
    sigterm_under_load_loses_no_order_and_no_receipt,
    readiness_goes_false_while_orders_are_still_taken,
    a_holder_that_never_lets_go_is_named_on_time,
);

/// A service whose two workers fall behind, so that there is a backlog to drain.
fn start(database: &Database, timing: &str) -> Service {
    let config = config(&database.url()).replace("shutdown-timeout: 10s", timing);
    Service::start(
        &config
            .replace("maximum-pool-size: 8", "maximum-pool-size: 4")
            .replace("period: 100", "period: 1000"),
    )
}

fn sigterm_under_load_loses_no_order_and_no_receipt(database: &Database) {
    let mut service = start(database, "shutdown-timeout: 30s");
    let load = Load::start(&service.app, 4, 2);
    eventually_blocking("orders flow", || load.acknowledged() >= 100);
    let mut half_sent = TcpStream::connect(&service.app.addr).unwrap();
    half_sent
        .write_all(b"POST /orders HTTP/1.1\r\nhost: te")
        .unwrap();
    service.process.terminate();
    assert!(service.process.wait().success());
    assert!(
        service
            .process
            .output()
            .contains("order-worker: stopped in")
    );

    let (seen, orders) = (load.stop(), database.orders());
    assert!(
        seen.acknowledged.iter().all(|id| orders.contains_key(id)),
        "an acknowledged order has no row"
    );
    assert!(
        orders.len() > seen.acknowledged.len(),
        "no client that hung up got as far as a row"
    );
    assert_eq!(
        orders.values().filter(|has_receipt| !**has_receipt).count(),
        0
    );
}

fn readiness_goes_false_while_orders_are_still_taken(database: &Database) {
    let mut service = start(database, "drain-delay: 3s");
    let load = Load::start(&service.app, 4, 0);
    eventually_blocking("orders flow", || load.acknowledged() >= 10);
    service.process.terminate();
    eventually_blocking("it is not ready", || {
        service.admin.get("/health/ready").0 == 503
    });
    assert_eq!(service.admin.get("/health/live").0, 200);
    let before = load.acknowledged();
    eventually_blocking("orders still flow", || load.acknowledged() > before);
    assert_eq!(load.stop().failures, [""; 0]);
    assert!(service.process.wait().success());
}

fn a_holder_that_never_lets_go_is_named_on_time(database: &Database) {
    let mut service = start(database, "shutdown-timeout: 1s");
    service
        .app
        .post("/demo/saturate/main?seconds=3600", Value::Null);
    let began = Instant::now();
    service.process.terminate();
    assert_eq!(service.process.wait().code(), Some(1));
    assert!(
        began.elapsed() < Duration::from_secs(3),
        "{:?}",
        began.elapsed()
    );
    assert!(
        service
            .process
            .output()
            .contains("8 from examples/order-service/src/demo.rs:")
    );
}

#[test]
fn a_second_signal_forces_the_shutdown() {
    let database = Database::sqlite();
    let mut service = start(&database, "shutdown-timeout: 1h");
    service
        .app
        .post("/demo/saturate/signer?seconds=3600", Value::Null);
    service.process.terminate();
    eventually_blocking("it drains", || {
        service.admin.get("/resources/signer").1["state"] == "draining"
    });
    service.process.terminate();
    assert_eq!(service.process.wait().code(), Some(1));
    assert!(service.process.output().contains("not clean, forced"));
}
