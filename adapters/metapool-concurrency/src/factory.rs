use metapool_core::settings::KeyInfo;
use metapool_core::{AnyResource, ConfigError, Declaration, ResourceFactory, Settings};

use crate::ConcurrencyBuilder;
use crate::resource::IDENTITY;
use crate::settings::ConcurrencySettings;

/// Builds a [`ConcurrencyLimit`](crate::ConcurrencyLimit) from a `concurrency-limiters` declaration.
#[derive(Clone, Copy, Debug, Default)]
pub struct ConcurrencyFactory;

impl ResourceFactory for ConcurrencyFactory {
    fn resource_type(&self) -> &str {
        IDENTITY.resource_type
    }

    fn keys(&self) -> Vec<KeyInfo> {
        ConcurrencySettings::keys().to_vec()
    }

    fn build(&self, declaration: &Declaration) -> Result<AnyResource, ConfigError> {
        let (settings, options) = declaration.parse()?;
        Ok(
            ConcurrencyBuilder::new(declaration.name().to_owned(), settings, options)
                .build()?
                .into(),
        )
    }
}
