use std::{fmt::Display, time::Duration};

use axum::Router;
use metapool_core::{ConfigError, Options, Resource, Settings};

use super::{HttpServer, resource::Managed};

const MOMENT: Duration = Duration::from_millis(1);

metapool_core::settings! {
    /// The settings of an HTTP server.
    pub(super) struct ServerSettings {
        /// The most connections that are open at once. Further clients wait to be accepted.
        max_connections: usize = 10_000 => live, size, min(1);
        /// How long a client may take over a request's line and headers.
        header_read_timeout: Duration = Duration::from_secs(10) => live, min(MOMENT);
        /// How long a connection is kept between requests. Keep it above a load balancer's own.
        idle_timeout: Duration = Duration::from_secs(75) => live, min(MOMENT);
        /// How long a client may send none of a request's body, or take none of a response.
        stall_timeout: Duration = Duration::from_secs(60) => live, min(MOMENT);
    }
    setters[] HttpServerBuilder;
}

/// Builds an [`HttpServer`]. `listen` is required.
#[derive(Debug)]
pub struct HttpServerBuilder {
    name: String,
    router: Router,
    listen: String,
    settings: ServerSettings,
    options: Options,
}

impl HttpServerBuilder {
    pub(super) fn new(name: String, router: Router) -> Self {
        Self {
            name,
            router,
            listen: String::new(),
            settings: ServerSettings::default(),
            options: Options::default(),
        }
    }

    /// Where to listen: a `SocketAddr`, or text such as `0.0.0.0:8080` or `localhost:0`.
    #[must_use]
    pub fn listen(mut self, address: impl Display) -> Self {
        self.listen = address.to_string();
        self
    }

    /// Checks the settings and builds the server, which binds its address when it starts.
    pub fn build(self) -> Result<Resource<HttpServer>, ConfigError> {
        self.settings.validate(&self.name)?;
        let parts = self.listen.rsplit_once(':');
        if !parts.is_some_and(|(host, port)| !host.is_empty() && port.parse::<u16>().is_ok()) {
            return Err(ConfigError::new(
                &self.name,
                "listen",
                "must be a host and a port, such as 0.0.0.0:8080",
            ));
        }
        // Done once here, or axum would build each handler's route again for every request.
        let managed = Managed::new(
            self.name,
            self.listen,
            self.router.with_state(()),
            self.settings,
        );
        let handle = managed.handle();
        Resource::new(managed, handle, self.options)
    }
}
