//! Licences, unused dependencies and the oldest Rust version.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use metapool_testkit::find_program;

use crate::metadata::{Metadata, Package};
use crate::shell::{all, cargo, read, root, run, side_target};

pub(crate) fn check() -> Result<()> {
    all([
        oldest_rust(),
        tool("cargo-deny").and_then(|mut deny| run(deny.args(["check", "licenses"]))),
        tool("cargo-machete").and_then(|mut machete| run(&mut machete)),
    ])
}

/// The declared `rust-version` is what the dependencies ask for. Clippy holds our own code to it.
fn oldest_rust() -> Result<()> {
    let metadata = Metadata::everything()?;
    let declared = rust_version(metadata.package("metapool")?);
    // What users build. Tests and benchmarks may ask for more.
    let tree = "tree --package metapool --package metapool-cli --package metapool-testkit \
                --all-features --edges normal,build --prefix none";
    let tree = read(&mut cargo(tree))?;
    let is_built = |package: &&Package| {
        let label = format!("{} v{}", package.name, package.version);
        tree.lines().any(|line| line.starts_with(&label))
    };
    let newest = metadata
        .packages
        .iter()
        .filter(is_built)
        .max_by_key(|package| rust_version(package));
    let newest = newest.context("the workspace is empty")?;
    let needed = newest
        .rust_version
        .as_deref()
        .context("no `rust-version` is declared")?;
    ensure!(
        rust_version(newest) <= declared,
        "{} {} needs Rust {needed}, which is newer than the workspace's `rust-version`",
        newest.name,
        newest.version,
    );
    eprintln!("No dependency needs a Rust newer than {needed}.");
    Ok(())
}

fn rust_version(package: &Package) -> [u32; 3] {
    let mut parts = package
        .rust_version
        .iter()
        .flat_map(|version| version.split('.'));
    [(); 3].map(|()| parts.next().and_then(|part| part.parse().ok()).unwrap_or(0))
}

/// The tool on `PATH`, or else a copy built under `target/`.
fn tool(name: &str) -> Result<Command> {
    let home = side_target("tools");
    let program = find_program(name).unwrap_or_else(|| home.join("bin").join(name));
    if !program.exists() {
        run(cargo("install --locked --debug --root")
            .arg(&home)
            .arg(name))?;
    }
    let mut command = Command::new(program);
    // With this set, cargo-machete takes its first argument for a subcommand's name.
    command.current_dir(root()).env_remove("CARGO");
    Ok(command)
}
