//! A request to change settings, and its result.

use std::fmt;
use std::time::Duration;

use serde::Serialize;

use super::{Change, TuneError, TuneErrorKind};
use crate::settings::{IntoValue, SettingValue, canonical_key};
use crate::{Origin, Value};

const MOST_KEYS: usize = 64;
pub(super) const LONGEST_REASON: usize = 1024;

/// A change to one resource's settings, for [`ResourceManager::tune`](crate::ResourceManager::tune).
///
/// ```
/// # use std::time::Duration;
/// # use metapool_core::Tune;
/// let tune = Tune::set("max-connections", 40)
///     .and("acquire-timeout", Duration::from_secs(2))
///     .reason("sale")
///     .ttl(Duration::from_secs(3600));
/// ```
#[derive(Clone)]
#[must_use = "a tune does nothing until it is given to the manager"]
pub struct Tune {
    pub(super) set: Vec<(String, Value)>,
    /// Whether the keys go back to their declared values; with no keys, all of them do.
    pub(super) reset: bool,
    pub(super) actor: String,
    pub(super) origin: Origin,
    pub(super) reason: Option<String>,
    pub(super) ttl: Option<Duration>,
    pub(super) guard: Option<Duration>,
    pub(super) dry_run: bool,
    pub(super) if_version: Option<u64>,
}

impl Tune {
    /// Sets `key` to `value`.
    pub fn set(key: &str, value: impl IntoValue) -> Self {
        Self::set_all([(key, value)])
    }

    /// Sets several keys, all or nothing.
    pub fn set_all(values: impl IntoIterator<Item = (impl AsRef<str>, impl IntoValue)>) -> Self {
        let set = values
            .into_iter()
            .map(|(key, value)| (canonical_key(key.as_ref()), value.into_value()))
            .collect();
        Self {
            set,
            reset: false,
            ..Self::reset()
        }
    }

    /// Returns every key to its declared value.
    pub fn reset() -> Self {
        Self {
            set: Vec::new(),
            reset: true,
            actor: "code".to_owned(),
            origin: Origin::Operator,
            reason: None,
            ttl: None,
            guard: None,
            dry_run: false,
            if_version: None,
        }
    }

    /// Also sets `key` to `value`.
    pub fn and(mut self, key: &str, value: impl IntoValue) -> Self {
        self.set.push((canonical_key(key), value.into_value()));
        self
    }

    /// Says why, for the audit. At most 1,024 bytes.
    pub fn reason(mut self, reason: impl Into<String>) -> Self {
        self.reason = Some(reason.into());
        self
    }

    /// Says who, for the audit. The default is `code`.
    pub fn actor(mut self, actor: impl Into<String>) -> Self {
        self.actor = actor.into();
        self
    }

    /// Undoes the change after `ttl`. Keys that have been changed again by then keep the later value.
    ///
    /// If another key has come to rest on it, so that undoing it would leave invalid settings, it is
    /// undone as soon as that is no longer so.
    pub fn ttl(mut self, ttl: Duration) -> Self {
        self.ttl = Some(ttl);
        self
    }

    /// Undoes the change if, within `period`, any resource's health gets worse than it is now.
    pub fn guard(mut self, period: Duration) -> Self {
        self.guard = Some(period);
        self
    }

    /// Judges the change and reports it, but does not make it.
    pub fn dry_run(mut self) -> Self {
        self.dry_run = true;
        self
    }

    /// Refuses the change unless the resource's settings are still at `version`.
    pub fn if_version(mut self, version: u64) -> Self {
        self.if_version = Some(version);
        self
    }

    /// Marks the change as a controller's. It is refused while an operator's value is in force,
    /// and is audited apart, so that it cannot crowd people's entries out.
    pub fn by_autopilot(mut self) -> Self {
        self.origin = Origin::Autopilot;
        self.actor("autopilot")
    }

    pub(super) fn check_form(&self, resource: &str) -> Result<(), TuneError> {
        let twice = |(at, (key, _)): (usize, &(String, Value))| {
            self.set[..at].iter().any(|(other, _)| other == key)
        };
        let mut periods = [self.ttl, self.guard].into_iter().flatten();
        let fault = if self.reset && (!self.set.is_empty() || self.ttl.or(self.guard).is_some()) {
            "a reset takes no values, `ttl` or `guard`"
        } else if !self.reset && self.set.is_empty() {
            "there is nothing to set"
        } else if self.set.len() > MOST_KEYS {
            "a tune may set at most 64 keys"
        } else if self.set.iter().enumerate().any(twice) {
            "a key is given twice"
        } else if self
            .reason
            .as_ref()
            .is_some_and(|reason| reason.len() > LONGEST_REASON)
        {
            "a reason may be at most 1,024 bytes long"
        } else if periods.any(|period| period.is_zero() || period.admissible().is_err()) {
            let message = "`ttl` and `guard` must be more than zero, and at most 3650 days";
            return Err(TuneError::new(TuneErrorKind::BadValue, resource, message));
        } else {
            return Ok(());
        };
        Err(TuneError::new(TuneErrorKind::Malformed, resource, fault))
    }
}

impl fmt::Debug for Tune {
    /// Shows the keys but no values, since one may be a secret sent to the wrong place.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let keys: Vec<_> = self.set.iter().map(|(key, _)| key).collect();
        f.debug_struct("Tune")
            .field("keys", &keys)
            .field("reset", &self.reset)
            .finish_non_exhaustive()
    }
}

/// A change that was made or, in a dry run, would be.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Tuned {
    /// The resource's name.
    pub resource: String,
    /// The version of its settings now.
    pub version: u64,
    /// Each key, with its old and new value.
    pub changes: Vec<Change>,
    /// Whether nothing was really changed.
    pub dry_run: bool,
}
