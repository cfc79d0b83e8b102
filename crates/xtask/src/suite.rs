//! Lints and tests.

use anyhow::{Result, ensure};

use crate::programs;
use crate::shell::{all, cargo, read, run};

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
    ])
}

pub(crate) fn soak(seconds: u32) -> Result<()> {
    programs::ensure(&[programs::POSTGRES, programs::REDIS])?;
    let soak = "test --release --package order-service --tests soak -- --include-ignored";
    // A filter that matches nothing would pass in silence.
    let listing = read(cargo(soak).arg("--list"))?;
    ensure!(
        listing.contains(": test"),
        "the example service has no soak test"
    );
    run(cargo(soak)
        .arg("--nocapture")
        .env("METAPOOL_SOAK_SECONDS", seconds.to_string()))
}
