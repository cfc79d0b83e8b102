//! The `metapool` command.

#![forbid(unsafe_code)]

mod args;
mod file;
mod fleet;
mod remote;
mod table;
mod views;

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};
use metapool_core::one_line;

use crate::args::{Cli, Command};
use crate::remote::Remote;

fn main() -> ExitCode {
    let error = match run(&Cli::parse()) {
        Ok(()) => return ExitCode::SUCCESS,
        Err(error) => error,
    };
    // A reader such as `head` has seen all it wanted.
    if error
        .downcast_ref::<io::Error>()
        .is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
    {
        return ExitCode::SUCCESS;
    }
    let lines: Vec<_> = format!("{error:#}").lines().map(one_line).collect();
    eprintln!("error: {}", lines.join("\n"));
    ExitCode::FAILURE
}

fn run(cli: &Cli) -> Result<()> {
    let remote = || Remote::new(cli);
    match &cli.command {
        Command::Status { watch: false } => remote()?.read(&["resources"], views::status),
        Command::Status { watch: true } => remote()?.watch(&["resources"], views::status),
        Command::Doctor => remote()?.read(&["diagnosis"], views::findings),
        Command::Get(it) => remote()?.read(&["resources", &it.name], views::resource),
        Command::Holders(it) => remote()?.read(&["resources", &it.name, "holders"], views::holders),
        Command::Audit => remote()?.read(&["audit"], views::audit),
        Command::Tune {
            change,
            set,
            ttl,
            guard,
            if_version,
        } => {
            let set = remote::values(set)?;
            let terms = serde_json::json!({ "set": set, "ttl": ttl, "guard": guard, "if_version": if_version });
            remote()?.change("tune", change, terms, views::changes)
        }
        Command::Reset(change) => {
            remote()?.change("reset", change, serde_json::json!({}), views::changes)
        }
        Command::Refresh(change) => {
            remote()?.change("refresh", change, serde_json::json!({}), views::refreshed)
        }
        Command::Check { file } => file::check(file, cli.json),
        Command::Schema => file::schema(),
        Command::Completions { shell } => {
            // Into a buffer, because the generator panics when a write fails.
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Cli::command(), "metapool", &mut script);
            Ok(io::stdout().write_all(&script)?)
        }
    }
}
