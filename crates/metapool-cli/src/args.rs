//! The command's arguments.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use clap_complete::Shell;

/// Checks metapool files, and inspects and tunes running services.
///
/// The admin token comes from METAPOOL_ADMIN_TOKEN, or from --token-file.
#[derive(Debug, Parser)]
#[command(name = "metapool", version)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
    /// An admin endpoint; repeat it for several replicas
    #[arg(
        long = "url",
        value_name = "URL",
        global = true,
        value_delimiter = ',',
        display_order = 100
    )]
    #[arg(
        env = "METAPOOL_ADMIN_URL",
        hide_env_values = true,
        default_value = "http://127.0.0.1:9464"
    )]
    pub(crate) urls: Vec<String>,
    /// Read the admin token from this file instead of METAPOOL_ADMIN_TOKEN
    #[arg(long, value_name = "FILE", global = true, display_order = 101)]
    pub(crate) token_file: Option<PathBuf>,
    /// Print JSON instead of tables
    #[arg(long, global = true, display_order = 102)]
    pub(crate) json: bool,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Show every resource's health and use, in start order
    Status {
        /// Show it again every second
        #[arg(short, long)]
        watch: bool,
    },
    /// Say what is wrong and how to fix it, worst first
    Doctor,
    /// Show a resource's settings and figures
    Get(Named),
    /// Show who holds a resource, oldest first
    Holders(Named),
    /// Change settings of a running resource, all or nothing
    Tune {
        #[command(flatten)]
        change: Change,
        /// The new values, such as max-connections=40
        #[arg(required = true, value_name = "KEY=VALUE", value_parser = assignment)]
        set: Vec<(String, String)>,
        /// Undo the change after this long, such as 30m
        #[arg(long, value_name = "DURATION")]
        ttl: Option<String>,
        /// Undo the change if health gets worse within this time
        #[arg(long, value_name = "DURATION")]
        guard: Option<String>,
        /// Refuse unless the settings are still at this version
        #[arg(long, value_name = "VERSION")]
        if_version: Option<u64>,
    },
    /// Return a resource to its declared values
    Reset(Change),
    /// Replace a pool's connections without failing a caller
    Refresh(Change),
    /// Show changes and refused attempts, newest first
    Audit,
    /// Validate a file and print its start order, without connecting to anything
    Check {
        /// A YAML or TOML file
        file: PathBuf,
    },
    /// Print the file's JSON Schema, for editors
    Schema,
    /// Print a completion script
    Completions {
        /// The shell to complete in
        shell: Shell,
    },
}

#[derive(Debug, Args)]
pub(crate) struct Named {
    /// The resource
    pub(crate) name: String,
}

#[derive(Debug, Args)]
pub(crate) struct Change {
    /// The resource
    pub(crate) name: String,
    /// Why, for the audit
    #[arg(long)]
    pub(crate) reason: Option<String>,
    /// Show the change and make none
    #[arg(long)]
    pub(crate) dry_run: bool,
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text
        .split_once('=')
        .ok_or("expected KEY=VALUE, such as max-connections=40")?;
    Ok((key.to_owned(), value.to_owned()))
}
