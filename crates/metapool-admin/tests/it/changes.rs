use std::sync::atomic::Ordering::Relaxed;

use metapool_core::Health;
use metapool_testkit::eventually_blocking;
use serde_json::json;

use crate::service::{CACHE_PATH, READER, Service, TUNER};

const TUNE: &str = "/resources/main/tune";

#[test]
fn a_tune_shows_its_drift_until_it_is_reset() {
    let service = Service::start();
    let tuned = service
        .post(
            TUNE,
            Some(TUNER),
            r#"{"set": {"max_size": "8"}, "reason": "sale", "if_version": 0}"#,
        )
        .json;
    assert_eq!(
        tuned["changes"],
        json!([{ "key": "max-size", "old": 2, "new": 8 }])
    );
    let main = service.get("/resources/main", Some(READER)).json;
    let size = &main["settings"]["max-size"];
    assert_eq!(
        json!([
            main["version"],
            size["value"],
            size["declared"],
            size["origin"]
        ]),
        json!([1, 8, 2, "operator"])
    );
    let entry = &service.get("/audit", Some(READER)).json[0];
    assert_eq!(
        [&entry["actor"], &entry["reason"], &entry["outcome"]],
        ["alice", "sale", "applied"]
    );

    assert_eq!(
        service
            .post("/resources/main/reset", Some(TUNER), r#"{"dry_run": true}"#)
            .status,
        200
    );
    assert_eq!(service.max_size(), 8);
    assert_eq!(
        service
            .post("/resources/main/reset", Some(TUNER), "")
            .status,
        200
    );
    assert_eq!(service.max_size(), 2);
}

#[test]
fn each_bad_tune_gets_its_status_is_audited_and_changes_nothing() {
    let service = Service::start();
    let cases = [
        (400, ""),
        (400, "max-size=4"),
        (400, r#"{"set": {"max-size": 4}"#),
        (400, r#"[{"max-size": 4}, null, null, null, false, null]"#),
        (400, r#"{"set": {}}"#),
        (400, r#"{"set": "s3cret"}"#),
        (400, r#"{"set": {"max-size": 4}, "dryrun": true}"#),
        (400, r#"{"set": {"max-size": 4, "max-size": 5}}"#),
        (403, r#"{"set": {"min-idle": 1}}"#),
        (403, r#"{"set": {"max-size": 4, "password": "s3cret"}}"#),
        (409, r#"{"set": {"max-size": 4}, "if_version": 7}"#),
        (422, r#"{"set": {"max-size": 17}}"#),
        (
            422,
            r#"{"set": {"max-size": 4, "acquire-timeout": "soon"}}"#,
        ),
        (422, r#"{"set": {"max-size": 4}, "ttl": 30}"#),
        (422, r#"{"set": {"max-size": 4}, "guard": "0s"}"#),
    ];
    for (status, body) in cases {
        service.post(TUNE, Some(TUNER), body).problem(status);
    }
    service
        .post(
            "/resources/nothing/tune",
            Some(TUNER),
            r#"{"set": {"max-size": 4}}"#,
        )
        .problem(404);
    assert_eq!(service.max_size(), 2);
    assert_eq!(
        service
            .get("/audit", Some(READER))
            .json
            .as_array()
            .unwrap()
            .len(),
        cases.len() + 1
    );
}

#[test]
fn a_dry_run_shows_the_change_and_makes_none() {
    let service = Service::start();
    let shown = service
        .post(
            TUNE,
            Some(TUNER),
            r#"{"set": {"max-size": 8}, "dry_run": true}"#,
        )
        .json;
    assert_eq!(
        json!([
            shown["dry_run"],
            shown["changes"][0]["new"],
            service.max_size()
        ]),
        json!([true, 8, 2])
    );
}

#[test]
fn a_ttl_is_shown_and_undoes_its_change() {
    let service = Service::start();
    service.post(
        TUNE,
        Some(TUNER),
        r#"{"set": {"max-size": 8}, "ttl": "1h"}"#,
    );
    let main = service.get("/resources/main", Some(READER)).json;
    assert!(
        (3000.0..=3600.0).contains(
            &main["settings"]["max-size"]["expires_in_seconds"]
                .as_f64()
                .unwrap()
        )
    );
    assert_eq!(
        service
            .post(
                TUNE,
                Some(TUNER),
                r#"{"set": {"max-size": 9}, "ttl": "10ms"}"#
            )
            .status,
        200
    );
    eventually_blocking("it is undone", || service.max_size() == 8);
}

#[test]
fn a_guard_undoes_its_change_when_health_gets_worse() {
    let service = Service::start();
    service.post(
        TUNE,
        Some(TUNER),
        r#"{"set": {"max-size": 8}, "guard": "1h"}"#,
    );
    assert_eq!(service.max_size(), 8);
    *service.cache.trouble.lock().unwrap() = Some(Health::degraded("slow"));
    eventually_blocking("it is undone", || service.max_size() == 2);
}

#[test]
fn a_refresh_reaches_the_resource_unless_it_is_a_dry_run() {
    let service = Service::start();
    let path = format!("{CACHE_PATH}/refresh");
    assert_eq!(
        service
            .post(&path, Some(TUNER), r#"{"dry_run": true}"#)
            .status,
        200
    );
    assert_eq!(service.cache.refreshes.load(Relaxed), 0);
    assert_eq!(
        service
            .post(&path, Some(TUNER), r#"{"reason": "failover"}"#)
            .status,
        200
    );
    assert_eq!(service.cache.refreshes.load(Relaxed), 1);
    assert_eq!(
        service.manager.audit()[0].reason.as_deref(),
        Some("failover")
    );
    service
        .post("/resources/nothing/refresh", Some(TUNER), "")
        .problem(404);
}
