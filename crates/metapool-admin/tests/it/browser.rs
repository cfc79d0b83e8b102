//! Headless Chromium, through the few WebDriver calls that the tests need.

use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};

use metapool_testkit::{Port, eventually_blocking, find_program};
use serde_json::{Value, json};

use crate::service::send;

pub(crate) const TAB: &str = "\u{e004}";
pub(crate) const ENTER: &str = "\u{e007}";

/// One browser at a time, or they starve each other on a small machine.
static TURN: Mutex<()> = Mutex::new(());

pub(crate) struct Browser {
    driver: Child,
    port: Port,
    session: String,
    _turn: MutexGuard<'static, ()>,
}

impl Browser {
    pub(crate) fn start() -> Self {
        let program =
            |name| find_program(name).unwrap_or_else(|| panic!("this test needs `{name}`"));
        let (_turn, port) = (
            TURN.lock().unwrap_or_else(PoisonError::into_inner),
            Port::reserve(),
        );
        let mut command = Command::new(program("chromedriver"));
        command
            .arg(format!("--port={}", port.number()))
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let mut browser = Self {
            driver: command.spawn().unwrap(),
            port,
            session: String::new(),
            _turn,
        };
        eventually_blocking("chromedriver listens", || {
            TcpStream::connect(browser.port.addr()).is_ok()
        });
        let args = [
            "--headless",
            // Containers run tests as root, for whom Chromium has no sandbox.
            "--no-sandbox",
            "--disable-dev-shm-usage",
            "--disable-gpu",
            // With a pipe, the browser ends when its driver does.
            "--remote-debugging-pipe",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            "--window-size=1360,1000",
        ];
        let options =
            json!({ "goog:chromeOptions": { "binary": program("chromium"), "args": args } });
        let session = browser.call("", json!({ "capabilities": { "alwaysMatch": options } }));
        browser.session = format!("/{}", session["sessionId"].as_str().unwrap());
        browser
    }

    #[track_caller]
    fn call(&self, path: &str, body: Value) -> Value {
        let answer = send(
            self.port.addr(),
            "POST",
            &format!("/session{}{path}", self.session),
            None,
            &body.to_string(),
        );
        assert_eq!(answer.status, 200, "{path}: {}", answer.text);
        answer.json["value"].clone()
    }

    pub(crate) fn open(&self, url: &str) {
        self.call("/url", json!({ "url": url }));
    }

    pub(crate) fn emulate(&self, setting: &str, params: Value) {
        self.call(
            "/goog/cdp/execute",
            json!({ "cmd": format!("Emulation.{setting}"), "params": params }),
        );
    }

    pub(crate) fn evaluate(&self, expression: &str) -> Value {
        self.call(
            "/execute/sync",
            json!({ "script": format!("return {expression}"), "args": [] }),
        )
    }

    /// Waits until what `selector` finds is visible and includes `text`.
    #[track_caller]
    pub(crate) fn sees(&self, selector: &str, text: &str) {
        let (wanted, text) = (json!(selector), json!(text));
        let test = format!(
            "[...document.querySelectorAll({wanted})].some(it => it.checkVisibility() && it.innerText.includes({text}))"
        );
        eventually_blocking(&format!("{selector} shows {text}"), || {
            self.evaluate(&test) == true
        });
    }

    #[track_caller]
    fn find(&self, selector: &str) -> Value {
        self.sees(selector, "");
        self.call(
            "/element",
            json!({ "using": "css selector", "value": selector }),
        )
    }

    #[track_caller]
    pub(crate) fn click(&self, selector: &str) {
        let found = self.find(selector);
        let id = found
            .as_object()
            .unwrap()
            .values()
            .next()
            .unwrap()
            .as_str()
            .unwrap();
        self.call(&format!("/element/{id}/click"), json!({}));
    }

    /// Sends a double click's events itself: on a busy machine two real clicks could be too far apart.
    #[track_caller]
    pub(crate) fn double_click(&self, selector: &str) {
        let script = "for (const detail of [1, 2]) arguments[0].dispatchEvent(new MouseEvent('click', { detail }))";
        self.call(
            "/execute/sync",
            json!({ "script": script, "args": [self.find(selector)] }),
        );
    }

    /// Types into whatever has the focus.
    pub(crate) fn press(&self, keys: &str) {
        let strokes = keys
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({ "type": kind, "value": key })));
        self.call("/actions", json!({ "actions": [{ "type": "key", "id": "keys", "actions": Vec::from_iter(strokes) }] }));
    }

    /// Presses Tab until what `selector` finds has the focus.
    #[track_caller]
    pub(crate) fn tab_to(&self, selector: &str) {
        let reached = (0..30).any(|_| {
            self.press(TAB);
            self.evaluate(&format!(
                "document.activeElement.matches({})",
                json!(selector)
            )) == true
        });
        assert!(reached, "the keyboard cannot reach {selector}");
    }

    /// What the page has logged, script errors and policy violations included, but not failed requests.
    pub(crate) fn complaints(&self) -> Vec<Value> {
        let log = self.call("/se/log", json!({ "type": "browser" }));
        log.as_array()
            .unwrap()
            .iter()
            .filter(|entry| entry["source"] != "network")
            .cloned()
            .collect()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Ending the session removes the browser's profile. Failures are ignored: this may be a panic.
        let agent = ureq::Agent::from(ureq::Agent::config_builder().proxy(None).build());
        let _ = agent
            .delete(format!(
                "http://{}/session{}",
                self.port.addr(),
                self.session
            ))
            .call();
        let _ = self.driver.kill();
        let _ = self.driver.wait();
    }
}
