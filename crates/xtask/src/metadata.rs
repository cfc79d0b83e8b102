//! What cargo knows about the workspace.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::shell::{cargo, read};

#[derive(Deserialize)]
pub(crate) struct Metadata {
    pub(crate) packages: Vec<Package>,
}

#[derive(Deserialize)]
pub(crate) struct Package {
    pub(crate) name: String,
    pub(crate) version: String,
    pub(crate) rust_version: Option<String>,
    pub(crate) features: BTreeMap<String, Vec<String>>,
    /// The registries that it may go to; `None` means any.
    pub(crate) publish: Option<Vec<String>>,
}

impl Metadata {
    /// The workspace's own crates.
    pub(crate) fn members() -> Result<Self> {
        Self::load("--no-deps")
    }

    /// Those, and every crate that any of their features uses.
    pub(crate) fn everything() -> Result<Self> {
        Self::load("--all-features")
    }

    fn load(flag: &str) -> Result<Self> {
        Ok(serde_json::from_str(&read(
            cargo("metadata --format-version 1").arg(flag),
        )?)?)
    }

    pub(crate) fn package(&self, name: &str) -> Result<&Package> {
        let found = self.packages.iter().find(|package| package.name == name);
        found.with_context(|| format!("there is no crate named {name}"))
    }
}
