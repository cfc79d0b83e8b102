//! Runs the service as a child process.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;

use metapool_testkit::eventually_blocking;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

pub(crate) const TOKEN: &str = "on-call-token";

/// The service's own file with `url` as its database, and with ports that the system picks.
pub(crate) fn config(url: &str) -> String {
    include_str!("../../metapool.yaml")
        .replace("sqlite://orders.db?mode=rwc", url)
        .replace(":9464", ":0")
}

/// A client of one address, with the admin token or without.
#[derive(Clone)]
pub(crate) struct Client {
    pub(crate) addr: String,
    token: Option<String>,
    agent: ureq::Agent,
}

pub(crate) type Answer = (u16, Value);

impl Client {
    fn new(addr: &str, token: Option<&str>) -> Self {
        let config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .proxy(None);
        // A new connection each time: one that is reused can be closed just as a request is sent.
        let agent = config
            .max_idle_connections(0)
            .timeout_global(Some(Duration::from_secs(40)))
            .build()
            .into();
        Self {
            addr: addr.to_owned(),
            token: token.map(str::to_owned),
            agent,
        }
    }

    pub(crate) fn with_token(&self, token: Option<&str>) -> Self {
        Self::new(&self.addr, token)
    }

    /// The status, and the body as JSON or else as a string.
    pub(crate) fn send(
        &self,
        method: &str,
        path: &str,
        body: &Value,
    ) -> Result<Answer, ureq::Error> {
        let mut request = ureq::http::Request::builder()
            .method(method)
            .uri(format!("http://{}{path}", self.addr));
        if let Some(token) = &self.token {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        let mut response = match body {
            Value::Null => self.agent.run(request.body(())?),
            body => self.agent.run(
                request
                    .header("content-type", "application/json")
                    .body(body.to_string())?,
            ),
        }?;
        let text = response.body_mut().read_to_string()?;
        Ok((
            response.status().as_u16(),
            serde_json::from_str(&text).unwrap_or(Value::String(text)),
        ))
    }

    #[track_caller]
    pub(crate) fn get(&self, path: &str) -> Answer {
        self.send("GET", path, &Value::Null).unwrap()
    }

    #[track_caller]
    pub(crate) fn post(&self, path: &str, body: Value) -> Answer {
        self.send("POST", path, &body).unwrap()
    }

    /// The value of one series of one resource in `/metrics`.
    #[track_caller]
    pub(crate) fn metric(&self, series: &str, resource: &str) -> f64 {
        let (text, start) = (
            self.get("/metrics").1,
            format!("metapool_{series}{{metapool_resource=\"{resource}\""),
        );
        let line = text
            .as_str()
            .unwrap()
            .lines()
            .find(|line| line.starts_with(&start));
        line.unwrap_or_else(|| panic!("no {start}"))
            .rsplit(' ')
            .next()
            .unwrap()
            .parse()
            .unwrap()
    }

    /// The status of `resource` in `/health`.
    pub(crate) fn status_of(&self, resource: &str) -> Value {
        self.get("/health").1["resources"][resource]["status"].clone()
    }
}

pub(crate) struct Process {
    child: Child,
    dir: TempDir,
}

impl Process {
    /// Runs the service on `config`, or on its built-in file.
    pub(crate) fn spawn(config: Option<&str>) -> Self {
        Self::spawn_with(config, &[])
    }

    pub(crate) fn spawn_with(config: Option<&str>, args: &[&str]) -> Self {
        let dir = TempDir::new().unwrap();
        let log = File::options()
            .create(true)
            .append(true)
            .open(dir.path().join("output"))
            .unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_order-service"));
        command
            .args(["--listen", "127.0.0.1:0"])
            .args(args)
            .current_dir(&dir)
            .env_remove("RUST_LOG");
        if let Some(config) = config {
            fs::write(dir.path().join("metapool.yaml"), config).unwrap();
            command
                .args(["--config", "metapool.yaml"])
                .env("METAPOOL_ADMIN_TOKEN", TOKEN);
        } else {
            command
                .env_remove("METAPOOL_ADMIN_TOKEN")
                .env("METAPOOL__ADMIN__LISTEN", "127.0.0.1:0");
        }
        Self {
            child: command
                .stdout(log.try_clone().unwrap())
                .stderr(log)
                .spawn()
                .unwrap(),
            dir,
        }
    }

    pub(crate) fn id(&self) -> u32 {
        self.child.id()
    }

    pub(crate) fn config_file(&self) -> PathBuf {
        self.dir.path().join("metapool.yaml")
    }

    /// Everything that it has printed and logged.
    pub(crate) fn output(&self) -> String {
        fs::read_to_string(self.dir.path().join("output")).unwrap()
    }

    pub(crate) fn terminate(&self) {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
    }

    pub(crate) fn wait(&mut self) -> ExitStatus {
        eventually_blocking("the service exits", || {
            self.child.try_wait().unwrap().is_some()
        });
        self.child.wait().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Both fail only if it has already exited.
        let _ = (self.child.kill(), self.child.wait());
        if std::thread::panicking() {
            let output = self.output();
            let lines: Vec<_> = output.lines().collect();
            eprintln!(
                "the service's last output:\n{}",
                lines[lines.len().saturating_sub(40)..].join("\n")
            );
        }
    }
}

/// A service that has started.
pub(crate) struct Service {
    pub(crate) process: Process,
    pub(crate) app: Client,
    pub(crate) admin: Client,
}

impl Service {
    pub(crate) fn start(config: &str) -> Self {
        Self::once_started(Process::spawn(Some(config)))
    }

    pub(crate) fn once_started(mut process: Process) -> Self {
        eventually_blocking("the service starts", || {
            assert!(
                process.child.try_wait().unwrap().is_none(),
                "the service exited"
            );
            process.output().contains("Ctrl-C")
        });
        let output = process.output();
        let after = |label| {
            output
                .lines()
                .find_map(|line| line.trim().strip_prefix(label))
        };
        let token = after("export METAPOOL_ADMIN_TOKEN=").unwrap_or(TOKEN);
        let app = Client::new(after("orders:  http://").unwrap(), None);
        let admin = Client::new(after("console: http://").unwrap(), Some(token));
        Self {
            process,
            app,
            admin,
        }
    }

    /// Sends SIGTERM, and requires a clean exit.
    pub(crate) fn stop(mut self) {
        self.process.terminate();
        assert!(self.process.wait().success());
    }
}
