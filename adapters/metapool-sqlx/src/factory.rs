//! From a declaration.

use metapool_core::settings::KeyInfo;
use metapool_core::{AnyResource, ConfigError, Declaration, Options, ResourceFactory, Settings};

use crate::builder::is_for;
use crate::resource::IDENTITY;
use crate::settings::DatasourceSettings;
use crate::{Driver, SqlxPool};

/// Builds the entries under `datasources`. The URL's scheme picks the database, and with it the
/// handle's type: `SqlxPool<Postgres>`, `SqlxPool<MySql>` or `SqlxPool<Sqlite>`.
#[derive(Clone, Copy, Debug, Default)]
pub struct DatasourceFactory;

impl ResourceFactory for DatasourceFactory {
    fn resource_type(&self) -> &str {
        IDENTITY.resource_type
    }

    fn keys(&self) -> Vec<KeyInfo> {
        DatasourceSettings::keys().to_vec()
    }

    fn build(&self, declaration: &Declaration) -> Result<AnyResource, ConfigError> {
        let name = declaration.name();
        let (settings, options) = declaration.parse::<DatasourceSettings>()?;
        let url = settings.url.expose();
        #[cfg(feature = "postgres")]
        if is_for::<sqlx::Postgres>(url) {
            return build::<sqlx::Postgres>(name, settings, options);
        }
        #[cfg(feature = "mysql")]
        if is_for::<sqlx::MySql>(url) {
            return build::<sqlx::MySql>(name, settings, options);
        }
        #[cfg(feature = "sqlite")]
        if is_for::<sqlx::Sqlite>(url) {
            return build::<sqlx::Sqlite>(name, settings, options);
        }
        drop(options);
        let message = match url.split(':').next().unwrap_or_default() {
            "" => "is required",
            "postgres" | "postgresql" => "needs the cargo feature `postgres`",
            "mysql" | "mariadb" => "needs the cargo feature `mysql`",
            "sqlite" => "needs the cargo feature `sqlite`",
            _ => "must start with `postgres:`, `mysql:` or `sqlite:`",
        };
        Err(ConfigError::new(name, "url", message))
    }
}

fn build<DB: Driver>(
    name: &str,
    settings: DatasourceSettings,
    options: Options,
) -> Result<AnyResource, ConfigError> {
    let mut builder = SqlxPool::<DB>::builder(name);
    (builder.settings, builder.options) = (settings, options);
    builder.build().map(Into::into)
}
