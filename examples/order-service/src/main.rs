//! A small order service whose resources metapool governs.

#![forbid(unsafe_code)]

mod demo;
mod failure;
mod orders;
mod receipts;
mod report;
mod store;

use std::io::IsTerminal;
use std::path::PathBuf;

use clap::Parser;
use metapool::config::Format;
use metapool::prelude::*;
use tracing_subscriber::EnvFilter;

use crate::receipts::Renderers;
use crate::store::Store;

const TOKEN_VARIABLE: &str = "METAPOOL_ADMIN_TOKEN";

/// A small order service whose resources metapool governs.
#[derive(Parser)]
struct Arguments {
    /// A YAML or TOML file that declares `main`, `order-api` and `order-worker` [default: its own]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where to take orders
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    listen: String,
    /// How often to log the number of orders, if a timer is declared
    #[arg(long, value_name = "DURATION", default_value = "30s")]
    report_every: humantime::Duration,
}

#[tokio::main]
async fn main() -> Result<ShutdownReport, BoxError> {
    let arguments = Arguments::parse();
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| "info".into());
    let colours = std::io::stderr().is_terminal();
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_ansi(colours)
        .init();

    let (manager, made_up_token) = load(arguments.config)?;
    let store = Store::open(&manager)?;
    report::schedule(&manager, &store, arguments.report_every.into())?;
    let app = orders::routes(&manager, &store)?.merge(demo::routes(&manager, &store));
    let server = manager.register(
        HttpServer::builder("http", app)
            .listen(arguments.listen)
            .build()?,
    )?;

    let (report, ()) = tokio::join!(biased; manager.run(), async {
        if manager.start().await.is_ok() {
            greet(&manager, &server, made_up_token);
        }
    });
    Ok(report?)
}

/// Loads `config`, or else the built-in file, with a new admin token unless one is set.
fn load(config: Option<PathBuf>) -> Result<(ResourceManager, Option<String>), BoxError> {
    let loader = metapool::loader().object("renderers", AdaptivePool::maker(Renderers));
    if let Some(path) = config {
        return Ok((loader.file(path).load()?, None));
    }
    let token = match std::env::var_os(TOKEN_VARIABLE) {
        Some(_) => None,
        None => Some(format!(
            "{:016x}{:016x}",
            getrandom::u64()?,
            getrandom::u64()?
        )),
    };
    let variables = std::env::vars_os().chain(
        token
            .iter()
            .map(|token| (TOKEN_VARIABLE.into(), token.into())),
    );
    let loader = loader
        .text(Format::Yaml, include_str!("../metapool.yaml"))
        .environment(variables);
    Ok((loader.load()?, token))
}

/// The handle of the first resource of type `H`, whatever its name, if one is declared.
fn declared<H: Clone + 'static>(manager: &ResourceManager) -> Option<H> {
    manager
        .resources()
        .iter()
        .find_map(|resource| manager.get(resource.name()).ok())
}

fn greet(manager: &ResourceManager, server: &HttpServer, made_up_token: Option<String>) {
    let Some(app) = server.local_addr() else {
        return;
    };
    println!("orders:  http://{app}");
    let Some(admin) = Admin::of(manager).and_then(|admin| admin.local_addr()) else {
        return;
    };
    println!("console: http://{admin}\n\nTry:");
    if let Some(token) = made_up_token {
        println!("  export {TOKEN_VARIABLE}={token}");
    }
    let json = "-H 'Content-Type: application/json'";
    let bearer = format!("-H \"Authorization: Bearer ${TOKEN_VARIABLE}\"");
    println!(r#"  curl {app}/orders {json} -d '{{"sku": "tea", "quantity": 2}}'"#);
    println!("  curl -X POST {app}/demo/saturate/main");
    println!("  curl {bearer} {admin}/health");
    println!("  curl {bearer} {admin}/resources/main/holders");
    println!(
        r#"  curl {bearer} {admin}/resources/main/tune {json} -d '{{"set": {{"max-connections": 16}}}}'"#
    );
    println!("  curl -X POST {app}/demo/release/main");
    println!("\nCtrl-C drains and prints a report.");
}
