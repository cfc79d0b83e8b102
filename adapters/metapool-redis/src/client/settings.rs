//! The settings of a `redis` resource, its builder and its factory.

use std::{path::PathBuf, sync::Arc, time::Duration};

use metapool_core::{
    AnyResource, ConfigError, Declaration, Options, Resource, ResourceFactory, Secret,
    SettingError, Settings, settings, settings::KeyInfo,
};
use metapool_gate::{GateConfig, QueueOrder};

use super::resource::{ClientResource, IDENTITY};
use crate::{
    RedisClient,
    connection::{Connection, Endpoint},
};

settings! {
    /// The settings of a [`RedisClient`].
    pub struct RedisSettings {
        /// The server, as `redis://user:password@host:6379/0`, `rediss://` or `unix://`. With `sentinels`, its host is the name under which they monitor the primary.
        url: Option<Secret> = None => required;
        /// The password, in place of one in the URL.
        password: Option<Secret> = None;
        /// A file that holds the password. It is read for each connection.
        password_file: Option<PathBuf> = None;
        /// The URLs of the sentinels that know the primary.
        sentinels: Vec<Secret> = Vec::new();
        /// How long a command may take, its wait for a slot and for a reconnect included.
        command_timeout: Duration = Duration::from_secs(2) => live, min(Duration::from_millis(1));
        /// How long one attempt to connect and log in may take.
        connect_timeout: Duration = Duration::from_secs(3) => min(Duration::from_millis(1));
        /// The most commands and pipelines that may await their answers.
        max_in_flight: usize = 1024 => live, size, min(1), max(1_000_000);
        /// How many callers may wait for a slot. Further ones are refused at once.
        max_waiters: usize = GateConfig::new(0).max_waiters => live, max(100_000_000);
        /// A command that lasts this long is reported as a leak. 0 turns that off.
        leak_threshold: Duration = GateConfig::new(0).leak_threshold => live;
        /// A PEM file of the authorities to trust, in place of the system's.
        tls_ca_file: Option<PathBuf> = None;
        /// A PEM file of the certificate chain that this client presents.
        tls_cert_file: Option<PathBuf> = None;
        /// A PEM file of the private key of `tls-cert-file`.
        tls_key_file: Option<PathBuf> = None;
    }
    check = |settings| settings.endpoints().map(drop);
    setters[] RedisBuilder;
}

impl RedisSettings {
    /// The server and the sentinels, if the keys that describe them agree.
    fn endpoints(&self) -> Result<(Endpoint, Vec<Endpoint>), SettingError> {
        let parse = |key, url: &str| {
            Endpoint::parse(url).map_err(|problem| SettingError::new(key, problem))
        };
        let server = parse("url", self.url.as_ref().map_or("", Secret::expose))?;
        let sentinels = self
            .sentinels
            .iter()
            .map(|url| parse("sentinels", url.expose()));
        let sentinels = sentinels.collect::<Result<Vec<_>, _>>()?;
        let has_tls_files = self.tls_ca_file.is_some() || self.tls_cert_file.is_some();
        let (key, problem) = if self.password.is_some() && self.password_file.is_some() {
            (
                "password-file",
                "give `password` or `password-file`, not both",
            )
        } else if !sentinels.is_empty() && server.host().is_none() {
            (
                "url",
                "with `sentinels`, its host must be the name of the primary",
            )
        } else if self.tls_cert_file.is_some() != self.tls_key_file.is_some() {
            (
                "tls-key-file",
                "`tls-cert-file` and `tls-key-file` go together",
            )
        } else if has_tls_files && !server.is_tls() && !sentinels.iter().any(Endpoint::is_tls) {
            (
                "url",
                "TLS files are given, but the URL does not begin with `rediss://`",
            )
        } else {
            return Ok((server, sentinels));
        };
        Err(SettingError::new(key, problem))
    }

    pub(super) fn gate_config(&self) -> GateConfig {
        let mut config = GateConfig::new(self.max_in_flight as u64);
        config.acquire_timeout = self.command_timeout;
        config.max_waiters = self.max_waiters;
        config.leak_threshold = self.leak_threshold;
        // Callers count on commands reaching the server in the order in which they were issued.
        config.queue_order = QueueOrder::Fifo;
        config
    }
}

/// Builds a [`RedisClient`].
#[derive(Debug)]
pub struct RedisBuilder {
    pub(super) name: String,
    pub(super) settings: RedisSettings,
    pub(super) options: Options,
}

impl RedisBuilder {
    /// Validates the settings. Nothing connects or is spawned before the manager starts.
    pub fn build(self) -> Result<Resource<RedisClient>, ConfigError> {
        let Self {
            name,
            settings,
            options,
        } = self;
        settings.validate(&name)?;
        let (server, sentinels) = settings.endpoints().map_err(|error| error.within(&name))?;
        let connection = Arc::new(Connection::new(
            name.into(),
            settings.clone(),
            server,
            sentinels,
        ));
        let (resource, handle) = ClientResource::new(connection, settings);
        Resource::new(resource, handle, options)
    }
}

/// Builds the entries of a file's `redis` section.
#[derive(Clone, Copy, Debug, Default)]
pub struct RedisFactory;

impl ResourceFactory for RedisFactory {
    fn resource_type(&self) -> &str {
        IDENTITY.resource_type
    }

    fn keys(&self) -> Vec<KeyInfo> {
        RedisSettings::keys().to_vec()
    }

    fn build(&self, declaration: &Declaration) -> Result<AnyResource, ConfigError> {
        let (settings, options) = declaration.parse()?;
        RedisBuilder {
            name: declaration.name().to_owned(),
            settings,
            options,
        }
        .build()
        .map(Into::into)
    }
}
