//! The diagnosis of the running service, over HTTP.

use metapool_testkit::eventually_blocking;
use serde_json::Value;

use crate::database::Database;
use crate::service::{Service, config};

#[test]
fn the_diagnosis_names_the_code_that_holds_a_pool_until_it_lets_go() {
    let database = Database::sqlite();
    let service = Service::start(&config(&database.url()));
    let Service { app, admin, .. } = &service;
    let about_main = || {
        let (status, findings) = admin.get("/diagnosis");
        assert_eq!(status, 200);
        let mut findings = findings.as_array().unwrap().iter();
        findings.find(|it| it["resource"] == "main").cloned()
    };
    eventually_blocking("nothing is wrong", || about_main().is_none());

    app.post("/demo/saturate/main?seconds=120", Value::Null);
    eventually_blocking("the holder is named", || {
        about_main().is_some_and(|finding| {
            // The one becomes the other at `leak-threshold`.
            matches!(finding["kind"].as_str(), Some("slots-held" | "leak"))
                && finding["severity"] == "critical"
                && finding["location"]
                    .to_string()
                    .contains("order-service/src/demo.rs")
        })
    });

    app.post("/demo/release/main", Value::Null);
    eventually_blocking("the finding is gone", || about_main().is_none());
    service.stop();
}
