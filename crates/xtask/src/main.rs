//! The project's own commands. Run them as `cargo xtask COMMAND`.

#![forbid(unsafe_code)]

mod programs;
mod shell;
mod suite;

use anyhow::Result;
use clap::Parser;

/// The project's own commands.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Check formatting, clippy and rustdoc, with warnings denied
    Lint,
    /// Run every test, installing the server programs that are missing
    Test,
    /// Check the gate's interleavings with loom (part of `test`)
    Loom,
    /// Run the example service under load and faults
    Soak {
        /// How long to keep it up
        #[arg(long, default_value_t = 600)]
        seconds: u32,
    },
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Lint => suite::lint(),
        Task::Test => suite::test(),
        Task::Loom => suite::loom(),
        Task::Soak { seconds } => suite::soak(seconds),
    }
}
