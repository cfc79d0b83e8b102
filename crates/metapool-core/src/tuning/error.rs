use crate::{Error, SettingError, one_line};

/// Why a change was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TuneErrorKind {
    /// The request makes no sense: no keys, a key given twice, a reason that is too long.
    Malformed,
    /// No resource has that name.
    NotFound,
    /// A key is not on the resource's whitelist.
    NotWhitelisted,
    /// The version is stale, or the resource's state does not allow it.
    Conflict,
    /// A value does not parse or is out of bounds, or the resulting settings are not valid.
    BadValue,
    /// The resource's own code failed.
    Failed,
}

/// A change was refused, and nothing was changed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct TuneError {
    /// Why.
    pub kind: TuneErrorKind,
    /// The key at fault, if it is one key.
    pub key: Option<String>,
    message: String,
}

impl TuneError {
    pub(super) fn new(
        kind: TuneErrorKind,
        resource: &str,
        message: impl std::fmt::Display,
    ) -> Self {
        Self {
            kind,
            key: None,
            message: one_line(&format!("resource {resource:?}: {message}")),
        }
    }

    pub(super) fn about_key(kind: TuneErrorKind, resource: &str, error: SettingError) -> Self {
        Self {
            key: Some(error.key.clone()),
            ..Self::new(kind, resource, error)
        }
    }
}

impl From<Error> for TuneError {
    fn from(error: Error) -> Self {
        let kind = match error {
            Error::NotFound { .. } => TuneErrorKind::NotFound,
            Error::Failed { .. } => TuneErrorKind::Failed,
            _ => TuneErrorKind::Conflict,
        };
        Self {
            kind,
            key: None,
            message: error.to_string(),
        }
    }
}
