//! The settings of a shared rate limiter, its builder and its factory.

use metapool_core::{
    AnyResource, ConfigError, Declaration, MakeFallbackLimiter, Options, Resource, ResourceFactory,
    SettingError, Settings, choice, rate_limiter_settings, settings::KeyInfo,
};

use super::{
    RedisLimiter,
    resource::{LimiterResource, TYPE},
};

const LONGEST_PREFIX: usize = 256;

choice! {
    /// How permits come back.
    pub enum Algorithm {
        /// At a steady rate, up to `burst`.
        TokenBucket = "token-bucket",
        /// All at once, one period after the first of them was taken.
        FixedWindow = "fixed-window",
        /// Each one period after it was taken, so that no span of that length exceeds the limit.
        SlidingWindow = "sliding-window",
    }
}

choice! {
    /// What a shared limiter answers while Redis does not.
    pub enum OnBackendError {
        /// This process enforces the whole quota by itself.
        Local = "local",
        /// Every call is refused as unavailable.
        Deny = "deny",
        /// Every call is admitted.
        Allow = "allow",
    }
}

rate_limiter_settings! {
    /// The settings of a [`RedisLimiter`].
    pub struct RedisLimiterSettings {
        /// The name of the `redis` resource that keeps the counts.
        redis: Option<String> = None => required;
        /// How permits come back.
        algorithm: Algorithm = Algorithm::TokenBucket;
        /// What to answer while Redis does not.
        on_backend_error: OnBackendError = OnBackendError::Local => live;
        /// Processes with the same prefix share their limit. By default `metapool:rate:` and the resource's name.
        key_prefix: Option<String> = None;
        /// The most callers that may wait for permits in this process, over all keys.
        max_waiters: usize = 100_000 => live;
    }
    check = check;
    setters[] RedisLimiterBuilder;
}

fn check(settings: &RedisLimiterSettings) -> Result<(), SettingError> {
    settings.quota()?;
    if settings.burst.is_some() && settings.algorithm != Algorithm::TokenBucket {
        return Err(SettingError::new(
            "burst",
            "applies only to `algorithm: token-bucket`",
        ));
    }
    if settings
        .key_prefix
        .as_ref()
        .is_some_and(|it| it.is_empty() || it.len() > LONGEST_PREFIX)
    {
        return Err(SettingError::new(
            "key-prefix",
            format!("must be 1 to {LONGEST_PREFIX} bytes long"),
        ));
    }
    Ok(())
}

/// Builds a [`RedisLimiter`].
#[derive(Debug)]
pub struct RedisLimiterBuilder {
    pub(super) name: String,
    pub(super) settings: RedisLimiterSettings,
    pub(super) options: Options,
    pub(super) fallback: MakeFallbackLimiter,
}

impl RedisLimiterBuilder {
    /// Validates the settings. Nothing connects or is spawned before the manager starts.
    pub fn build(self) -> Result<Resource<RedisLimiter>, ConfigError> {
        let Self {
            name,
            settings,
            options,
            fallback,
        } = self;
        settings.validate(&name)?;
        let quota = settings.quota().map_err(|error| error.within(&name))?;
        let (resource, handle) = LimiterResource::new(name, settings, quota, fallback);
        Resource::new(resource, handle, options)
    }
}

/// Builds the entries of a file's `rate-limiters` section that have a `redis` key.
#[derive(Clone, Copy, Debug)]
pub struct RedisLimiterFactory(MakeFallbackLimiter);

impl RedisLimiterFactory {
    /// `fallback` is as for [`RedisLimiter::builder`].
    pub fn new(fallback: MakeFallbackLimiter) -> Self {
        Self(fallback)
    }
}

impl ResourceFactory for RedisLimiterFactory {
    fn resource_type(&self) -> &str {
        TYPE
    }

    fn keys(&self) -> Vec<KeyInfo> {
        RedisLimiterSettings::keys().to_vec()
    }

    fn build(&self, declaration: &Declaration) -> Result<AnyResource, ConfigError> {
        let (settings, options) = declaration.parse()?;
        let name = declaration.name().to_owned();
        RedisLimiterBuilder {
            name,
            settings,
            options,
            fallback: self.0,
        }
        .build()
        .map(Into::into)
    }
}
