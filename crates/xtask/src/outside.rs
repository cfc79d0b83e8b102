//! Uses metapool as a stranger would: from a new crate outside the checkout, by the README alone.
//!
//! The README's first `toml` block gives the dependencies, its first `rust` block `main.rs`, and its
//! first `yaml` block, if it has one, `metapool.yaml`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, bail, ensure};
use toml::{Table, Value};

use crate::metadata::Metadata;
use crate::shell::{all, cargo, read, root, run, side_target};

/// Where the stranger gets the crates.
enum Source {
    /// The checkout's last commit.
    Git(String),
    /// The unpacked output of `cargo package`, by name, standing in for the registry.
    Packages(Vec<(String, PathBuf)>),
}

pub(crate) fn check() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let git = Source::Git(format!("file://{}", root().display()));
    let packages = package(scratch.path())?;
    all([("git", git), ("packages", packages)]
        .iter()
        .flat_map(|(name, source)| {
            let dir = scratch.path().join(name);
            [
                follow_readme(source, &dir)
                    .with_context(|| format!("the README's program, from {name}")),
                install_cli(source, &dir).with_context(|| format!("the command line, from {name}")),
            ]
        }))
}

fn package(into: &Path) -> Result<Source> {
    let target = side_target("outside");
    // Building the README's program and the command line from them is the verification.
    run(cargo("package --workspace --allow-dirty --no-verify --target-dir").arg(&target))?;
    let members = Metadata::members()?.packages;
    let unpacked = members
        .into_iter()
        .filter(|package| package.publish.is_none())
        .map(|package| {
            let name = format!("{}-{}", package.name, package.version);
            let archive = target.join(format!("package/{name}.crate"));
            read(
                Command::new("tar")
                    .arg("-xmzf")
                    .arg(archive)
                    .current_dir(into),
            )?;
            Ok((package.name, into.join(name)))
        });
    Ok(Source::Packages(unpacked.collect::<Result<_>>()?))
}

impl Source {
    /// `cargo` in `dir`, able to find the crates.
    fn cargo(&self, dir: &Path, args: &str) -> Command {
        let mut cargo = cargo(args);
        cargo
            .current_dir(dir)
            .env("CARGO_TARGET_DIR", side_target("outside"))
            .env("CARGO_PROFILE_DEV_DEBUG", "false");
        if let Self::Packages(packages) = self {
            for (name, path) in packages {
                let path = Value::from(path.display().to_string());
                cargo
                    .arg("--config")
                    .arg(format!("patch.crates-io.{name}.path={path}"));
            }
        }
        cargo
    }
}

fn follow_readme(source: &Source, dir: &Path) -> Result<()> {
    let readme = fs::read_to_string(root().join("README.md"))?;
    let dependencies = block(&readme, "toml").context("the README has no `toml` block")?;
    let mut manifest: Table =
        format!("[package]\nname = 'stranger'\nedition = '2024'\n{dependencies}").parse()?;
    let entry = manifest
        .get_mut("dependencies")
        .and_then(|all| all.get_mut("metapool")?.as_table_mut());
    let entry = entry.context(
        "the README's `toml` block must have `metapool = { .. }` under `[dependencies]`",
    )?;
    entry.retain(|key, _| key.contains("features"));
    match source {
        Source::Git(url) => entry.insert("git".to_owned(), url.as_str().into()),
        Source::Packages(_) => entry.insert("version".to_owned(), env!("CARGO_PKG_VERSION").into()),
    };

    fs::create_dir_all(dir.join("src"))?;
    fs::write(dir.join("Cargo.toml"), manifest.to_string())?;
    fs::write(
        dir.join("src/main.rs"),
        block(&readme, "rust").context("the README has no `rust` block")?,
    )?;
    if let Some(yaml) = block(&readme, "yaml") {
        fs::write(dir.join("metapool.yaml"), yaml)?;
    }
    run(&mut source.cargo(dir, "build"))?;
    run_to_a_clean_end(Command::new(side_target("outside").join("debug/stranger")).current_dir(dir))
}

/// The program must end well: by itself, or on SIGTERM if it is a service.
fn run_to_a_clean_end(program: &mut Command) -> Result<()> {
    let mut child = program
        .env("METAPOOL_ADMIN_TOKEN", "a-token-for-this-run-only")
        .spawn()?;
    let (started, mut signalled) = (Instant::now(), false);
    while started.elapsed() < Duration::from_secs(60) {
        if let Some(status) = child.try_wait()? {
            ensure!(status.success(), "it ended with {status}");
            return Ok(());
        }
        if !signalled && started.elapsed() > Duration::from_secs(5) {
            signalled = true;
            run(Command::new("sh").args(["-c", &format!("kill -TERM {}", child.id())]))?;
        }
        thread::sleep(Duration::from_millis(50));
    }
    child.kill()?;
    child.wait()?;
    bail!("it did not end on SIGTERM")
}

fn install_cli(source: &Source, dir: &Path) -> Result<()> {
    const CLI: &str = "metapool-cli";
    fs::create_dir_all(dir)?;
    let mut install = source.cargo(dir, "install --debug --root installed");
    match source {
        Source::Git(url) => install.args(["--git", url, CLI]),
        Source::Packages(packages) => {
            let (_, path) = packages
                .iter()
                .find(|(name, _)| name == CLI)
                .context("it was not packaged")?;
            install.arg("--path").arg(path)
        }
    };
    run(&mut install)?;
    let version = read(Command::new(dir.join("installed/bin/metapool")).arg("--version"))?;
    ensure!(
        version.contains(env!("CARGO_PKG_VERSION")),
        "`metapool --version` printed {version:?}"
    );
    Ok(())
}

/// The first fenced block in `language`.
fn block(markdown: &str, language: &str) -> Option<String> {
    let opens = |line: &str| {
        line.strip_prefix("```")
            .and_then(|info| info.split(',').next())
            == Some(language)
    };
    let mut lines = markdown.lines();
    lines.find(|line| opens(line))?;
    Some(
        lines
            .take_while(|line| *line != "```")
            .flat_map(|line| [line, "\n"])
            .collect(),
    )
}
