//! From a declaration.

use metapool_core::{
    AnyResource, ConfigError, Declaration, ResourceFactory, Settings, settings::KeyInfo,
};

use crate::{LockBuilder, LockSettings, resource::TYPE};

/// Builds the entries of a file's `locks` section.
#[derive(Clone, Copy, Debug, Default)]
pub struct LockFactory;

impl ResourceFactory for LockFactory {
    fn resource_type(&self) -> &str {
        TYPE
    }

    fn keys(&self) -> Vec<KeyInfo> {
        LockSettings::keys().to_vec()
    }

    fn build(&self, declaration: &Declaration) -> Result<AnyResource, ConfigError> {
        let (settings, options) = declaration.parse()?;
        LockBuilder {
            name: declaration.name().to_owned(),
            settings,
            options,
        }
        .build()
        .map(Into::into)
    }
}
