//! The settings and their builder.

use bytesize::ByteSize;
use metapool_core::{ConfigError, Options, Resource, SettingError, Settings};
use metapool_gate::gate_settings;

use crate::BufferPool;
use crate::resource::Memory;

gate_settings! {
    /// The settings of a [`BufferPool`].
    pub struct BufferSettings {
        /// The most memory that lent and idle buffers may take together.
        max_bytes: ByteSize = ByteSize::mib(64) => live, min(ByteSize::b(1)), max(ByteSize::tib(64));
        /// The capacity of a buffer for which the caller names none.
        default_capacity: ByteSize = ByteSize::kib(8) => live, min(ByteSize::b(1));
        /// The largest buffer that a caller may ask for.
        max_capacity: ByteSize = ByteSize::mib(16) => min(ByteSize::b(1)), max(ByteSize::gib(1));
    }
    check = default_fits;
    setters[] BufferPoolBuilder;
}

fn default_fits(settings: &BufferSettings) -> Result<(), SettingError> {
    for (key, limit) in [
        ("max-capacity", settings.max_capacity),
        ("max-bytes", settings.max_bytes),
    ] {
        if settings.default_capacity > limit {
            let message = format!(
                "is {}, and must not exceed `{key}`",
                settings.default_capacity
            );
            return Err(SettingError::new("default-capacity", message));
        }
    }
    Ok(())
}

/// Builds a [`BufferPool`]. Its methods are the file's keys.
#[derive(Debug)]
#[must_use = "a builder does nothing until it is built"]
pub struct BufferPoolBuilder {
    pub(crate) name: String,
    pub(crate) settings: BufferSettings,
    pub(crate) options: Options,
}

impl BufferPoolBuilder {
    /// Makes the resource. Memory is allocated only as callers ask for it.
    ///
    /// # Errors
    ///
    /// A setting is out of range, or `default-capacity` exceeds `max-capacity` or `max-bytes`.
    pub fn build(self) -> Result<Resource<BufferPool>, ConfigError> {
        self.settings.validate(&self.name)?;
        let memory = Memory::new(&self.name, self.settings);
        let handle = memory.pool.clone();
        Resource::new(memory, handle, self.options)
    }
}
