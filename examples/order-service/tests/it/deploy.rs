//! What is in `deploy/`, against the real tools and the running service.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use metapool_testkit::{PASSWORD, Port, Postgres, Redis, find_program};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::service::{Process, Service};

fn path(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../../deploy")
        .join(file)
}

fn read(file: &str) -> String {
    fs::read_to_string(path(file)).unwrap()
}

fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn program(name: &str) -> Command {
    Command::new(find_program(name).unwrap_or_else(|| panic!("this test needs `{name}`")))
}

fn alerts() -> Vec<Value> {
    each(&yaml(&read("prometheus/alerts.yml"))["groups"][0]["rules"])
        .cloned()
        .collect()
}

/// How long a service on `config` may take to exit after SIGTERM.
fn longest_exit(config: &str) -> Duration {
    let config = yaml(config);
    let periods = ["drain-delay", "shutdown-timeout"]
        .map(|key| config["metapool"][key].as_str().unwrap_or("0s"));
    periods
        .iter()
        .map(|period| humantime::parse_duration(period).unwrap())
        .sum()
}

/// A deployed file, with this test's own database and a port on loopback.
fn on_loopback(config: &str, postgres: &Postgres) -> String {
    let url = postgres.url().replace(&format!(":{PASSWORD}@"), "@");
    let replacements = [
        ("0.0.0.0:9464", "127.0.0.1:0"),
        ("postgres://app@postgres/app", &url),
        ("${DB_PASSWORD}", PASSWORD),
    ];
    replacements
        .into_iter()
        .fold(config.to_owned(), |config, (from, to)| {
            replace(&config, from, to)
        })
}

fn replace(config: &str, from: &str, to: &str) -> String {
    assert!(config.contains(from), "{from} is no longer in the file");
    config.replace(from, to)
}

#[test]
#[ignore = "needs promtool and amtool"]
fn the_rules_pass_their_tests_and_the_configurations_are_valid() {
    let checks: [(_, &[_]); 3] = [
        ("promtool", &["test", "rules", "alerts.test.yml"]),
        ("promtool", &["check", "config", "prometheus.yml"]),
        ("amtool", &["check-config", "alertmanager.yml"]),
    ];
    for (tool, args) in checks {
        let output = program(tool)
            .args(args)
            .current_dir(path("prometheus"))
            .output()
            .unwrap();
        let said = [output.stdout, output.stderr].concat();
        assert!(
            output.status.success(),
            "{tool} {args:?}: {}",
            String::from_utf8_lossy(&said)
        );
    }
}

#[test]
fn every_alert_has_a_test_and_a_runbook_entry() {
    let (runbook, tests) = (
        read("../docs/runbook.md").to_lowercase(),
        read("prometheus/alerts.test.yml"),
    );
    assert!(!alerts().is_empty());
    for alert in alerts() {
        let anchor = text(&alert["annotations"]["runbook_url"])
            .strip_prefix("docs/runbook.md#")
            .unwrap();
        assert!(
            runbook.contains(&format!("\n## {}\n", anchor.replace('-', " "))),
            "{anchor}"
        );
        assert!(
            tests.contains(&format!("- alertname: {}\n", text(&alert["alert"]))),
            "{alert}"
        );
    }
}

#[test]
fn compose_stays_on_loopback_and_waits_for_the_drain() {
    let compose = yaml(&read("compose.yaml"));
    for service in compose["services"].as_object().unwrap().values() {
        for port in each(&service["ports"]) {
            assert!(text(port).starts_with("127.0.0.1:"), "{port}");
        }
        for volume in each(&service["volumes"]) {
            assert!(
                path(text(volume).split(':').next().unwrap()).exists(),
                "{volume}"
            );
        }
    }
    let grace = humantime::parse_duration(text(
        &compose["services"]["order-service"]["stop_grace_period"],
    ));
    assert!(grace.unwrap() > longest_exit(&read("service/metapool.yaml")));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_manifests_probes_and_grace_period_match_the_service() {
    let objects: Vec<Value> = serde_saphyr::from_multiple(&read("kubernetes.yaml")).unwrap();
    let (config, pod) = (
        text(&objects[0]["data"]["metapool.yaml"]),
        &objects[1]["spec"]["template"]["spec"],
    );
    let (declared, container) = (&yaml(config)["metapool"], &pod["containers"][0]);
    let count = |value: &Value| value.as_u64().unwrap();
    assert!(
        Duration::from_secs(count(&pod["terminationGracePeriodSeconds"])) > longest_exit(config)
    );
    let ready = &container["readinessProbe"];
    let noticed =
        Duration::from_secs(count(&ready["periodSeconds"]) * count(&ready["failureThreshold"]));
    assert!(humantime::parse_duration(text(&declared["drain-delay"])).unwrap() > noticed);

    let postgres = Postgres::start();
    let service = Service::start(&on_loopback(config, &postgres));
    for probe in ["startupProbe", "livenessProbe", "readinessProbe"]
        .map(|probe| &container[probe]["httpGet"])
    {
        let port = each(&container["ports"])
            .find(|port| port["name"] == probe["port"])
            .unwrap();
        assert_eq!(
            declared["admin"]["listen"],
            format!("0.0.0.0:{}", port["containerPort"])
        );
        assert_eq!(
            service.admin.with_token(None).get(text(&probe["path"])).0,
            200,
            "{probe}"
        );
    }
}

#[test]
#[ignore = "needs Prometheus, PostgreSQL and Redis"]
fn every_dashboard_query_and_every_series_of_an_alert_has_data() {
    let (postgres, redis) = (Postgres::start(), Redis::start());
    let config = on_loopback(&read("service/metapool.yaml"), &postgres);
    let config = replace(&config, "redis://redis", &redis.url());
    // The timer's quantile has no value until it has fired between two scrapes.
    let process = Process::spawn_with(Some(&config), &["--report-every", "1s"]);
    let service = Service::once_started(process);
    let prometheus = Prometheus::scraping(&service.admin.addr);

    let dashboard: Value = serde_json::from_str(&read("grafana/dashboard.json")).unwrap();
    let targets = each(&dashboard["panels"]).flat_map(|panel| each(&panel["targets"]));
    let mut empty: Vec<_> = targets
        .map(|target| text(&target["expr"]).to_owned())
        .collect();
    assert!(empty.len() > 50);
    for variable in each(&dashboard["templating"]["list"]) {
        let query = text(&variable["query"])
            .strip_prefix("label_values(")
            .and_then(|rest| rest.rsplit_once(", "));
        empty.extend(query.map(|(series, label)| {
            format!("count({series}) by ({})", label.trim_end_matches(')'))
        }));
    }
    for alert in alerts() {
        let words = text(&alert["expr"]).split(|c: char| !c.is_alphanumeric() && c != '_');
        empty.extend(
            words
                .filter(|word| word.starts_with("metapool_") && *word != "metapool_type")
                .map(str::to_owned),
        );
    }

    let deadline = Instant::now() + Duration::from_secs(150);
    while !empty.is_empty() {
        assert!(Instant::now() < deadline, "no data for {empty:#?}");
        service
            .app
            .post("/orders", json!({ "sku": "tea", "quantity": 1 }));
        std::thread::sleep(Duration::from_millis(500));
        empty.retain(|query| !prometheus.has_data(query));
    }
}

struct Prometheus {
    child: Child,
    port: Port,
    _dir: TempDir,
}

impl Prometheus {
    /// Runs the deployed configuration, with `target` as its only target and no Alertmanager.
    fn scraping(target: &str) -> Self {
        let (dir, port) = (TempDir::new().unwrap(), Port::reserve());
        let mut config = yaml(&read("prometheus/prometheus.yml"));
        config["global"]["scrape_interval"] = json!("1s");
        config["alerting"] = json!({});
        config["rule_files"] = json!([path("prometheus/alerts.yml")]);
        config["scrape_configs"][0]["static_configs"] = json!([{ "targets": [target] }]);
        fs::write(dir.path().join("prometheus.yml"), config.to_string()).unwrap();
        let child = program("prometheus")
            .args([
                "--config.file=prometheus.yml",
                "--storage.tsdb.path=data",
                "--log.level=error",
            ])
            .arg(format!("--web.listen-address={}", port.addr()))
            .current_dir(&dir)
            .stdin(Stdio::null())
            .spawn();
        Self {
            child: child.unwrap(),
            port,
            _dir: dir,
        }
    }

    /// Whether `query`, with Grafana's variables at "All", gives a number.
    fn has_data(&self, query: &str) -> bool {
        let query = ["$job", "$instance", "$resource"].iter().fold(
            query.replace("$__rate_interval", "2m"),
            |query, variable| query.replace(variable, ".*"),
        );
        let agent = ureq::Agent::from(ureq::Agent::config_builder().proxy(None).build());
        match agent
            .get(format!("http://{}/api/v1/query", self.port.addr()))
            .query("query", &query)
            .call()
        {
            Ok(mut response) => {
                let answer: Value = response.body_mut().read_json().unwrap();
                each(&answer["data"]["result"]).any(|series| series["value"][1] != "NaN")
            }
            Err(ureq::Error::StatusCode(400 | 422)) => panic!("Prometheus refuses {query}"),
            // It is still starting.
            Err(_) => false,
        }
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}
