use metapool_core::settings::KeyInfo;
use metapool_core::{AnyResource, ConfigError, Declaration, ResourceFactory, Settings};

use crate::resource::TYPE;
use crate::{TimerBuilder, TimerSettings};

/// Builds the timers that a file declares. Their handle is a [`Timer`](crate::Timer).
#[derive(Clone, Copy, Debug, Default)]
pub struct TimerFactory;

impl ResourceFactory for TimerFactory {
    fn resource_type(&self) -> &str {
        TYPE
    }

    fn keys(&self) -> Vec<KeyInfo> {
        TimerSettings::keys().to_vec()
    }

    fn build(&self, declaration: &Declaration) -> Result<AnyResource, ConfigError> {
        let (settings, options) = declaration.parse()?;
        Ok(TimerBuilder {
            name: declaration.name().to_owned(),
            settings,
            options,
        }
        .build()?
        .into())
    }
}
