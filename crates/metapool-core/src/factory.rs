//! From a declaration to a resource.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use crate::settings::{IntoValue, KeyInfo, canonical_key, unknown_key};
use crate::{AnyResource, ConfigError, Options, Problem, SettingError, Settings, Value};

crate::choice! {
    /// Where a setting's value came from.
    #[derive(Serialize)]
    #[serde(rename_all = "lowercase")]
    pub enum Origin {
        /// Nobody set it.
        Default = "default",
        /// A builder method.
        Code = "code",
        /// The configuration file.
        File = "file",
        /// An environment variable.
        Environment = "environment",
        /// A tune, which a restart would lose.
        Operator = "operator",
        /// The autopilot.
        Autopilot = "autopilot",
    }
}

/// Builds one type of resource from its declaration.
pub trait ResourceFactory: Send + Sync + 'static {
    /// The type that it builds. A third party's is also its key under `resources:`.
    fn resource_type(&self) -> &str;

    /// The type's own keys, for the JSON Schema: `MySettings::keys().to_vec()`.
    fn keys(&self) -> Vec<KeyInfo>;

    /// Validates and builds. It does not connect, spawn or need a runtime.
    fn build(&self, declaration: &Declaration) -> Result<AnyResource, ConfigError>;
}

/// One resource's name and values, as a file gives them.
#[derive(Clone, PartialEq)]
pub struct Declaration {
    name: String,
    values: BTreeMap<String, (Value, Origin)>,
}

impl Declaration {
    /// A declaration without values.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            values: BTreeMap::new(),
        }
    }

    /// Adds a value as if from a file.
    #[must_use]
    pub fn with(mut self, key: &str, value: impl IntoValue) -> Self {
        self.insert(key, value.into_value(), Origin::File);
        self
    }

    /// Adds or replaces a value. The key may have either spelling.
    pub fn insert(&mut self, key: &str, value: Value, origin: Origin) {
        self.values.insert(canonical_key(key), (value, origin));
    }

    /// The resource's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The raw value of `key`, which may be a secret.
    pub fn get(&self, key: &str) -> Option<&Value> {
        self.values.get(key).map(|(value, _)| value)
    }

    /// Each key with its raw value and its origin.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value, Origin)> {
        self.values
            .iter()
            .map(|(key, (value, origin))| (&**key, value, *origin))
    }

    /// Reads and validates the type's own settings, and the keys that every resource takes.
    ///
    /// # Errors
    ///
    /// Every unknown key and every bad value.
    pub fn parse<S: Settings>(&self) -> Result<(S, Options), ConfigError> {
        let (mut settings, mut options) = (S::default(), Options::default());
        let mut errors: Vec<SettingError> = Vec::new();
        for (key, value, _) in self.iter() {
            let among = |keys: &[KeyInfo]| keys.iter().any(|info| info.name == key);
            let outcome = if among(S::keys()) {
                settings.set(key, value)
            } else if among(Options::keys()) {
                options.set(key, value)
            } else {
                Err(unknown_key(
                    key,
                    S::keys()
                        .iter()
                        .chain(Options::keys())
                        .map(|info| &*info.name),
                ))
            };
            errors.extend(outcome.err());
        }
        // A value that did not parse has left its default behind, which is not worth judging.
        if errors.is_empty() {
            errors.extend(settings.errors().into_iter().chain(options.errors()));
        }
        ConfigError::check(errors.into_iter().map(|error| error.within(&self.name)))?;
        Ok((settings, options))
    }

    /// Builds the resource with `factory`, and marks it as declared: it is ordered by its tier, and
    /// its settings show their origin.
    pub fn build(&self, factory: &dyn ResourceFactory) -> Result<AnyResource, ConfigError> {
        let mut resource = factory.build(self)?;
        if resource.managed.name() != self.name {
            return Err(Problem::new([&self.name], "its factory gave it another name").into());
        }
        resource.origins = Some(
            self.iter()
                .map(|(key, _, origin)| (key.to_owned(), origin))
                .collect(),
        );
        Ok(resource)
    }
}

impl fmt::Debug for Declaration {
    /// Shows the keys but no values, since any of them may be a secret.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Declaration")
            .field("name", &self.name)
            .field("keys", &self.values.keys())
            .finish()
    }
}
