//! The description of one key, and the table of a struct's keys.

use std::fmt;

use serde_json::json;

use super::{IntoSetting, SettingError, SettingValue, Value, Values, plain};

/// What tools know about a key.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KeyInfo {
    /// The hyphenated name.
    pub name: String,
    /// The doc comment, as one line.
    pub doc: String,
    /// Whether the resource can change it while running.
    pub live: bool,
    /// Whether it is a pool size, which has a ceiling even when it is whitelisted without bounds.
    pub size: bool,
    /// Whether it has to be given.
    pub required: bool,
    /// Whether its value must never be shown.
    pub secret: bool,
    /// Its default value.
    pub default: Value,
    /// The JSON Schema of its value.
    pub schema: Value,
    read: fn(&Value) -> Result<Reading, String>,
}

type Reading = (Value, Option<f64>);

impl KeyInfo {
    /// Parses `value` and writes it the standard way, so that `"20"` and `20` compare equal.
    pub fn normalize(&self, value: &Value) -> Result<Value, SettingError> {
        (self.read)(value)
            .map(|(value, _)| value)
            .map_err(|message| SettingError::new(&self.name, message))
    }

    /// The place of `value` on this key's scale, if it has one.
    pub fn magnitude(&self, value: &Value) -> Option<f64> {
        (self.read)(value).ok()?.1
    }
}

/// A key being described. Its methods are the modifiers of [`settings!`](macro@crate::settings).
#[derive(Debug)]
pub struct Key<T> {
    info: KeyInfo,
    min: Option<T>,
    max: Option<T>,
}

impl<T: SettingValue> Key<T> {
    #[doc(hidden)]
    pub fn new(field: &str, doc: &[&str], default: T) -> Self {
        let doc: Vec<_> = doc
            .iter()
            .flat_map(|line| line.split_whitespace())
            .collect();
        let info = KeyInfo {
            name: canonical_key(field.trim_start_matches("r#")),
            doc: doc.join(" "),
            live: false,
            size: false,
            required: false,
            secret: T::SECRET,
            default: default.to_value(),
            schema: T::schema(),
            read: |value| {
                let value = T::parse(value)?;
                value.admissible()?;
                Ok((value.to_value(), value.magnitude()))
            },
        };
        Self {
            info,
            min: None,
            max: None,
        }
    }

    /// The resource can change the key while it runs, so users may whitelist it.
    pub fn live(mut self) -> Self {
        self.info.live = true;
        self
    }

    /// The key is a pool size: whitelisted without bounds, it can go up to 256 or four times its
    /// declared value, whichever is more.
    pub fn size(mut self) -> Self {
        self.info.size = true;
        self
    }

    /// The key has to be given: its default only stands for "not set".
    pub fn required(mut self) -> Self {
        self.info.required = true;
        self
    }

    /// The least value that is accepted.
    pub fn min(mut self, min: impl IntoSetting<T>) -> Self {
        self.min = Some(min.into_setting());
        self
    }

    /// The greatest value that is accepted.
    pub fn max(mut self, max: impl IntoSetting<T>) -> Self {
        self.max = Some(max.into_setting());
        self
    }

    #[doc(hidden)]
    pub fn field<S: 'static>(self, get: fn(&S) -> &T, set: fn(&mut S, T)) -> Field<S> {
        let info = self.info.clone();
        let access = Access {
            read: Box::new(move |settings| get(settings).to_value()),
            write: Box::new(move |settings, value| {
                T::parse(value).map(|value| set(settings, value))
            }),
            judge: Box::new(move |settings| self.judge(get(settings))),
        };
        Field { info, access }
    }

    fn judge(&self, value: &T) -> Result<(), String> {
        if self.info.required && value.to_value() == self.info.default {
            return Err("is required".to_owned());
        }
        value.admissible()?;
        let Some(magnitude) = value.magnitude() else {
            return Ok(());
        };
        let refuse = |word, bound: &T| {
            Err(format!(
                "must be at {word} {}, not {}",
                plain(&bound.to_value()),
                plain(&value.to_value())
            ))
        };
        match (&self.min, &self.max) {
            (Some(min), _) if min.magnitude().is_some_and(|min| magnitude < min) => {
                refuse("least", min)
            }
            (_, Some(max)) if max.magnitude().is_some_and(|max| magnitude > max) => {
                refuse("most", max)
            }
            _ => Ok(()),
        }
    }
}

type Read<S, T> = Box<dyn Fn(&S) -> T + Send + Sync>;
type Write<S> = Box<dyn Fn(&mut S, &Value) -> Result<(), String> + Send + Sync>;

struct Access<S> {
    read: Read<S, Value>,
    write: Write<S>,
    judge: Read<S, Result<(), String>>,
}

impl<S> fmt::Debug for Access<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Access").finish_non_exhaustive()
    }
}

#[doc(hidden)]
#[derive(Debug)]
pub struct Field<S> {
    info: KeyInfo,
    access: Access<S>,
}

/// The keys of a [`Settings`](super::Settings) struct. [`settings!`](macro@crate::settings) makes it.
#[derive(Debug)]
pub struct Fields<S> {
    keys: Vec<KeyInfo>,
    access: Vec<Access<S>>,
}

impl<S> Fields<S> {
    #[doc(hidden)]
    pub fn new(fields: Vec<Field<S>>) -> Self {
        let (keys, access) = fields
            .into_iter()
            .map(|field| (field.info, field.access))
            .unzip();
        Self { keys, access }
    }

    pub(super) fn keys(&self) -> &[KeyInfo] {
        &self.keys
    }

    fn iter(&self) -> impl Iterator<Item = (&str, &Access<S>)> {
        self.keys.iter().map(|key| &*key.name).zip(&self.access)
    }

    pub(super) fn read(&self, settings: &S) -> Values {
        self.iter()
            .map(|(name, access)| (name.to_owned(), (access.read)(settings)))
            .collect()
    }

    pub(super) fn write(
        &self,
        settings: &mut S,
        key: &str,
        value: &Value,
    ) -> Result<(), SettingError> {
        let key = canonical_key(key);
        let Some((_, access)) = self.iter().find(|(name, _)| *name == key) else {
            return Err(unknown_key(&key, self.iter().map(|(name, _)| name)));
        };
        (access.write)(settings, value).map_err(|message| SettingError::new(key, message))
    }

    pub(super) fn out_of_range(&self, settings: &S) -> Vec<SettingError> {
        self.iter()
            .filter_map(|(name, access)| {
                Some(SettingError::new(name, (access.judge)(settings).err()?))
            })
            .collect()
    }
}

/// The standard spelling of a key: `max_connections` is `max-connections`.
pub fn canonical_key(key: &str) -> String {
    key.replace('_', "-")
}

/// The error for a key that is not among `known`. It names the nearest one.
pub fn unknown_key<'a>(key: &str, known: impl IntoIterator<Item = &'a str>) -> SettingError {
    let key: String = key.chars().take(64).collect();
    let lower = key.to_lowercase();
    let likeness = |name| strsim::jaro_winkler(&lower, name);
    let message = match known
        .into_iter()
        .max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
    {
        Some(nearest) => format!("unknown key; the nearest is `{nearest}`"),
        None => "unknown key; there are no settings here".to_owned(),
    };
    SettingError::new(key, message)
}

/// The JSON Schema of a table with these keys, in both spellings.
pub fn object_schema<'a>(keys: impl IntoIterator<Item = &'a KeyInfo>) -> Value {
    let mut properties = Values::new();
    for key in keys {
        let mut schema = key.schema.clone();
        if let Some(schema) = schema.as_object_mut() {
            schema.insert("description".to_owned(), json!(key.doc));
            if !key.required && !key.default.is_null() {
                schema.insert("default".to_owned(), key.default.clone());
            }
        }
        properties.insert(key.name.replace('-', "_"), schema.clone());
        properties.insert(key.name.clone(), schema);
    }
    json!({ "type": ["object", "null"], "properties": properties, "additionalProperties": false })
}
