//! One typed struct per resource gives its builder, file parsing, tune validation and JSON Schema.
//!
//! Declare the struct with [`settings!`](macro@crate::settings), and hold it in a [`Live`].

mod convert;
mod key;
mod live;
mod macros;
mod secret;
mod value;

pub use convert::{IntoSetting, IntoValue};
pub use key::{Field, Fields, Key, KeyInfo, canonical_key, object_schema, unknown_key};
pub use live::{Live, Tunable};
pub use secret::Secret;
pub use value::{SettingValue, format_duration, parse_choice, plain};

use crate::{ConfigError, Problem};

/// An untyped value, as it arrives from a file or a tune request.
pub type Value = serde_json::Value;

/// Values by key. Keys are in their canonical, hyphenated spelling.
pub type Values = serde_json::Map<String, Value>;

/// A setting that cannot be accepted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{key}`: {message}")]
pub struct SettingError {
    /// The key at fault.
    pub key: String,
    /// What is wrong. It never repeats text that the user gave, which could be a misplaced secret.
    pub message: String,
}

impl SettingError {
    /// An error about `key`.
    pub fn new(key: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            key: key.into(),
            message: message.into(),
        }
    }

    /// Places the error in the resource named `resource`.
    pub fn within(self, resource: &str) -> Problem {
        Problem::new([resource, &self.key], self.message)
    }
}

/// A struct of settings. Implement it with [`settings!`](macro@crate::settings).
pub trait Settings: Clone + Default + Send + Sync + 'static {
    /// The keys, with the means to read and write them.
    fn fields() -> &'static Fields<Self>;

    /// Checks the rules that involve more than one key.
    fn check(&self) -> Result<(), SettingError>;

    /// Describes the keys.
    fn keys() -> &'static [KeyInfo] {
        Self::fields().keys()
    }

    /// Every value, with secrets masked.
    fn values(&self) -> Values {
        Self::fields().read(self)
    }

    /// Sets one key from an untyped value.
    fn set(&mut self, key: &str, value: &Value) -> Result<(), SettingError> {
        Self::fields().write(self, key, value)
    }

    /// Everything that is wrong: values out of range or, failing that, a broken rule between keys.
    fn errors(&self) -> Vec<SettingError> {
        let mut errors = Self::fields().out_of_range(self);
        if errors.is_empty() {
            errors.extend(self.check().err());
        }
        errors
    }

    /// What a builder calls first, so that nothing is ever built from a bad value.
    fn validate(&self, resource: &str) -> Result<(), ConfigError> {
        ConfigError::check(
            self.errors()
                .into_iter()
                .map(|error| error.within(resource)),
        )
    }
}
