use std::fmt;

use super::{SettingValue, Value};

const MASK: &str = "***";

/// Text that is never shown: a password, a token, or a URL that may hold one.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    /// The text itself, to hand to a backend.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl<T: Into<String>> From<T> for Secret {
    fn from(text: T) -> Self {
        Self(text.into())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(MASK)
    }
}

impl SettingValue for Secret {
    const SECRET: bool = true;

    fn parse(value: &Value) -> Result<Self, String> {
        String::parse(value).map(Self)
    }

    fn to_value(&self) -> Value {
        if self.0.is_empty() { "" } else { MASK }.into()
    }

    fn schema() -> Value {
        String::schema()
    }
}
