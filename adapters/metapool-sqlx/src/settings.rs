//! The keys of a datasource.

use std::path::PathBuf;
use std::time::Duration;

use metapool_core::{Secret, SettingError};
use metapool_gate::{PoolConfig, pool_settings};

use crate::{Driver, SqlxPoolBuilder};

pool_settings! {
    validate_after = Duration::from_millis(500);
    create_timeout = Duration::from_secs(10);

    /// The settings of a datasource.
    pub(crate) struct DatasourceSettings {
        /// Where the database is, as sqlx reads it: `postgres://`, `mysql://` or `sqlite:`.
        url: Secret = Secret::default();
        /// The password, in place of the one in the URL.
        password: Option<Secret> = None;
        /// A file that holds the password. It is read again for each new connection.
        password_file: Option<PathBuf> = None;
        /// The most connections that governed calls use.
        max_connections: usize = 10 => live, size, min(1), max(100_000);
        /// The fewest connections that are kept open, lent or idle.
        min_connections: usize = 0 => live, size, max(100_000);
        /// The size of the separate pool that `native()` returns. With 0 that pool is closed.
        native_connections: usize = 2 => max(10_000);
        /// How long a statement may run. 0 sets no limit. Changing it replaces the connections.
        statement_timeout: Duration = Duration::ZERO => live, max(Duration::from_secs(24 * 86_400));
        /// How long a statement whose caller has gone may go on before it is ended on the server.
        cancel_after: Duration = Duration::from_millis(250) => live, min(Duration::from_millis(1));
    }
    check = check;
    setters[DB: Driver] SqlxPoolBuilder<DB>;
}

fn check(settings: &DatasourceSettings) -> Result<(), SettingError> {
    if settings.min_connections > settings.max_connections {
        return Err(SettingError::new(
            "min-connections",
            "must not exceed `max-connections`",
        ));
    }
    if settings.password.is_some() && settings.password_file.is_some() {
        return Err(SettingError::new(
            "password-file",
            "cannot be combined with `password`",
        ));
    }
    if settings.cancel_after >= settings.cleanup_timeout {
        return Err(SettingError::new(
            "cancel-after",
            "must be less than `cleanup-timeout`",
        ));
    }
    Ok(())
}

impl DatasourceSettings {
    pub(crate) fn engine_config(&self, adopted: bool) -> PoolConfig {
        let mut config = self.pool_config(self.max_connections, self.min_connections);
        if adopted {
            // The pool checks a connection on its way out, as its owner has set it to.
            config.validate_after = Duration::MAX;
        }
        config
    }

    pub(crate) fn statement_limit(&self) -> Option<Duration> {
        Some(self.statement_timeout).filter(|limit| !limit.is_zero())
    }
}
