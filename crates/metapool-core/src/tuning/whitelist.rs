//! Which keys may be tuned, and how far.

use serde::Serialize;
use serde_json::json;

use crate::settings::{IntoValue, KeyInfo, SettingValue, canonical_key, plain, unknown_key};
use crate::{SettingError, Value, Values};

/// How far an unbounded pool size can be raised: this, or four times its declared value.
const LEAST_CEILING: u64 = 256;

crate::choice! {
    /// What the autopilot does with a capacity key.
    #[derive(Default, Serialize)]
    #[serde(rename_all = "lowercase")]
    pub enum Auto {
        /// Nothing.
        #[default]
        Off = "off",
        /// It publishes the value that it would choose, and why.
        Advise = "advise",
        /// It tunes the key.
        Apply = "apply",
    }
}

/// A whitelisted key, with the bounds that tunes must keep to.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct TunableKey {
    /// The key.
    pub key: String,
    /// The least value that a tune may set.
    pub min: Option<Value>,
    /// The greatest value that a tune may set.
    pub max: Option<Value>,
    /// What the autopilot does with it.
    pub auto: Auto,
}

impl TunableKey {
    /// Whitelists `key`.
    pub fn new(key: &str) -> Self {
        Self {
            key: canonical_key(key),
            min: None,
            max: None,
            auto: Auto::Off,
        }
    }

    /// Sets the lower bound.
    #[must_use]
    pub fn min(mut self, min: impl IntoValue) -> Self {
        self.min = Some(min.into_value());
        self
    }

    /// Sets the upper bound.
    #[must_use]
    pub fn max(mut self, max: impl IntoValue) -> Self {
        self.max = Some(max.into_value());
        self
    }

    /// Hands the key to the autopilot, which needs both bounds and must be attached to the manager.
    #[must_use]
    pub fn auto(mut self, auto: Auto) -> Self {
        self.auto = auto;
        self
    }

    /// Refuses a value outside the bounds.
    pub(crate) fn admit(&self, info: &KeyInfo, value: &Value) -> Result<(), SettingError> {
        // A limit that is switched off is an infinite one.
        let place = |value| info.magnitude(value).unwrap_or(f64::INFINITY);
        let message = match (&self.min, &self.max) {
            (Some(min), _) if place(value) < place(min) => {
                format!("is below the floor of {}", plain(min))
            }
            (_, Some(max)) if place(value) > place(max) => {
                format!("is above the ceiling of {}", plain(max))
            }
            _ => return Ok(()),
        };
        Err(SettingError::new(
            &self.key,
            format!("{} {message}", plain(value)),
        ))
    }

    /// Checks the entry against the resource's keys, and fills in the ceiling of a pool size.
    fn resolve(
        &mut self,
        keys: &[KeyInfo],
        declared: &Values,
        capacity: Option<&str>,
    ) -> Result<(), String> {
        let Some(info) = keys.iter().find(|info| info.name == self.key) else {
            return Err(unknown_key(&self.key, keys.iter().map(|info| &*info.name)).message);
        };
        if !info.live || info.secret {
            let live: Vec<_> = keys
                .iter()
                .filter(|info| info.live)
                .map(|info| &*info.name)
                .collect();
            return Err(format!(
                "cannot be changed while running; the keys that can are [{}]",
                live.join(", ")
            ));
        }
        for bound in [&mut self.min, &mut self.max].into_iter().flatten() {
            *bound = info
                .normalize(bound)
                .map_err(|error| format!("in a bound, {}", error.message))?;
            if info.magnitude(bound).is_none() {
                return Err(
                    "a bound must be a number, a size or a duration, on a key that is one"
                        .to_owned(),
                );
            }
        }
        if self.auto != Auto::Off {
            if capacity != Some(&*self.key) {
                return Err(
                    "`auto` works only on the key that limits the resource's capacity".to_owned(),
                );
            }
            let (Some(min), Some(max)) = (&self.min, &self.max) else {
                return Err("`auto` needs both `min` and `max`".to_owned());
            };
            if !min.is_u64() || !max.is_u64() {
                return Err(
                    "`auto` works only on a limit that is a number of calls at once".to_owned(),
                );
            }
        }
        if let (Some(min), Some(max)) = (&self.min, &self.max)
            && info.magnitude(min) > info.magnitude(max)
        {
            return Err(format!(
                "`min` ({}) is above `max` ({})",
                plain(min),
                plain(max)
            ));
        }
        let value = declared.get(&self.key).unwrap_or(&Value::Null);
        if let (true, None, Some(size)) = (info.size, &self.max, value.as_u64()) {
            self.max = Some(default_ceiling(size).into());
        }
        self.admit(info, value)
            .map_err(|error| format!("the declared value {}", error.message))
    }

    fn parse(key: &str, bounds: &Value) -> Result<Self, String> {
        let mut entry = Self::new(key);
        let bounds = match bounds {
            Value::Null => return Ok(entry),
            Value::Object(bounds) => bounds,
            _ => {
                return Err(format!(
                    "`{key}` takes a table with `min`, `max` and `auto`, or `{{}}`"
                ));
            }
        };
        for (name, value) in bounds.iter().filter(|(_, value)| !value.is_null()) {
            match &**name {
                "min" => entry.min = Some(value.clone()),
                "max" => entry.max = Some(value.clone()),
                "auto" => {
                    entry.auto = Auto::parse(value).map_err(|why| format!("`{key}.auto`: {why}"))?
                }
                _ => {
                    return Err(format!(
                        "in `{key}`, {}",
                        unknown_key(name, ["min", "max", "auto"])
                    ));
                }
            }
        }
        Ok(entry)
    }
}

impl<T: AsRef<str>> From<T> for TunableKey {
    fn from(key: T) -> Self {
        Self::new(key.as_ref())
    }
}

/// The keys of one resource that may be tuned. An empty list allows nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Whitelist(Vec<TunableKey>);

impl Whitelist {
    /// The entry for `key`, if it is whitelisted.
    pub fn get(&self, key: &str) -> Option<&TunableKey> {
        self.iter().find(|entry| entry.key == key)
    }

    /// Every entry.
    pub fn iter(&self) -> impl Iterator<Item = &TunableKey> {
        self.0.iter()
    }

    /// The most that the pool size `key` can ever be, for a library that must be told in advance.
    pub fn ceiling(&self, key: &str, declared: u64) -> u64 {
        match self.get(key).map(|entry| &entry.max) {
            None => declared,
            Some(None) => default_ceiling(declared),
            // A bad bound is reported when the resource is made.
            Some(Some(max)) => u64::parse(max).unwrap_or(declared).max(declared),
        }
    }

    pub(crate) fn resolve(
        &mut self,
        keys: &[KeyInfo],
        declared: &Values,
        capacity: Option<&str>,
    ) -> Vec<SettingError> {
        let mut seen = std::collections::HashSet::new();
        let errors = self.0.iter_mut().filter_map(|entry| {
            let outcome = if seen.insert(entry.key.clone()) {
                entry.resolve(keys, declared, capacity)
            } else {
                Err("is listed twice".to_owned())
            };
            Some(SettingError::new(&entry.key, outcome.err()?))
        });
        errors.collect()
    }
}

fn default_ceiling(declared: u64) -> u64 {
    declared.saturating_mul(4).max(LEAST_CEILING)
}

impl Extend<TunableKey> for Whitelist {
    fn extend<I: IntoIterator<Item = TunableKey>>(&mut self, keys: I) {
        self.0.extend(keys);
    }
}

impl SettingValue for Whitelist {
    fn parse(value: &Value) -> Result<Self, String> {
        let entries = match value {
            Value::Object(table) => table
                .iter()
                .map(|(key, bounds)| TunableKey::parse(key, bounds))
                .collect(),
            list => Vec::<String>::parse(list)
                .map(|keys| keys.into_iter().map(TunableKey::from).collect())
                .map_err(|_| {
                    "expected a list of keys, or a table of keys with their bounds".to_owned()
                }),
        };
        entries.map(Self)
    }

    fn to_value(&self) -> Value {
        self.iter()
            .map(|it| {
                (
                    &*it.key,
                    json!({ "min": it.min, "max": it.max, "auto": it.auto }),
                )
            })
            .collect()
    }

    fn schema() -> Value {
        let bound = json!({ "type": ["number", "string"] });
        let bounds = json!({
            "type": ["object", "null"],
            "properties": { "min": bound, "max": bound, "auto": Auto::schema() },
            "additionalProperties": false,
        });
        json!({ "anyOf": [Vec::<String>::schema(), { "type": "object", "additionalProperties": bounds }] })
    }
}
