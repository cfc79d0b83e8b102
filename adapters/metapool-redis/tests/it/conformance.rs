use metapool_testkit::{Redis, conformance};

use crate::support::*;

#[test]
#[ignore = "needs Redis"]
fn the_client_conforms() {
    let server = Redis::start();
    conformance::resource(move || client(&server.url()).max_in_flight(4).build()).run();
}

#[test]
#[ignore = "needs Redis"]
fn a_lock_in_redis_conforms() {
    let server = settled_redis();
    conformance::resource(|| lock(ms(5000)).max_lease(LONG).build())
        .depending_on(move || client(&server.url()).build())
        .run();
}

#[test]
#[ignore = "needs Redis"]
fn a_shared_limiter_conforms() {
    let server = Redis::start();
    conformance::resource(|| limiter(100, ms(1000)).build())
        .depending_on(move || client(&server.url()).build())
        .run();
}
