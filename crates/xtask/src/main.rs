//! The project's own commands. Run them as `cargo xtask COMMAND`.

#![forbid(unsafe_code)]

mod dependencies;
mod features;
mod metadata;
mod outside;
mod programs;
mod shell;
mod suite;

use std::process::ExitCode;

use clap::Parser;

/// The project's own commands.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Check formatting, clippy and rustdoc, with warnings denied
    Lint,
    /// Run every test, installing the server programs that are missing
    Test,
    /// Only install the programs that the tests need
    Setup,
    /// Build each feature of the facade alone, and check that it brings in no other backend
    Features,
    /// Check licences, unused dependencies and the oldest Rust version
    Deps,
    /// Follow the README from a new crate, by git URL and from the packaged crates
    Outside,
    /// Run the example service under load and faults
    Soak {
        /// How long to keep it up
        #[arg(long, default_value_t = 600)]
        seconds: u32,
    },
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Lint => suite::lint(),
        Task::Test => suite::test(),
        Task::Setup => programs::ensure(programs::ALL),
        Task::Features => features::check(),
        Task::Deps => dependencies::check(),
        Task::Outside => outside::check(),
        Task::Soak { seconds } => suite::soak(seconds),
    };
    if let Err(error) = &outcome {
        eprintln!("error: {error:#}");
    }
    ExitCode::from(u8::from(outcome.is_err()))
}
