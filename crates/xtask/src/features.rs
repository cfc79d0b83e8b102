//! Each feature of the facade builds alone, and brings no backend but its own.

use anyhow::{Result, ensure};

use crate::metadata::Metadata;
use crate::shell::{all, cargo, read, run};

/// Each backend's crate, and the features that may bring it in. `full` may bring all.
const BACKENDS: &[(&str, &[&str])] = &[
    ("sqlx", &["postgres", "mysql", "sqlite"]),
    ("sqlx-postgres", &["postgres"]),
    ("sqlx-mysql", &["mysql"]),
    ("sqlx-sqlite", &["sqlite"]),
    ("deadpool", &["deadpool"]),
    ("bb8", &["bb8"]),
    ("governor", &["governor"]),
    ("redis", &["redis"]),
    ("figment", &["config", "default"]),
    ("axum", &["admin", "tower"]),
];

pub(crate) fn check() -> Result<()> {
    let members = Metadata::members()?;
    let features = members
        .package("metapool")?
        .features
        .keys()
        .map(String::as_str);
    all([""]
        .into_iter()
        .chain(features)
        .flat_map(|feature| [isolated(feature), builds(feature)]))
}

fn builds(feature: &str) -> Result<()> {
    let clippy = format!(
        "clippy --package metapool --no-default-features --features={feature} -- -D warnings"
    );
    run(&mut cargo(&clippy))
}

fn isolated(feature: &str) -> Result<()> {
    let tree = "tree --package metapool --edges normal,build --prefix none --no-default-features";
    let tree = read(cargo(tree).arg(format!("--features={feature}")))?;
    let present = |name: &str| {
        tree.lines()
            .any(|line| line.split(' ').next() == Some(name))
    };
    let strays: Vec<_> = (BACKENDS.iter())
        .filter(|(name, owners)| feature != "full" && !owners.contains(&feature) && present(name))
        .map(|(name, _)| *name)
        .collect();
    ensure!(
        strays.is_empty(),
        "feature {feature:?} brings in {}",
        strays.join(", ")
    );
    Ok(())
}
