use std::io::ErrorKind;
use std::net::TcpListener;

use crate::{Run, command, has};

fn check(yaml: &str, more: &[&str]) -> Run {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("metapool.yaml"), yaml).unwrap();
    Run::of(
        command(&["check", "metapool.yaml"])
            .args(more)
            .current_dir(dir.path()),
    )
}

#[test]
fn check_prints_the_start_order_and_connects_to_nothing() {
    let backend = TcpListener::bind("127.0.0.1:0").unwrap();
    let addr = backend.local_addr().unwrap();
    let yaml = format!(
        "metapool:
  admin: {{ listen: '{addr}', token: s3cret }}
  executors:
    a-worker: {{ kind: async }}
  datasources:
    main: {{ url: 'postgres://app:s3cret@{addr}/app' }}
  resources:
    kafka:
      z-events: {{ brokers: 3 }}"
    );
    let out = check(&yaml, &[]).ok();
    has(&out, "1 main\n2 z-events not checked");
    has(&out, "3 a-worker\n");
    assert_eq!(
        check(&yaml, &["--json"]).json()["unchecked"][0]["type"],
        "kafka"
    );
    backend.set_nonblocking(true).unwrap();
    assert_eq!(backend.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn check_fails_with_the_file_the_key_and_the_nearest_key() {
    let yaml = "metapool:\n  datasources:\n    main: { url: 'sqlite::memory:', max-conections: 3 }";
    let said = check(yaml, &[]).failed();
    for part in [
        "metapool.yaml",
        "datasources.main.max-conections",
        "`max-connections`",
    ] {
        has(&said, part);
    }
    let run = check(yaml, &["--json"]);
    assert_eq!(run.json()["valid"], false);
    run.failed();
    has(
        &Run::of(&mut command(&["check", "missing.yaml"])).failed(),
        "missing.yaml",
    );
}

#[test]
fn the_schema_covers_the_built_in_sections() {
    let schema = Run::of(&mut command(&["schema"])).json().to_string();
    for key in [
        "datasources",
        "max-connections",
        "rate-limiters",
        "open-reads",
    ] {
        has(&schema, &format!("\"{key}\""));
    }
}

#[test]
fn completions_know_the_options() {
    for shell in ["bash", "zsh", "fish"] {
        has(
            &Run::of(&mut command(&["completions", shell])).ok(),
            "dry-run",
        );
    }
}
