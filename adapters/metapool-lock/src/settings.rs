//! The settings of a lock resource, and its builder.

use std::time::Duration;

use metapool_core::{ConfigError, Options, Resource, SettingError, Settings, choice, settings};

use crate::{Lock, resource::LockResource};

/// A shorter lease could not be renewed in time.
pub(crate) const SHORTEST_LEASE: Duration = Duration::from_millis(50);
const LONGEST_PREFIX: usize = 256;

choice! {
    /// Who a lock excludes, when no `redis` resource keeps it.
    pub enum Scope {
        /// Only other tasks of this process.
        Process = "process",
    }
}

settings! {
    /// The settings of a [`Lock`].
    pub struct LockSettings {
        /// The name of the `redis` resource that keeps the locks.
        redis: Option<String> = None;
        /// `process` keeps the locks in this process, in place of `redis`.
        scope: Option<Scope> = None;
        /// Processes with the same prefix share their locks. By default `metapool:lock:` and the resource's name.
        key_prefix: Option<String> = None;
        /// How long a lock outlives a holder that has died. A living holder renews it.
        lease: Duration = Duration::from_secs(10) => live, min(SHORTEST_LEASE);
        /// The longest lease that any process takes under this prefix, and so how long a restarted Redis grants nothing. By default the declared `lease`.
        max_lease: Option<Duration> = None;
        /// How long `acquire` waits.
        acquire_timeout: Duration = Duration::from_secs(30) => live;
        /// The most callers that may wait in this process, over all keys.
        max_waiters: usize = 100_000 => live;
    }
    check = check;
    setters[] LockBuilder;
}

fn check(settings: &LockSettings) -> Result<(), SettingError> {
    let (key, message) = match (&settings.redis, settings.scope) {
        (None, None) => (
            "redis",
            "name a `redis` resource, or write `scope: process` for a lock that excludes nobody outside this process".to_owned(),
        ),
        (Some(_), Some(_)) => ("scope", "a lock is kept in `redis` or in the process, not both".to_owned()),
        _ if settings.max_lease.is_some_and(|longest| settings.lease > longest) => {
            ("lease", "must not exceed `max-lease`, which by default is the declared `lease`".to_owned())
        }
        _ if settings.key_prefix.as_ref().is_some_and(|it| it.is_empty() || it.len() > LONGEST_PREFIX) => {
            ("key-prefix", format!("must be 1 to {LONGEST_PREFIX} bytes long"))
        }
        _ if settings.key_prefix.as_ref().is_some_and(|it| it.contains("{}")) => {
            ("key-prefix", "must not contain `{}`, which would scatter its keys over the slots of a Redis Cluster".to_owned())
        }
        _ => return Ok(()),
    };
    Err(SettingError::new(key, message))
}

/// Builds a [`Lock`]. Either [`redis`](Self::redis) or [`scope`](Self::scope) must be set.
#[derive(Debug)]
pub struct LockBuilder {
    pub(crate) name: String,
    pub(crate) settings: LockSettings,
    pub(crate) options: Options,
}

impl LockBuilder {
    /// Validates the settings. Nothing connects or is spawned before the manager starts.
    pub fn build(self) -> Result<Resource<Lock>, ConfigError> {
        let Self {
            name,
            mut settings,
            options,
        } = self;
        settings.validate(&name)?;
        if settings.redis.is_some() {
            // Pinned now, since it is a promise to other processes that no tune may break.
            settings.max_lease.get_or_insert(settings.lease);
        }
        let (resource, handle) = LockResource::new(name.into(), settings, options.start_timeout);
        Resource::new(resource, handle, options)
    }
}
