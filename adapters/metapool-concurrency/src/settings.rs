use metapool_core::{ConfigError, Options, Resource, Settings};

use crate::ConcurrencyLimit;
use crate::resource::Managed;

metapool_gate::gate_settings! {
    /// The settings of a concurrency limiter.
    pub(crate) struct ConcurrencySettings {
        /// The most calls in progress at once.
        max_concurrent: usize = 64 => live, size, min(1), max(100_000_000);
        /// The most calls in progress for one key. By default a key may have the whole total.
        max_per_key: Option<usize> = None => live, min(1);
    }
    setters[] ConcurrencyBuilder;
}

/// Builds a [`ConcurrencyLimit`].
#[derive(Debug)]
pub struct ConcurrencyBuilder {
    name: String,
    settings: ConcurrencySettings,
    options: Options,
}

impl ConcurrencyBuilder {
    pub(crate) fn new(name: String, settings: ConcurrencySettings, options: Options) -> Self {
        Self {
            name,
            settings,
            options,
        }
    }

    /// Checks the settings and builds the limiter, which refuses calls until it has started.
    pub fn build(self) -> Result<Resource<ConcurrencyLimit>, ConfigError> {
        self.settings.validate(&self.name)?;
        let (managed, handle) = Managed::new(&self.name, self.settings);
        Resource::new(managed, handle, self.options)
    }
}
