//! The types that a setting can have, and how each is read from text.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use serde_json::json;

use super::Value;

/// Ten years. Any accepted duration can be added to an `Instant` without overflow.
const LONGEST: Duration = Duration::from_secs(3650 * 86_400);

/// A type that a setting can have.
///
/// Files give scalars as the text that was typed, so `"20"` must parse wherever `20` does.
/// Messages must not repeat that text: it could be a secret in the wrong place.
pub trait SettingValue: Clone + Send + Sync + 'static {
    /// Whether the value must never be shown.
    const SECRET: bool = false;

    /// Whether `off` and `0` mean `None` when the setting is optional.
    const SWITCHES_OFF: bool = false;

    /// Reads a value, or says what was expected.
    fn parse(value: &Value) -> Result<Self, String>;

    /// The form that is shown. Unless the type is secret, [`parse`](Self::parse) reads it back.
    fn to_value(&self) -> Value;

    /// The JSON Schema of what [`parse`](Self::parse) accepts.
    fn schema() -> Value;

    /// The value's place on a scale, for types that can have bounds.
    fn magnitude(&self) -> Option<f64> {
        None
    }

    /// Refuses values that the Rust type can hold but no setting should.
    fn admissible(&self) -> Result<(), String> {
        Ok(())
    }
}

/// A value as people read it: text without quotes, and `off` for nothing.
pub fn plain(value: &Value) -> String {
    match value {
        Value::Null => "off".to_owned(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// Writes a duration the way a file does: `500ms`, `1m30s`.
pub fn format_duration(duration: Duration) -> String {
    humantime::format_duration(duration)
        .to_string()
        .replace(' ', "")
}

/// Finds the variant that `value` names. [`choice!`](crate::choice) is built on it.
pub fn parse_choice<T: Copy>(value: &Value, choices: &[(&str, T)]) -> Result<T, String> {
    let text = scalar(value)
        .unwrap_or_default()
        .trim()
        .to_lowercase()
        .replace('_', "-");
    choices
        .iter()
        .find(|(name, _)| *name == text)
        .map(|(_, choice)| *choice)
        .ok_or_else(|| {
            let names: Vec<_> = choices
                .iter()
                .map(|(name, _)| format!("`{name}`"))
                .collect();
            format!("expected one of {}", names.join(", "))
        })
}

fn scalar(value: &Value) -> Option<String> {
    matches!(value, Value::String(_) | Value::Number(_) | Value::Bool(_)).then(|| plain(value))
}

fn from_text<T: std::str::FromStr>(value: &Value, expected: &str) -> Result<T, String> {
    scalar(value)
        .and_then(|text| text.trim().parse().ok())
        .ok_or_else(|| format!("expected {expected}"))
}

macro_rules! whole_numbers {
    ($($type:ty),*) => {$(
        impl SettingValue for $type {
            fn parse(value: &Value) -> Result<Self, String> {
                // `10_000` is how TOML and Rust group digits, and `20.0` how scripts write 20.
                let text = scalar(value).unwrap_or_default().replace('_', "");
                let text = text.trim();
                text.strip_suffix(".0").unwrap_or(text).parse().map_err(|_| {
                    format!("expected a whole number from 0 to {}", <$type>::MAX)
                })
            }

            fn to_value(&self) -> Value {
                json!(self)
            }

            fn schema() -> Value {
                json!({ "type": ["integer", "string"], "minimum": 0 })
            }

            fn magnitude(&self) -> Option<f64> {
                Some(*self as f64)
            }
        }
    )*};
}
whole_numbers!(u16, u32, u64, usize);

impl SettingValue for f64 {
    fn parse(value: &Value) -> Result<Self, String> {
        let text = scalar(value).unwrap_or_default();
        let (number, scale) = match text.trim().strip_suffix('%') {
            Some(percent) => (percent, 100.0),
            None => (&*text, 1.0),
        };
        let number = number.trim().parse::<Self>();
        number
            .map(|number| number / scale)
            .map_err(|_| "expected a number, such as `1.5` or `40%`".to_owned())
    }

    fn to_value(&self) -> Value {
        json!(self)
    }

    fn schema() -> Value {
        json!({ "type": ["number", "string"] })
    }

    fn magnitude(&self) -> Option<f64> {
        Some(*self)
    }

    fn admissible(&self) -> Result<(), String> {
        if self.is_finite() {
            Ok(())
        } else {
            Err("must be a finite number".to_owned())
        }
    }
}

impl SettingValue for bool {
    fn parse(value: &Value) -> Result<Self, String> {
        let words = [
            ("true", true),
            ("false", false),
            ("yes", true),
            ("no", false),
            ("on", true),
            ("off", false),
        ];
        parse_choice(value, &words).map_err(|_| "expected `true` or `false`".to_owned())
    }

    fn to_value(&self) -> Value {
        json!(self)
    }

    fn schema() -> Value {
        json!({ "type": ["boolean", "string"] })
    }
}

impl SettingValue for Duration {
    const SWITCHES_OFF: bool = true;

    fn parse(value: &Value) -> Result<Self, String> {
        let text = scalar(value).unwrap_or_default();
        let text = text.trim();
        match text.parse::<f64>() {
            Ok(0.0) => Ok(Self::ZERO),
            Ok(_) => Err("a duration needs a unit, such as `30s` or `500ms`".to_owned()),
            // The parser would read `5M` as five months.
            Err(_) if text.contains('M') => {
                Err("write units in lower case: `5m` is five minutes".to_owned())
            }
            // It panics where a sum comes to exactly one nanosecond past `Duration::MAX`.
            Err(_) => std::panic::catch_unwind(|| humantime::parse_duration(text).ok())
                .unwrap_or_default()
                .ok_or_else(|| "expected a duration, such as `500ms`, `1m30s` or `1d`".to_owned()),
        }
    }

    fn to_value(&self) -> Value {
        json!(format_duration(*self))
    }

    fn schema() -> Value {
        json!({ "anyOf": [{ "type": "string" }, { "const": 0 }] })
    }

    fn magnitude(&self) -> Option<f64> {
        Some(self.as_secs_f64())
    }

    fn admissible(&self) -> Result<(), String> {
        if *self <= LONGEST {
            Ok(())
        } else {
            Err("must be at most 3650 days".to_owned())
        }
    }
}

impl SettingValue for ByteSize {
    fn parse(value: &Value) -> Result<Self, String> {
        from_text(value, "a size, such as `64MiB`")
    }

    fn to_value(&self) -> Value {
        // The largest unit that divides exactly, because the text must read back as the same size.
        let bytes = self.as_u64();
        let (shift, unit) = [(30, "GiB"), (20, "MiB"), (10, "KiB")]
            .into_iter()
            .find(|(shift, _)| bytes != 0 && bytes.trailing_zeros() >= *shift)
            .unwrap_or((0, "B"));
        json!(format!("{}{unit}", bytes >> shift))
    }

    fn schema() -> Value {
        json!({ "type": ["string", "integer"] })
    }

    fn magnitude(&self) -> Option<f64> {
        Some(self.as_u64() as f64)
    }
}

macro_rules! texts {
    ($($type:ty => $parse:expr;)*) => {$(
        impl SettingValue for $type {
            fn parse(value: &Value) -> Result<Self, String> {
                $parse(value)
            }

            fn to_value(&self) -> Value {
                serde_json::to_value(self).unwrap_or_else(|_| json!(format!("{self:?}")))
            }

            fn schema() -> Value {
                json!({ "type": ["string", "number", "boolean"] })
            }
        }
    )*};
}
texts! {
    String => |value| scalar(value).ok_or_else(|| "expected text".to_owned());
    PathBuf => |value| String::parse(value).map(PathBuf::from);
    SocketAddr => |value| from_text(value, "an IP address and a port, such as `127.0.0.1:9464`");
    IpAddr => |value| from_text(value, "an IP address");
}

impl<T: SettingValue> SettingValue for Option<T> {
    const SECRET: bool = T::SECRET;

    fn parse(value: &Value) -> Result<Self, String> {
        let off = T::SWITCHES_OFF
            && parse_choice(value, &[("off", ()), ("none", ()), ("never", ())]).is_ok();
        if value.is_null() || off {
            return Ok(None);
        }
        let parsed = T::parse(value)?;
        Ok((!T::SWITCHES_OFF || parsed.magnitude() != Some(0.0)).then_some(parsed))
    }

    fn to_value(&self) -> Value {
        self.as_ref().map_or(Value::Null, T::to_value)
    }

    fn schema() -> Value {
        json!({ "anyOf": [T::schema(), { "type": "null" }] })
    }

    fn magnitude(&self) -> Option<f64> {
        self.as_ref()?.magnitude()
    }

    fn admissible(&self) -> Result<(), String> {
        match self {
            // It would be shown as `0`, which reads back as `None`.
            Some(value) if T::SWITCHES_OFF && value.magnitude() == Some(0.0) => {
                Err("must not be zero; `None` switches it off".to_owned())
            }
            Some(value) => value.admissible(),
            None => Ok(()),
        }
    }
}

/// A list. Text is split at commas, which is how an environment variable gives one.
impl<T: SettingValue> SettingValue for Vec<T> {
    const SECRET: bool = T::SECRET;

    fn parse(value: &Value) -> Result<Self, String> {
        match value {
            Value::Null => Ok(Self::new()),
            Value::Array(items) => items.iter().map(T::parse).collect(),
            other => {
                let text = scalar(other).ok_or("expected a list")?;
                let items = text
                    .split(',')
                    .map(str::trim)
                    .filter(|item| !item.is_empty());
                items.map(|item| T::parse(&json!(item))).collect()
            }
        }
    }

    fn to_value(&self) -> Value {
        self.iter().map(T::to_value).collect()
    }

    fn schema() -> Value {
        json!({ "type": ["array", "string", "null"], "items": T::schema() })
    }

    fn admissible(&self) -> Result<(), String> {
        self.iter().try_for_each(T::admissible)
    }
}
