//! The `admin:` section.

use metapool_core::settings::SettingValue;
use metapool_core::{Secret, SettingError, Value};
use serde_json::json;

/// The actor of whoever presents `admin.token`.
pub(crate) const UNNAMED: &str = "admin";

metapool_core::settings! {
    /// The settings of the admin endpoint: the file's `admin:` section.
    pub struct AdminSettings {
        /// The host and port of the endpoint's own listener, such as `127.0.0.1:9464`.
        listen: Option<String> = None;
        /// A token that may read and tune. The audit calls its holder `admin`.
        token: Option<Secret> = None;
        /// Tokens by name, each with `token` and `access` (`read`, the default, or `tune`). The
        /// name is the actor in the audit.
        tokens: Tokens = Tokens::default();
        /// Lets anyone read. Changes always need a token.
        open_reads: bool = false;
    }
    check = check_tokens;
}

metapool_core::choice! {
    /// What a token allows.
    #[derive(PartialOrd, Ord)]
    pub enum Access {
        /// Every `GET`.
        Read = "read",
        /// Reading, and also tune, reset and refresh.
        Tune = "tune",
    }
}

/// The named tokens of [`AdminSettings`].
#[derive(Clone, Debug, Default)]
pub struct Tokens(pub(crate) Vec<Token>);

#[derive(Clone, Debug)]
pub(crate) struct Token {
    pub(crate) name: String,
    pub(crate) secret: Secret,
    pub(crate) access: Access,
}

impl AdminSettings {
    pub(crate) fn all_tokens(&self) -> Vec<Token> {
        let unnamed = self.token.clone().map(|secret| Token {
            name: UNNAMED.to_owned(),
            secret,
            access: Access::Tune,
        });
        unnamed
            .into_iter()
            .chain(self.tokens.0.iter().cloned())
            .collect()
    }
}

fn check_tokens(settings: &AdminSettings) -> Result<(), SettingError> {
    let tokens = settings.all_tokens();
    for (index, token) in tokens.iter().enumerate() {
        let (text, earlier) = (token.secret.expose(), &tokens[..index]);
        let message = if text.trim().is_empty() {
            "a token must not be empty".to_owned()
        } else if text.trim() != text || !text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
            "a token must be printable ASCII with no space or line break at its ends, or no client could send it".to_owned()
        } else if token.name.trim().is_empty() {
            "a token's name must not be empty".to_owned()
        } else if earlier.iter().any(|other| other.name == token.name) {
            "another token has this name".to_owned()
        } else if let Some(other) = earlier.iter().find(|other| other.secret == token.secret) {
            format!(
                "is the same token as that of `{}`, so the audit could not tell them apart",
                other.name
            )
        } else {
            continue;
        };
        let unnamed = index == 0 && settings.token.is_some();
        return Err(SettingError::new(
            if unnamed {
                "token".to_owned()
            } else {
                format!("tokens.{}", token.name)
            },
            message,
        ));
    }
    Ok(())
}

impl Token {
    // Keys and values are never quoted: a token that is written in the wrong place is still a token.
    fn parse(name: &str, value: &Value) -> Result<Self, String> {
        let expected =
            "expected each name to have `token`, and optionally `access`, and nothing else";
        let table = value
            .as_object()
            .filter(|table| table.keys().all(|key| key == "token" || key == "access"));
        let table = table.ok_or(expected)?;
        let secret = Secret::parse(table.get("token").ok_or(expected)?)
            .map_err(|why| format!("`token`: {why}"))?;
        let access = table.get("access").map_or(Ok(Access::Read), Access::parse);
        Ok(Self {
            name: name.to_owned(),
            secret,
            access: access.map_err(|why| format!("`access`: {why}"))?,
        })
    }
}

impl SettingValue for Tokens {
    const SECRET: bool = true;

    fn parse(value: &Value) -> Result<Self, String> {
        match value {
            Value::Null => Ok(Self::default()),
            Value::Object(table) => table
                .iter()
                .map(|(name, value)| Token::parse(name, value))
                .collect::<Result<_, _>>()
                .map(Self),
            _ => Err("expected a table of names, each with `token` and `access`".to_owned()),
        }
    }

    fn to_value(&self) -> Value {
        let entry = |token: &Token| json!({ "token": token.secret.to_value(), "access": token.access.to_value() });
        self.0
            .iter()
            .map(|token| (&*token.name, entry(token)))
            .collect()
    }

    fn schema() -> Value {
        json!({
            "type": ["object", "null"],
            "additionalProperties": {
                "type": "object",
                "properties": { "token": Secret::schema(), "access": Access::schema() },
                "required": ["token"],
                "additionalProperties": false,
            },
        })
    }
}
