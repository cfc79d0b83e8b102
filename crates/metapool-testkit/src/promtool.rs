//! Prometheus's own verdict on a scrape.

use std::io::Write;
use std::process::Stdio;

use crate::server::command;

/// Panics unless `promtool check metrics` accepts `scrape`, both its syntax and its naming.
#[track_caller]
pub fn check_metrics(scrape: &str) {
    assert!(!scrape.is_empty(), "the scrape is empty");
    let mut promtool = command("promtool")
        .args(["check", "metrics"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .expect("run promtool");
    // It stops reading at a syntax error, and then its own words say more than a broken pipe.
    let written = promtool
        .stdin
        .take()
        .map(|mut input| input.write_all(scrape.as_bytes()));
    let verdict = promtool.wait_with_output().expect("wait for promtool");
    assert!(
        verdict.status.success() && matches!(written, Some(Ok(()))),
        "promtool refuses the scrape:\n{}",
        String::from_utf8_lossy(&[verdict.stdout, verdict.stderr].concat())
    );
}
