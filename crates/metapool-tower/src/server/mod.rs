//! An axum server as a managed resource.

mod accept;
mod activity;
mod body;
mod connection;
mod resource;
mod settings;
mod socket;
mod state;

use std::{fmt, net::SocketAddr, sync::Arc};

use axum::Router;

pub use self::settings::HttpServerBuilder;
use self::state::Server;

/// The handle of an axum server that its manager starts and drains.
///
/// Register it after the resources that its handlers use, so that it starts last and drains first.
/// Handlers can extract `ConnectInfo<SocketAddr>`.
///
/// A drain stops listening and lets the requests in flight finish, response bodies included. An
/// idle connection, or one with half a request, holds nothing up. What is still in flight at the
/// deadline is reported by method and path, and cut off.
///
/// A connection that was upgraded, such as a WebSocket, still counts towards `max-connections`, but
/// belongs to the task that took it: a drain neither waits for it nor closes it.
#[derive(Clone)]
pub struct HttpServer {
    server: Arc<Server>,
}

impl HttpServer {
    /// Begins a server named `name`, which serves `router`.
    pub fn builder(name: impl Into<String>, router: Router) -> HttpServerBuilder {
        HttpServerBuilder::new(name.into(), router)
    }

    /// The address that it bound, once it has started. This is how to learn what port 0 became.
    pub fn local_addr(&self) -> Option<SocketAddr> {
        self.server.address.get().copied()
    }
}

impl fmt::Debug for HttpServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpServer")
            .field("local_addr", &self.local_addr())
            .finish_non_exhaustive()
    }
}
