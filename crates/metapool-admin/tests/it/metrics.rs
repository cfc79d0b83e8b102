use metapool_testkit::check_metrics;

use crate::service::{READER, Service};

const MAIN: &str = r#"metapool_resource="main",metapool_type="object""#;
const CACHE: &str = r#"metapool_resource="<b>\"cache\"\\ #1?",metapool_type="cache""#;

#[test]
fn series_have_their_names_labels_and_cumulative_buckets() {
    let service = Service::start();
    service.saturate();
    let answer = service.get("/metrics", None);
    assert_eq!(
        answer.headers["content-type"],
        "text/plain; version=0.0.4; charset=utf-8"
    );
    for line in [
        format!("metapool_resource_waiting{{{MAIN}}} 3"),
        format!("metapool_resource_wait_seconds_bucket{{{MAIN},le=\"30\"}} 2"),
        format!("metapool_resource_wait_seconds_bucket{{{MAIN},le=\"+Inf\"}} 2"),
        format!("metapool_resource_wait_seconds_count{{{MAIN}}} 2"),
        format!("metapool_cache_evictions_total{{{CACHE},reason=\"size\"}} 4"),
        format!("metapool_cache_room{{{CACHE}}} +Inf"),
        "# TYPE metapool_resource_health gauge".to_owned(),
    ] {
        assert_eq!(
            answer.text.lines().filter(|it| *it == line).count(),
            1,
            "{line} in {}",
            answer.text
        );
    }
}

#[test]
fn a_removed_resource_leaves_the_metrics() {
    let service = Service::start();
    let listed = || service.get("/metrics", None).text.contains("\"tenant-0\"");
    service.add_tenants(1);
    assert!(listed());
    service
        .runtime
        .block_on(service.manager.remove("tenant-0"))
        .unwrap();
    assert!(!listed());
}

#[test]
#[ignore = "needs promtool"]
fn promtool_accepts_the_metrics() {
    let service = Service::start();
    service.saturate();
    check_metrics(&service.get("/metrics", None).text);
}

#[test]
fn answers_of_many_chunks_are_whole() {
    let service = Service::start();
    service.add_tenants(200);
    let text = service.get("/metrics", None).text;
    let lines = |start| text.lines().filter(|it| it.starts_with(start)).count();
    assert_eq!(lines("metapool_resource_health{"), 202);
    assert_eq!(lines("metapool_resource_wait_seconds_count{"), 201);
    assert_eq!(lines("# TYPE metapool_resource_wait_seconds "), 1);
    let listed = service.get("/resources", Some(READER)).json;
    assert_eq!(listed.as_array().unwrap().len(), 202);
    assert_eq!(listed[200]["stats"]["resource.in.use"], 0);
}
