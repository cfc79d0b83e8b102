use axum::Router;
use metapool_admin::Admin;
use metapool_core::{Finding, Health, ResourceManager, Severity};
use metapool_testkit::eventually_blocking;
use serde_json::json;

use crate::service::{CACHE, CACHE_PATH, READER, Service, send};

#[test]
fn resources_are_listed_in_start_order_with_their_settings_and_figures() {
    let service = Service::start();
    let listed = service.get("/resources", Some(READER)).json;
    assert_eq!([&listed[0]["name"], &listed[1]["name"]], ["main", CACHE]);
    assert_eq!(
        [
            &listed[0]["type"],
            &listed[0]["state"],
            &listed[0]["health"]["status"]
        ],
        ["object", "running", "up"]
    );
    assert_eq!(listed[0]["stats"]["resource.limit"], json!(2));
    let size = &listed[0]["settings"]["max-size"];
    assert_eq!(
        json!([
            size["value"],
            size["declared"],
            size["origin"],
            size["tunable"],
            size["min"],
            size["max"]
        ]),
        json!([2, 2, "code", true, 1, 16])
    );

    let cache = service.get(CACHE_PATH, Some(READER)).json;
    assert_eq!(cache, listed[1]);
    assert_eq!(cache["settings"]["password"]["value"], "***");
    assert_eq!(cache["stats"]["cache.evictions.total"], 7);
}

#[test]
fn a_saturated_pool_is_degraded_but_ready_and_shows_its_holders() {
    let service = Service::start();
    service.saturate();
    eventually_blocking("it is degraded", || {
        service.get("/health", None).json["status"] == "degraded"
    });
    assert_eq!(
        ["/health", "/health/ready"].map(|path| service.get(path, None).status),
        [200, 200]
    );
    let holders = service.get("/resources/main/holders", Some(READER)).json;
    assert_eq!(holders.as_array().unwrap().len(), 2);
    assert!(
        holders[0]["site"].as_str().unwrap().contains("service.rs:"),
        "{holders}"
    );
    assert!(holders[0]["age_seconds"].as_f64().unwrap() > 0.0);
}

#[test]
fn a_resource_that_is_down_fails_readiness_but_not_liveness() {
    let service = Service::start();
    *service.cache.trouble.lock().unwrap() = Some(Health::down("no answer"));
    eventually_blocking("it is down", || service.get("/health", None).status == 503);
    assert_eq!(
        service.get("/health", Some(READER)).json["resources"][CACHE]["reason"],
        "no answer"
    );
    assert_eq!(
        ["/health/ready", "/health/live"].map(|path| service.get(path, None).status),
        [503, 200]
    );
}

#[test]
fn the_listener_outlasts_readiness_at_shutdown() {
    let service = Service::start();
    let manager = service.manager.clone();
    service
        .runtime
        .spawn(async move { manager.shutdown().await });
    eventually_blocking("it is not ready", || {
        service.get("/health/ready", None).status == 503
    });
    assert_eq!(
        ["/health/live", "/metrics"].map(|path| service.get(path, None).status),
        [200, 200]
    );
}

#[test]
fn findings_come_worst_first() {
    let service = Service::start();
    let finding = |severity| Finding::new(severity, "stale", CACHE, "It is stale.", "Refresh it.");
    *service.cache.findings.lock().unwrap() =
        vec![finding(Severity::Notice), finding(Severity::Critical)];
    let found = service.get("/diagnosis", Some(READER)).json;
    assert_eq!(
        [&found[0]["severity"], &found[1]["severity"]],
        ["critical", "notice"]
    );
}

#[test]
fn wrong_names_routes_and_methods_are_problems() {
    let service = Service::start();
    assert!(
        service
            .get("/resources/mian", Some(READER))
            .problem(404)
            .contains("\"main\"")
    );
    service
        .get("/resources/mian/holders", Some(READER))
        .problem(404);
    service.get("/resources/%FF", Some(READER)).problem(400);
    service.get("/nothing", None).problem(404);
    let wrong = service.get("/resources/main/tune", Some(READER));
    wrong.problem(405);
    assert_eq!(wrong.headers["allow"], "POST");
}

#[test]
fn the_router_mounts_under_any_prefix_and_leaves_the_fallback_to_its_host() {
    let service = Service::start();
    let admin = Admin::of(&service.manager).unwrap();
    let host = Router::new()
        .fallback(async || "the application")
        .nest("/{name}/ops", admin.router())
        .merge(admin.router());
    let addr = service.host(host);
    assert_eq!(
        send(addr, "GET", "/acme/ops/resources/main", Some(READER), "").json["name"],
        "main"
    );
    send(addr, "GET", "/acme/ops/resources", None, "").problem(401);
    assert_eq!(
        send(addr, "GET", "/elsewhere", None, "").text,
        "the application"
    );
}

#[test]
fn an_attached_endpoint_does_not_keep_its_manager_alive() {
    let manager = ResourceManager::new();
    let _admin = manager
        .attach(
            Admin::builder(&manager)
                .listen("127.0.0.1:0")
                .build()
                .unwrap(),
        )
        .unwrap();
    let weak = manager.downgrade();
    drop(manager);
    assert!(weak.upgrade().is_none());
}
