//! Tools for testing metapool resources, your own included.
//!
//! - The [`conformance`] suite, which every adapter runs, and the [`FakeBackend`] that it scripts.
//! - Throwaway servers: [`Postgres`], [`MariaDb`], [`Redis`], [`Sentinel`] and [`PgBouncer`].
//! - A [`Proxy`] that freezes, delays, cuts and counts what passes through it.
//! - [`check_metrics`], which has `promtool` judge a scrape.
//! - [`eventually`] and [`within`], to wait for a condition instead of sleeping.
//!
//! This is test code, so failures are panics that say what went wrong.
//!
//! ```no_run
//! use metapool_testkit::{Postgres, Proxy};
//!
//! let server = Postgres::builder().config("max_connections", 20).start();
//! let proxy = Proxy::start(server.addr());
//! let url = server.url_via(proxy.addr());
//! // Connect to `url`, then:
//! proxy.freeze();
//! server.restart();
//! ```

#![forbid(unsafe_code)]

pub mod conformance;
mod fake;
pub mod knee;
mod poll;
mod port;
mod promtool;
mod proxy;
mod server;

pub use fake::{Behavior, FakeBackend, FakeError, FakeObject, Step};
pub use poll::{eventually, eventually_blocking, within};
pub use port::Port;
pub use promtool::check_metrics;
pub use proxy::Proxy;
pub use server::{
    Certificate, DATABASE, MariaDb, PASSWORD, PgBouncer, Postgres, Redis, Sentinel, Server,
    ServerBuilder, USER, find_program,
};
