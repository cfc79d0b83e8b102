//! A replica leaves as it does in a rolling update, while one request never ends.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use metapool_testkit::eventually_blocking;

use crate::database::Database;
use crate::load::Load;
use crate::service::{Service, config};

const DRAIN_DELAY: Duration = Duration::from_secs(3);
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(2);
/// For a busy machine.
const MARGIN: Duration = Duration::from_secs(2);

#[test]
fn an_endless_request_costs_no_ordinary_one_and_does_not_delay_the_exit() {
    let database = Database::sqlite();
    let timing = format!("drain-delay: {DRAIN_DELAY:?}\n  shutdown-timeout: {SHUTDOWN_TIMEOUT:?}");
    let config = config(&database.url()).replace("shutdown-timeout: 10s", &timing);
    let mut service = Service::start(&config);
    let mut endless = TcpStream::connect(&service.app.addr).unwrap();
    endless
        .write_all(b"GET /demo/query?hold=1h HTTP/1.1\r\nhost: test\r\n\r\n")
        .unwrap();
    eventually_blocking("the endless request is in flight", || {
        service.admin.metric("http_requests_active", "http") == 1.0
    });
    let load = Load::start(&service.app, 2, 0);
    eventually_blocking("orders flow", || load.acknowledged() >= 10);

    let began = Instant::now();
    service.process.terminate();
    eventually_blocking("it is not ready", || {
        service.admin.get("/health/ready").0 == 503
    });
    let unready = began.elapsed();
    assert!(unready < MARGIN, "{unready:?}");
    assert_eq!(service.admin.get("/health/live").0, 200);
    let seen = load.stop();
    assert_eq!((seen.failures, seen.hung), (vec![], 0));

    assert_eq!(service.process.wait().code(), Some(1));
    let took = began.elapsed();
    assert!(
        (DRAIN_DELAY..DRAIN_DELAY + SHUTDOWN_TIMEOUT + MARGIN).contains(&took),
        "{took:?}"
    );
    assert!(service.process.output().contains("GET /demo/query from"));
    assert!(!endless.read(&mut [0]).is_ok_and(|read| read > 0));
    let orders = database.orders();
    let kept = |id| orders.get(id) == Some(&true);
    assert!(seen.acknowledged.iter().all(kept), "an order was lost");
}
