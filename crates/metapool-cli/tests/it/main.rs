//! The command, run as a user runs it.

#![allow(clippy::unwrap_used)]

mod files;
mod services;

use std::process::Command;

use serde_json::Value;

const TOKEN: &str = "cli-s3cret";

struct Run {
    code: i32,
    out: String,
    err: String,
}

fn command(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_metapool"));
    command
        .args(args)
        .env_remove("METAPOOL_ADMIN_URL")
        .env("METAPOOL_ADMIN_TOKEN", TOKEN);
    command
}

impl Run {
    fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [out, err] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(
            !out.contains("s3cret") && !err.contains("s3cret"),
            "a secret was printed: {out}{err}"
        );
        Self {
            code: output.status.code().unwrap(),
            out,
            err,
        }
    }

    /// Its output, with each run of spaces as one.
    #[track_caller]
    fn ok(self) -> String {
        assert_eq!(self.code, 0, "{}{}", self.out, self.err);
        let lines = self
            .out
            .lines()
            .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n");
        lines.collect()
    }

    #[track_caller]
    fn failed(self) -> String {
        assert_eq!(self.code, 1, "{}{}", self.out, self.err);
        self.out + &self.err
    }

    fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap()
    }
}

#[track_caller]
fn has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
