//! The admin endpoint of a [`ResourceManager`]: probes, Prometheus metrics, holders, tuning, the
//! audit, the diagnosis and a console.
//!
//! It has a listener of its own if `listen` is set, and can be mounted in your own router:
//!
//! ```
//! use metapool_admin::{Access, Admin};
//! use metapool_core::ResourceManager;
//!
//! # let (on_call_token, dashboard_token) = ("one", "two");
//! let manager = ResourceManager::new();
//! let admin = manager.attach(
//!     Admin::builder(&manager)
//!         .named_token("on-call", on_call_token, Access::Tune)
//!         .named_token("dashboard", dashboard_token, Access::Read)
//!         .build()?,
//! )?;
//! let app: axum::Router = axum::Router::new().nest_service("/admin", admin.router());
//! # Ok::<(), metapool_core::Error>(())
//! ```
//!
//! The probes, `/metrics`, the console's page and `/health` without its reasons are open to all.
//! Everything else needs a bearer token. `open_reads` opens the reads; nothing opens the changes.

#![forbid(unsafe_code)]

mod access;
mod builder;
mod console;
mod problem;
mod prometheus;
mod routes;
mod service;
mod settings;

use std::net::SocketAddr;

use axum::Router;
use metapool_core::ResourceManager;
use metapool_tower::HttpServer;

pub use self::builder::AdminBuilder;
pub use self::settings::{Access, AdminSettings, Tokens};

/// The handle of a manager's admin endpoint.
#[derive(Clone, Debug)]
pub struct Admin {
    router: Router,
    listener: Option<HttpServer>,
}

impl Admin {
    /// Begins the endpoint of `manager`. Give the result to [`ResourceManager::attach`].
    pub fn builder(manager: &ResourceManager) -> AdminBuilder {
        AdminBuilder::new(manager)
    }

    /// The endpoint that is attached to `manager`, as by a file's `admin:` section.
    pub fn of(manager: &ResourceManager) -> Option<Self> {
        manager.service(service::NAME)
    }

    /// The routes, to mount under any prefix.
    ///
    /// Prefer [`Router::nest_service`], which serves the console both with and without a final
    /// slash. A mounted endpoint lasts only as long as your server, so its probes do not cover the
    /// start and the drain as those of `listen` do.
    pub fn router(&self) -> Router {
        self.router.clone()
    }

    /// The address of its own listener, once the manager has started it.
    pub fn local_addr(&self) -> Option<SocketAddr> {
        self.listener.as_ref()?.local_addr()
    }
}
