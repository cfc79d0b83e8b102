//! Runs the benchmarks: `cargo run --release -p metapool-bench -- [FILTER] [--json]`.

#![forbid(unsafe_code)]
// A benchmark that cannot set itself up has nothing better to do than stop.
#![allow(clippy::unwrap_used)]

mod suites;

use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use metapool_bench::{Bench, markdown};

/// Times metapool beside its peers, in one run.
#[derive(Parser)]
struct Args {
    /// Run only the cases whose `suite/case` name contains this text
    #[arg(default_value = "")]
    filter: String,
    /// Print JSON instead of Markdown
    #[arg(long)]
    json: bool,
    /// Samples to take of each contender
    #[arg(long, default_value = "7")]
    repeats: NonZeroUsize,
    /// Length of one sample in milliseconds, where the case does not fix it
    #[arg(long, default_value_t = 50)]
    sample_ms: u32,
}

fn main() -> ExitCode {
    let args = Args::parse();
    if cfg!(debug_assertions) {
        eprintln!("warning: built without --release, so these figures mean little");
    }
    let sample = Duration::from_millis(args.sample_ms.into());
    let outcomes = Bench::new(&args.filter, args.repeats, sample).run(suites::ALL);
    if outcomes.is_empty() {
        let names: Vec<_> = suites::ALL.iter().map(|(name, _)| *name).collect();
        eprintln!(
            "no case matches {:?}; the suites are: {}",
            args.filter,
            names.join(", ")
        );
        return ExitCode::FAILURE;
    }
    if args.json {
        println!("{}", serde_json::to_string_pretty(&outcomes).unwrap());
    } else {
        print!("{}", markdown(&outcomes));
    }
    ExitCode::SUCCESS
}
