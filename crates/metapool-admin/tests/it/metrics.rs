use std::io::Write;
use std::process::{Command, Stdio};

use metapool_adaptive::AdaptivePool;
use metapool_testkit::find_program;

use crate::service::{Service, Units};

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
    let listed = || service.get("/metrics", None).text.contains("\"tenant\"");
    service
        .runtime
        .block_on(
            service
                .manager
                .add(AdaptivePool::builder("tenant", Units).build().unwrap()),
        )
        .unwrap();
    assert!(listed());
    service
        .runtime
        .block_on(service.manager.remove("tenant"))
        .unwrap();
    assert!(!listed());
}

#[test]
#[ignore = "needs promtool"]
fn promtool_accepts_the_metrics() {
    let service = Service::start();
    service.saturate();
    let mut command = Command::new(find_program("promtool").expect("promtool is installed"));
    let mut promtool = command
        .args(["check", "metrics"])
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    promtool
        .stdin
        .take()
        .unwrap()
        .write_all(service.get("/metrics", None).text.as_bytes())
        .unwrap();
    let output = promtool.wait_with_output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}
