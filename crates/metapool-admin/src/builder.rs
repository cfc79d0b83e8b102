//! From settings to an endpoint.

use std::fmt::Display;
use std::time::Duration;

use axum::Router;
use metapool_core::{
    ConfigError, Options, Resource, ResourceManager, Secret, Settings, WeakManager,
};
use metapool_tower::HttpServer;

use crate::access::Rules;
use crate::routes::{self, CLIENT_PATIENCE};
use crate::service::{NAME, Service};
use crate::settings::Token;
use crate::{Access, Admin, AdminSettings};

/// Far more than probes, scrapers and consoles need. Past it, idle connections give way.
const MOST_CONNECTIONS: usize = 2048;
/// Long enough for a console on a poor link to take a large answer.
const STALL: Duration = Duration::from_secs(10);

/// Builds an [`Admin`].
#[derive(Debug)]
#[must_use]
pub struct AdminBuilder {
    manager: WeakManager,
    settings: AdminSettings,
}

impl AdminBuilder {
    pub(crate) fn new(manager: &ResourceManager) -> Self {
        Self {
            manager: manager.downgrade(),
            settings: AdminSettings::default(),
        }
    }

    /// Replaces every setting, with those of a file for instance.
    pub fn settings(mut self, settings: AdminSettings) -> Self {
        self.settings = settings;
        self
    }

    /// Gives the endpoint its own listener, which is first up and last down: a `SocketAddr`, or
    /// text such as `127.0.0.1:9464`.
    pub fn listen(mut self, address: impl Display) -> Self {
        self.settings.listen = Some(address.to_string());
        self
    }

    /// Sets a token that may read and tune. The audit calls its holder `admin`.
    pub fn token(mut self, token: impl Into<Secret>) -> Self {
        self.settings.token = Some(token.into());
        self
    }

    /// Adds a token whose holder the audit calls `name`.
    pub fn named_token(
        mut self,
        name: impl Into<String>,
        token: impl Into<Secret>,
        access: Access,
    ) -> Self {
        self.settings.tokens.0.push(Token {
            name: name.into(),
            secret: token.into(),
            access,
        });
        self
    }

    /// Lets anyone read. Changes always need a token.
    pub fn open_reads(mut self, open: bool) -> Self {
        self.settings.open_reads = open;
        self
    }

    /// Builds the endpoint. It binds nothing until the manager starts.
    ///
    /// # Errors
    ///
    /// `listen` is not a host and a port, a token is empty or could not be sent in a header, or two
    /// tokens share a name or a value.
    pub fn build(self) -> Result<Resource<Admin>, ConfigError> {
        self.settings.validate(NAME)?;
        let router = routes::router(self.manager, Rules::new(&self.settings));
        let listener = self
            .settings
            .listen
            .map(|address| listener(&address, router.clone()))
            .transpose()?;
        let admin = Admin {
            router,
            listener: listener.as_ref().map(|listener| listener.handle().clone()),
        };
        Resource::new(
            Service {
                listener: listener.map(Into::into),
            },
            admin,
            Options::default(),
        )
    }
}

fn listener(address: &str, router: Router) -> Result<Resource<HttpServer>, ConfigError> {
    // The fallback is added here because a mounted router must leave it to its host.
    HttpServer::builder(NAME, router.fallback(routes::unknown))
        .listen(address)
        .max_connections(MOST_CONNECTIONS)
        .header_read_timeout(CLIENT_PATIENCE)
        .stall_timeout(STALL)
        .build()
}
