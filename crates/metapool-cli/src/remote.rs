//! The commands that talk to running services, and how their replies are reported.

use std::io::{self, IsTerminal, Write};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use metapool_core::settings::canonical_key;
use metapool_core::{Values, one_line};
use serde_json::{Value, json};

use crate::args::{Change, Cli};
use crate::fleet::{Fleet, Reply};
use crate::views::Answer;

const WATCH_INTERVAL: Duration = Duration::from_secs(1);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

/// Puts an answer into words for people.
pub(crate) type View = fn(&Answer) -> Result<String>;

pub(crate) struct Remote {
    fleet: Fleet,
    json: bool,
}

impl Remote {
    pub(crate) fn new(cli: &Cli) -> Result<Self> {
        Ok(Self {
            fleet: Fleet::new(&cli.urls, cli.token_file.as_deref())?,
            json: cli.json,
        })
    }

    pub(crate) fn read(&self, path: &[&str], view: View) -> Result<()> {
        self.report(self.fleet.ask(path, None), view)
    }

    /// Reads until interrupted, through outages: those are when people watch.
    pub(crate) fn watch(&self, path: &[&str], view: View) -> Result<()> {
        let redraw = io::stdout().is_terminal() && !self.json;
        loop {
            let (text, _) = self.describe(self.fleet.ask(path, None), view);
            writeln!(
                io::stdout(),
                "{}{text}",
                if redraw { CLEAR_SCREEN } else { "" }
            )?;
            thread::sleep(WATCH_INTERVAL);
        }
    }

    /// Makes a change on every replica, or on none if any refuses its dry run.
    pub(crate) fn change(
        &self,
        action: &str,
        change: &Change,
        mut body: Value,
        view: View,
    ) -> Result<()> {
        let path = ["resources", &change.name, action];
        body["reason"] = json!(change.reason);
        if self.fleet.is_several() && !change.dry_run {
            body["dry_run"] = json!(true);
            let trial = self.fleet.ask(&path, Some(&body));
            if trial.iter().any(|reply| reply.answer.is_err()) {
                return self
                    .report(trial, view)
                    .context("nothing was changed, because of the dry run");
            }
        }
        body["dry_run"] = json!(change.dry_run);
        self.report(self.fleet.ask(&path, Some(&body)), view)
    }

    fn report(&self, replies: Vec<Reply>, view: View) -> Result<()> {
        let total = replies.len();
        let (text, failed) = self.describe(replies, view);
        if failed > 0 && total == 1 && !self.json {
            bail!(text);
        }
        let written = writeln!(io::stdout(), "{text}");
        ensure!(failed == 0, "{failed} of {total} failed");
        Ok(written?)
    }

    /// The text to print, and how many replicas failed.
    fn describe(&self, replies: Vec<Reply>, view: View) -> (String, usize) {
        let several = self.fleet.is_several();
        let mut failed = 0;
        let parts: Vec<_> = replies
            .into_iter()
            .map(|Reply { url, answer }| {
                let shown = answer.and_then(|answer| match (self.json, several) {
                    (true, true) => Ok(json!({ "url": url, "result": answer }).to_string()),
                    (true, false) => Ok(answer.to_string()),
                    (false, _) => {
                        let text = view(&Answer {
                            url: &url,
                            body: answer,
                        })
                        .context("its answer is not one that this version understands")?;
                        Ok(if several {
                            format!("{url}\n  {}", text.replace('\n', "\n  "))
                        } else {
                            text
                        })
                    }
                });
                shown.unwrap_or_else(|error| {
                    failed += 1;
                    let error = one_line(&format!("{error:#}"));
                    if self.json {
                        json!({ "url": url, "error": error }).to_string()
                    } else {
                        format!("{url}: {error}")
                    }
                })
            })
            .collect();
        (
            if self.json && several {
                format!("[{}]", parts.join(","))
            } else {
                parts.join("\n\n")
            },
            failed,
        )
    }
}

/// Values stay the text that was typed: the service parses them as it does those of a file.
pub(crate) fn values(assignments: &[(String, String)]) -> Result<Values> {
    let mut values = Values::new();
    for (key, value) in assignments {
        ensure!(
            values.insert(canonical_key(key), json!(value)).is_none(),
            "`{key}` is given twice"
        );
    }
    Ok(values)
}
