use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use metapool::config::Format;
use metapool::prelude::*;
use metapool::{Slot, Value};
use metapool_testkit::Port;
use tokio::runtime::{Builder, Runtime};

use crate::{Run, TOKEN, command, has};

struct Replica {
    manager: ResourceManager,
    url: String,
    runtime: Runtime,
}

impl Replica {
    /// A service whose pool can be tuned up to `most`.
    fn start(most: u32) -> Self {
        let yaml = format!(
            "metapool:
  admin: {{ listen: '127.0.0.1:0', token: {TOKEN} }}
  datasources:
    main db:
      url: 'sqlite::memory:'
      max-connections: 2
      tunable: {{ max-connections: {{ min: 1, max: {most} }} }}
  rate-limiters:
    api: {{ limit-for-period: 5, refill-period: 1s, tunable: [limit-for-period] }}"
        );
        let manager = metapool::loader().text(Format::Yaml, yaml).load().unwrap();
        let runtime = Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        runtime.block_on(manager.start()).unwrap();
        let url = format!(
            "http://{}",
            Admin::of(&manager).unwrap().local_addr().unwrap()
        );
        Self {
            manager,
            url,
            runtime,
        }
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = command(args);
        command.args(["--url", &self.url]);
        command
    }

    fn run(&self, args: &[&str]) -> Run {
        Run::of(&mut self.command(args))
    }

    fn size(&self) -> Value {
        self.manager
            .resource("main db")
            .unwrap()
            .setting("max-connections")
            .unwrap()
            .value
    }

    fn occupy(&self) -> Slot {
        self.runtime
            .block_on(self.manager.resource("main db").unwrap().occupy())
            .unwrap()
    }
}

#[test]
fn status_and_holders_show_who_uses_what() {
    let service = Replica::start(8);
    has(&service.run(&["holders", "main db"]).ok(), "Nobody");
    let slot = service.occupy();
    has(
        &service.run(&["status"]).ok(),
        "main db datasource running up 1/2 0\napi rate-limiter running up",
    );
    has(&service.run(&["holders", "main db"]).ok(), "services.rs:");
    assert_eq!(service.run(&["status", "--json"]).json()[1]["name"], "api");
    service.runtime.block_on(async { drop(slot) });
}

#[test]
fn a_tune_is_previewed_made_shown_audited_and_reset() {
    let service = Replica::start(8);
    has(
        &service
            .run(&["tune", "main db", "max-connections=6", "--dry-run"])
            .ok(),
        "would change max-connections 2 -> 6",
    );
    assert_eq!(service.size(), 2);
    let tune = [
        "tune",
        "main db",
        "max_connections=6",
        "--ttl",
        "1h",
        "--guard",
        "1m",
        "--reason",
        "sale\x1b[2J",
    ];
    has(&service.run(&tune).ok(), "changed max-connections 2 -> 6");
    assert_eq!(service.size(), 6);
    has(&service.run(&["status"]).ok(), "tuned: max-connections=6");
    has(
        &service.run(&["get", "main db"]).ok(),
        "max-connections 6 2 operator, undone in",
    );
    has(
        &service.run(&["audit"]).ok(),
        r"admin main db tune max-connections 2 -> 6, for 1h, guarded for 1m sale\u{1b}[2J applied",
    );
    assert_eq!(service.run(&["audit", "--json"]).json()[0]["guard"], "1m");
    has(&service.run(&["reset", "main db"]).ok(), "6 -> 2");
    has(&service.run(&["refresh", "main db"]).ok(), "refreshed");
}

#[test]
fn doctor_is_silent_until_something_is_wrong() {
    let service = Replica::start(8);
    assert_eq!(service.run(&["doctor"]).ok(), "No findings.\n");
    service.run(&["tune", "main db", "max-connections=6"]).ok();
    metapool_testkit::eventually_blocking("the drift is found", || {
        service.run(&["doctor"]).ok().contains("NOTICE main db")
    });
}

#[test]
fn the_command_that_doctor_suggests_tunes_the_replica_that_it_was_asked_about() {
    let service = Replica::start(8);
    let limiter = service.manager.rate_limiter("api").unwrap();
    let mut suggested = None;
    metapool_testkit::eventually_blocking("a tune is suggested", || {
        for _ in 0..100 {
            let _ = service.runtime.block_on(limiter.try_acquire(None, 1));
        }
        let said = service.run(&["doctor"]).ok();
        suggested = said
            .lines()
            .find_map(|line| Some(line.strip_prefix("try: metapool ")?.to_owned()));
        suggested.is_some()
    });
    let suggested = suggested.unwrap();
    has(&suggested, &format!("--url {}", service.url));
    let words: Vec<_> = suggested.split(' ').collect();
    has(
        &Run::of(&mut command(&words)).ok(),
        "api: changed limit-for-period 5 ->",
    );
}

#[test]
fn refusals_give_the_services_reason() {
    let service = Replica::start(8);
    has(
        &service
            .run(&["tune", "main db", "max-connections=9"])
            .failed(),
        "422",
    );
    has(
        &service
            .run(&["tune", "main db", "max-connections=3", "--if-version", "4"])
            .failed(),
        "409",
    );
    has(
        &service
            .run(&["tune", "main db", "max-connections=3", "max_connections=4"])
            .failed(),
        "twice",
    );
    has(
        &service.run(&["refresh", "api", "--dry-run"]).failed(),
        "409",
    );
    has(
        &service.run(&["get", "main"]).failed(),
        "the nearest is \"main db\"",
    );
    assert_eq!(service.run(&["tune", "main db", "max-connections"]).code, 2);
    assert_eq!(service.size(), 2);
}

#[test]
fn replicas_are_tuned_together_or_not_at_all() {
    let [one, other] = [16, 8].map(Replica::start);
    let tune = |value, url: &str| one.run(&["tune", "main db", value, "--url", url]);
    let said = tune("max-connections=12", &other.url).failed();
    has(&said, &format!("{}: 422", other.url));
    has(&said, "nothing was changed");
    let gone = Port::reserve();
    has(
        &tune("max-connections=6", &gone.addr().to_string()).failed(),
        "unreachable",
    );
    assert_eq!([one.size(), other.size()], [2, 2]);

    assert_eq!(
        tune("max-connections=6", &other.url)
            .ok()
            .matches("changed max-connections 2 -> 6")
            .count(),
        2
    );
    assert_eq!([one.size(), other.size()], [6, 6]);
    let each = one
        .run(&["get", "api", "--json", "--url", &other.url])
        .json();
    assert_eq!(
        [&each[0]["url"], &each[1]["url"], &each[1]["result"]["name"]],
        [&other.url, &one.url, "api"]
    );
}

#[test]
fn the_token_comes_from_the_environment_or_a_file_and_never_a_url() {
    let service = Replica::start(8);
    let without = |args| Run::of(service.command(args).env_remove("METAPOOL_ADMIN_TOKEN"));
    has(&without(&["status"]).failed(), "set METAPOOL_ADMIN_TOKEN");
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("{TOKEN}\n")).unwrap();
    has(
        &without(&["status", "--token-file", file.path().to_str().unwrap()]).ok(),
        "main db",
    );
    let url = service.url.replace("//", &format!("//admin:{TOKEN}@"));
    has(
        &Run::of(&mut command(&["status", "--url", &url])).failed(),
        "no user, password",
    );
}

#[test]
fn a_watch_follows_changes_outlasts_the_service_and_ends_with_its_reader() {
    let service = Replica::start(8);
    let mut watch = service
        .command(&["status", "--watch"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(watch.stdout.take().unwrap())
        .lines()
        .take(200);
    let mut shows = |text| assert!(lines.any(|line| line.unwrap().contains(text)), "{text}");
    shows("0/2");
    service.run(&["tune", "main db", "max-connections=6"]).ok();
    shows("0/6");
    service.runtime.block_on(service.manager.shutdown());
    shows("unreachable");
    drop(lines);
    assert!(watch.wait().unwrap().success());
}
