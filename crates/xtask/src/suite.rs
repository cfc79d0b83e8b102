//! Lints and tests.

use anyhow::{Result, ensure};

use crate::programs;
use crate::shell::{all, cargo, read, run, side_target};

pub(crate) fn lint() -> Result<()> {
    let mut doc = cargo("doc --workspace --all-features --lib --no-deps --keep-going");
    all([
        run(&mut cargo("fmt --all --check")),
        run(&mut cargo(
            "clippy --workspace --all-targets --all-features --keep-going -- -D warnings",
        )),
        run(doc.env("RUSTDOCFLAGS", "-D warnings")),
    ])
}

pub(crate) fn test() -> Result<()> {
    all([
        // If this fails, the tests that need no server are still worth running.
        programs::ensure(programs::ALL),
        run(&mut cargo(
            "test --workspace --all-features --no-fail-fast -- --include-ignored",
        )),
        loom(),
    ])
}

pub(crate) fn loom() -> Result<()> {
    let command = |args: &str| {
        let mut cargo = cargo(&format!("test --package metapool-gate --lib loom {args}"));
        cargo
            .env("RUSTFLAGS", "--cfg metapool_loom")
            .env("CARGO_TARGET_DIR", side_target("loom"));
        cargo
    };
    ensure_some(&read(&mut command("-- --list"))?)?;
    run(&mut command(""))
}

pub(crate) fn soak(seconds: u32) -> Result<()> {
    programs::ensure(&[programs::POSTGRES, programs::REDIS])?;
    let soak = "test --release --package order-service --tests soak -- --include-ignored";
    ensure_some(&read(cargo(soak).arg("--list"))?)?;
    run(cargo(soak)
        .arg("--nocapture")
        .env("METAPOOL_SOAK_SECONDS", seconds.to_string()))
}

/// A filter that matches no test would pass in silence.
fn ensure_some(listing: &str) -> Result<()> {
    ensure!(
        listing.lines().any(|line| line.ends_with(": test")),
        "the filter matches no test"
    );
    Ok(())
}
