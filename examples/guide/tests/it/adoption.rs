//! The adoption guide's service does the same before and after.

use std::fs;
use std::net::TcpStream;
use std::process::{Command, Stdio};

use metapool_testkit::{Port, eventually_blocking};
use rustix::process::{Pid, Signal, kill_process};
use sqlx::{Connection, SqliteConnection};

use crate::manual::blocks;

const GUIDE: &str = include_str!("../../../../docs/adoption.md");

#[test]
fn the_guide_shows_the_real_wiring_and_it_is_short() {
    let shown: Vec<_> = blocks(GUIDE, "rust")
        .next()
        .unwrap()
        .lines()
        .filter(|line| !line.starts_with("# "))
        .collect();
    let squeeze = |text: &str| text.split_whitespace().collect::<String>();
    assert!(squeeze(include_str!("../../src/bin/after.rs")).ends_with(&squeeze(&shown.concat())));
    assert!(shown.len() < 20);
}

#[tokio::test]
async fn both_versions_take_a_user_and_finish_its_job_after_sigterm() {
    for program in [env!("CARGO_BIN_EXE_before"), env!("CARGO_BIN_EXE_after")] {
        let (dir, port) = (tempfile::tempdir().unwrap(), Port::reserve());
        fs::write(
            dir.path().join("metapool.yaml"),
            blocks(GUIDE, "yaml").next().unwrap(),
        )
        .unwrap();
        let url = format!("sqlite://{}/users.db?mode=rwc", dir.path().display());
        let mut db = SqliteConnection::connect(&url).await.unwrap();
        sqlx::query("create table users (name text)")
            .execute(&mut db)
            .await
            .unwrap();

        let mut command = Command::new(program);
        command
            .current_dir(&dir)
            .env("DATABASE_URL", &url)
            .env("LISTEN", port.addr().to_string());
        let child = command
            .env("METAPOOL__ADMIN__LISTEN", "127.0.0.1:0")
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        eventually_blocking("it listens", || TcpStream::connect(port.addr()).is_ok());
        let answer = ureq::post(format!("http://{}/users", port.addr()))
            .config()
            .proxy(None)
            .build()
            .send("tester");
        kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
        let output = child.wait_with_output().unwrap();

        assert_eq!(answer.unwrap().status(), 201);
        assert!(output.status.success());
        assert_eq!(output.stdout, b"welcomed \"tester\"\n");
        let names: Vec<String> = sqlx::query_scalar("select name from users")
            .fetch_all(&mut db)
            .await
            .unwrap();
        assert_eq!(names, ["tester"]);
    }
}
