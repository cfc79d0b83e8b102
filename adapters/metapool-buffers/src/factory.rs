//! From a declaration.

use metapool_core::settings::KeyInfo;
use metapool_core::{AnyResource, ConfigError, Declaration, ResourceFactory, Settings};

use crate::resource::IDENTITY;
use crate::{BufferPoolBuilder, BufferSettings};

/// Builds a [`BufferPool`](crate::BufferPool) from an entry under `memory`.
#[derive(Clone, Copy, Debug, Default)]
pub struct BufferFactory;

impl ResourceFactory for BufferFactory {
    fn resource_type(&self) -> &str {
        IDENTITY.resource_type
    }

    fn keys(&self) -> Vec<KeyInfo> {
        BufferSettings::keys().to_vec()
    }

    fn build(&self, declaration: &Declaration) -> Result<AnyResource, ConfigError> {
        let (settings, options) = declaration.parse()?;
        Ok(BufferPoolBuilder {
            name: declaration.name().to_owned(),
            settings,
            options,
        }
        .build()?
        .into())
    }
}
