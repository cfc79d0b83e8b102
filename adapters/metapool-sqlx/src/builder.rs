//! From settings to a resource.

use std::fmt;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use metapool_core::{
    BoxError, ConfigError, Live, Options, Resource, Secret, SettingError, Settings,
};
use metapool_gate::Engine;
use sqlx::Pool;

use crate::backend::Datasource;
use crate::connector::{AfterConnect, Connector, Password, Provider};
use crate::native::Native;
use crate::resource::{IDENTITY, Managed};
use crate::server::Server;
use crate::settings::DatasourceSettings;
use crate::{Driver, OptionsOf, SqlxPool};

/// Builds a [`SqlxPool`]. Its methods are the keys of a `datasources` entry, and a few things that
/// only code can give.
pub struct SqlxPoolBuilder<DB: Driver> {
    name: String,
    pub(crate) settings: DatasourceSettings,
    pub(crate) options: Options,
    connect_options: Option<OptionsOf<DB>>,
    provider: Option<Provider>,
    after_connect: Option<AfterConnect<DB>>,
    adopted: Option<Pool<DB>>,
}

impl<DB: Driver> SqlxPoolBuilder<DB> {
    pub(crate) fn new(name: String) -> Self {
        Self {
            name,
            settings: DatasourceSettings::default(),
            options: Options::default(),
            connect_options: None,
            provider: None,
            after_connect: None,
            adopted: None,
        }
    }

    pub(crate) fn adopting(mut self, pool: Pool<DB>) -> Self {
        self.settings.max_connections = pool.options().get_max_connections() as usize;
        self.adopted = Some(pool);
        self
    }

    /// sqlx's own options, in place of a [`url`](Self::url).
    #[must_use]
    pub fn connect_options(mut self, options: OptionsOf<DB>) -> Self {
        self.connect_options = Some(options);
        self
    }

    /// Asks `provider` for the password of each new connection, as for tokens that expire.
    ///
    /// Open connections are left alone. The provider's errors are shown, so they must hold no secret.
    #[must_use]
    pub fn password_provider<F, P, E>(
        mut self,
        provider: impl Fn() -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<P, E>> + Send + 'static,
        P: Into<Secret>,
        E: Into<BoxError>,
    {
        self.provider = Some(Box::new(move || {
            let password = provider();
            Box::pin(async { password.await.map(Into::into).map_err(Into::into) })
        }));
        self
    }

    /// Runs on each new connection before it is lent, as sqlx's hook of the same name does. Its error
    /// counts as a failure to connect.
    #[must_use]
    pub fn after_connect(
        mut self,
        hook: impl for<'c> Fn(&'c mut DB::Connection) -> BoxFuture<'c, sqlx::Result<()>>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        self.after_connect = Some(Box::new(hook));
        self
    }

    /// Validates the settings. Nothing connects until the manager starts.
    ///
    /// # Errors
    ///
    /// A value is out of range, the URL is missing or not for this database, or two settings conflict.
    pub fn build(mut self) -> Result<Resource<SqlxPool<DB>>, ConfigError> {
        self.settings.validate(&self.name)?;
        let ceiling = self
            .adopted
            .as_ref()
            .map(|pool| pool.options().get_max_connections() as usize);
        let mut connector = fits(&self.settings, ceiling)
            .and_then(|()| self.connector())
            .map_err(|error| error.within(&self.name))?;
        let shared_memory = DB::in_memory(&connector.options);
        let in_memory = shared_memory.is_some();
        connector.options = shared_memory.unwrap_or(connector.options);

        let server = Arc::new(Server::new(connector, self.settings.clone()));
        let native = self
            .adopted
            .map_or_else(|| Native::lazy(&server), Native::adopt);
        let config = self.settings.engine_config(ceiling.is_some());
        let engine = Engine::new(&self.name, IDENTITY, Datasource { server, native }, config);
        let pool = SqlxPool {
            engine: Arc::new(engine.clone()),
        };
        let settings = Live::new(self.settings)
            .with_check(move |settings| fits(settings, ceiling))
            .on_change(move |settings| {
                let old = std::mem::replace(
                    &mut *engine.backend().server.settings.write(),
                    settings.clone(),
                );
                engine.configure(settings.engine_config(ceiling.is_some()));
                if old.statement_timeout != settings.statement_timeout && ceiling.is_none() {
                    Datasource::refresh(&engine);
                }
            });
        Resource::new(
            Managed::new(pool.clone(), settings, in_memory),
            pool,
            self.options,
        )
    }

    fn connector(&mut self) -> Result<Connector<DB>, SettingError> {
        let DatasourceSettings {
            url,
            password,
            password_file,
            ..
        } = &self.settings;
        let has_url = !url.expose().is_empty();
        let password_key = first_set([
            ("password", password.is_some()),
            ("password-file", password_file.is_some()),
            ("password-provider", self.provider.is_some()),
        ]);
        if let Some(pool) = &self.adopted {
            let own_key = first_set([
                ("url", has_url),
                ("connect-options", self.connect_options.is_some()),
                ("after-connect", self.after_connect.is_some()),
            ]);
            if let Some(key) = own_key.or(password_key) {
                return Err(SettingError::new(
                    key,
                    "an adopted pool opens its own connections; set this on it",
                ));
            }
            let options = (*pool.connect_options()).clone();
            return Ok(Connector {
                options,
                password: Password::Adopted(pool.clone()),
                after_connect: None,
            });
        }

        let mut options = match self.connect_options.take() {
            Some(_) if has_url => {
                return Err(SettingError::new(
                    "url",
                    "cannot be combined with `connect_options`",
                ));
            }
            Some(options) => options,
            None => parse_url::<DB>(url.expose())?,
        };
        if let Some(key) = password_key {
            let with_password = DB::with_password(
                options.clone(),
                password.as_ref().map_or("", Secret::expose),
            );
            options = with_password
                .ok_or_else(|| SettingError::new(key, format!("{} takes no password", DB::NAME)))?;
        }
        let password = match (self.provider.take(), password_key, password_file) {
            (Some(provider), Some("password-provider"), _) => Password::Provider(provider),
            (Some(_), Some(key), _) => {
                return Err(SettingError::new(
                    key,
                    "cannot be combined with a password provider",
                ));
            }
            (_, _, Some(path)) => Password::File(path.clone()),
            _ => Password::Fixed,
        };
        Ok(Connector {
            options,
            password,
            after_connect: self.after_connect.take(),
        })
    }
}

fn first_set<const N: usize>(keys: [(&'static str, bool); N]) -> Option<&'static str> {
    keys.into_iter()
        .find_map(|(key, is_set)| is_set.then_some(key))
}

/// Checks the settings against the size of an adopted pool.
fn fits(settings: &DatasourceSettings, ceiling: Option<usize>) -> Result<(), SettingError> {
    match ceiling {
        Some(ceiling) if settings.max_connections > ceiling => {
            let message =
                format!("must not exceed the ceiling of {ceiling}, the size of the adopted pool");
            Err(SettingError::new("max-connections", message))
        }
        Some(_) if settings.min_connections > 0 => Err(SettingError::new(
            "min-connections",
            "an adopted pool keeps its own minimum; set this on it",
        )),
        _ => Ok(()),
    }
}

/// Whether `url` has one of the database's schemes. sqlx does not look.
pub(crate) fn is_for<DB: Driver>(url: &str) -> bool {
    url.split_once(':')
        .is_some_and(|(scheme, _)| DB::URL_SCHEMES.contains(&scheme))
}

fn parse_url<DB: Driver>(url: &str) -> Result<OptionsOf<DB>, SettingError> {
    if url.is_empty() {
        return Err(SettingError::new("url", "is required"));
    }
    if !is_for::<DB>(url) {
        return Err(SettingError::new(
            "url",
            format!("must start with `{}:` for {}", DB::URL_SCHEMES[0], DB::NAME),
        ));
    }
    url.parse().map_err(|error: sqlx::Error| {
        // sqlx quotes the part that it cannot read, which may be a piece of a password.
        let detail = if url.contains('@') || url.contains("password") {
            "check its port and parameters, and that the password is percent-encoded".to_owned()
        } else {
            error.to_string()
        };
        SettingError::new("url", format!("is not a valid {} URL: {detail}", DB::NAME))
    })
}

impl<DB: Driver> fmt::Debug for SqlxPoolBuilder<DB> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqlxPoolBuilder")
            .field("name", &self.name)
            .field("settings", &self.settings)
            .finish_non_exhaustive()
    }
}
