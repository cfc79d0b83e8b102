//! What an operator sees and does while the service runs.

use std::thread;
use std::time::{Duration, Instant};

use metapool_testkit::{Redis, check_metrics, eventually_blocking};
use serde_json::{Value, json};

use crate::database::Database;
use crate::service::{Process, Service, config};

on_both_databases!(
    a_saturated_pool_is_named_and_resized_live,
    a_refused_tune_changes_nothing
);

fn a_saturated_pool_is_named_and_resized_live(database: &Database) {
    let service = Service::start(
        &config(&database.url()).replace("acquire-timeout: 5s", "acquire-timeout: 30s"),
    );
    let Service { app, admin, .. } = &service;
    let resize = |size: u32| {
        assert_eq!(
            admin
                .post(
                    "/resources/main/tune",
                    json!({ "set": { "max-connections": size } })
                )
                .0,
            200
        )
    };
    let connections = || match database {
        Database::Postgres(server) => server.connections() as f64,
        Database::Sqlite(_) => ["active", "idle"]
            .iter()
            .map(|it| admin.metric(&format!("datasource_connections_{it}"), "main"))
            .sum(),
    };

    assert_eq!(
        app.post("/demo/saturate/main?seconds=60", Value::Null).1["held"],
        8
    );
    let saturated = Instant::now();
    eventually_blocking("main is degraded", || admin.status_of("main") == "degraded");
    assert!(
        saturated.elapsed() < Duration::from_secs(2),
        "{:?}",
        saturated.elapsed()
    );
    assert_eq!(admin.get("/health").1["status"], "degraded");
    assert_eq!(
        (admin.get("/health/live").0, admin.get("/health/ready").0),
        (200, 200)
    );
    assert!(
        admin
            .get("/resources/main/holders")
            .1
            .to_string()
            .contains("order-service/src/demo.rs")
    );

    thread::scope(|scope| {
        let callers = [(); 3].map(|()| scope.spawn(|| app.get("/demo/query?hold=20ms").0));
        eventually_blocking("they wait", || {
            admin.metric("resource_waiting", "main") >= 5.0
        });
        resize(12);
        assert_eq!(callers.map(|caller| caller.join().unwrap()), [200; 3]);
    });
    eventually_blocking("main recovers", || admin.status_of("main") == "up");

    resize(2);
    assert!(connections() >= 8.0, "shrinking revoked a connection");
    app.post("/demo/release/main", Value::Null);
    eventually_blocking("the surplus is closed", || connections() <= 2.0);
    assert_eq!(app.get("/demo/query").0, 200);
    service.stop();
}

fn a_refused_tune_changes_nothing(database: &Database) {
    let service = Service::start(&config(&database.url()));
    let admin = &service.admin;
    let before = admin.get("/resources/main").1;
    let good = json!({ "max-connections": 20 });
    let cases = [
        (admin.with_token(None), good.clone(), 401),
        (admin.with_token(Some("wrong")), good, 401),
        (admin.clone(), json!({ "idle-timeout": "1m" }), 403),
        (admin.clone(), json!({ "max-connections": 65 }), 422),
        (
            admin.clone(),
            json!({ "max-connections": 20, "idle-timeout": "1m" }),
            403,
        ),
        (
            admin.clone(),
            json!({ "max-connections": 20, "acquire-timeout": 5 }),
            422,
        ),
    ];
    for (client, set, status) in cases {
        assert_eq!(
            client.post("/resources/main/tune", json!({ "set": set })).0,
            status,
            "{set}"
        );
        let after = admin.get("/resources/main").1;
        assert_eq!(
            (&after["settings"], &after["version"]),
            (&before["settings"], &before["version"])
        );
    }
    assert_eq!(admin.get("/audit").1.as_array().unwrap().len(), 6);
}

fn place_an_order(service: &Service) {
    let (status, order) = service
        .app
        .post("/orders", json!({ "sku": "tea", "quantity": 2 }));
    assert_eq!(status, 201, "{order}");
    let receipt = || service.app.get(&format!("/orders/{}", order["id"])).1["receipt"].clone();
    eventually_blocking("it has its receipt", || {
        receipt().as_str().is_some_and(|it| it.contains("2 x tea"))
    });
}

#[test]
fn the_built_in_file_needs_nothing_and_every_resource_can_be_exhausted() {
    let service = Service::once_started(Process::spawn(None));
    let Service { app, admin, .. } = &service;
    place_an_order(&service);
    assert_eq!(
        app.post("/orders", json!({ "sku": "", "quantity": 1 })).0,
        422
    );
    assert_eq!(
        (
            app.get("/orders/99").0,
            app.post("/demo/saturate/nothing", Value::Null).0
        ),
        (404, 404)
    );

    app.post("/demo/saturate/order-api", Value::Null);
    eventually_blocking("orders are refused", || {
        app.post("/orders", json!({ "sku": "tea", "quantity": 1 }))
            .0
            == 429
    });
    app.post("/demo/release/order-api", Value::Null);

    for name in [
        "renderers",
        "replies",
        "reporter",
        "requests",
        "order-worker",
        "signer",
    ] {
        assert_ne!(
            app.post(&format!("/demo/saturate/{name}"), Value::Null).1["held"],
            0,
            "{name}"
        );
        eventually_blocking(name, || admin.metric("resource_waiting", name) >= 1.0);
        assert_eq!(
            app.post(&format!("/demo/release/{name}"), Value::Null).0,
            200
        );
    }
    place_an_order(&service);
    service.stop();
}

#[test]
fn the_three_resources_that_it_needs_are_enough() {
    let service = Service::start(
        "metapool:
           admin: { listen: '127.0.0.1:0' }
           datasources: { main: { url: 'sqlite::memory:' } }
           rate-limiters: { order-api: { limit-for-period: 100, refill-period: 1s } }
           executors: { order-worker: {} }",
    );
    place_an_order(&service);
    service.stop();
}

/// `config` with a Redis client, which also keeps the lock and the rate limit.
pub(crate) fn with_redis(config: &str, url: &str) -> String {
    let client =
        format!("  redis:\n    shared:\n      url: {url}\n      command-timeout: 1s\n  locks:");
    config
        .replace("  locks:", &client)
        .replace("scope: process", "redis: shared\n      lease: 1s")
        .replace(
            "refill-period: 1s",
            "refill-period: 1s\n      redis: shared",
        )
}

#[test]
#[ignore = "needs Redis"]
fn a_declared_redis_holds_the_counter_the_lock_and_the_limit() {
    let (database, redis) = (Database::sqlite(), Redis::start());
    let service = Service::start(&with_redis(&config(&database.url()), &redis.url()));
    service.app.post("/demo/saturate/order-api", Value::Null);
    assert!(
        redis
            .command(&["keys", "metapool:rate:*"])
            .contains("order-api")
    );
    service.app.post("/demo/release/order-api", Value::Null);
    eventually_blocking("the rate refills", || {
        service
            .app
            .post("/orders", json!({ "sku": "tea", "quantity": 2 }))
            .0
            == 201
    });
    eventually_blocking("the receipt is counted", || {
        redis.command(&["get", "order-service:receipts"]).trim() == "1"
    });
    eventually_blocking("the report takes its lock", || {
        service.admin.metric("lock_acquired_total", "reporter") >= 1.0
    });
    assert!(
        redis
            .command(&["keys", "metapool:lock:*"])
            .contains("reporter")
    );
    service.stop();
}

#[test]
#[ignore = "needs PostgreSQL, Redis and promtool"]
fn promtool_accepts_the_metrics() {
    let redis = Redis::start();
    for database in [Database::sqlite(), Database::postgres()] {
        let service = Service::start(&with_redis(&config(&database.url()), &redis.url()));
        place_an_order(&service);
        let metrics = service.admin.with_token(None).get("/metrics").1;
        check_metrics(metrics.as_str().unwrap());
        assert_eq!(service.admin.metric("resource_limit", "main"), 8.0);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_stopped_database_makes_the_service_unready_but_leaves_it_live() {
    let database = Database::postgres();
    let Database::Postgres(server) = &database else {
        unreachable!()
    };
    let service = Service::start(&config(&database.url()));
    server.stop();
    eventually_blocking("main is down", || service.admin.status_of("main") == "down");
    let statuses =
        ["/health", "/health/ready", "/health/live"].map(|path| service.admin.get(path).0);
    assert_eq!(statuses, [503, 503, 200]);
    server.restart();
    eventually_blocking("it is ready again", || {
        service.admin.get("/health/ready").0 == 200
    });
    place_an_order(&service);
}
