use std::{fmt, time::Duration};

use metapool_core::{ConfigError, Options, Resource, Settings};

use crate::{
    GovernorLimiter,
    engine::{Clock, Engine},
    resource::Managed,
};

metapool_core::rate_limiter_settings! {
    /// The settings of an in-process rate limiter.
    pub(crate) struct GovernorSettings {
        /// The most callers that may wait for permits, over all keys.
        max_waiters: usize = 100_000 => live;
    }
    setters[] GovernorBuilder;
}

/// Builds a [`GovernorLimiter`]. `limit_for_period` and `refill_period` are required.
pub struct GovernorBuilder {
    name: String,
    settings: GovernorSettings,
    options: Options,
    clock: Clock,
}

impl GovernorBuilder {
    pub(crate) fn new(name: String, settings: GovernorSettings, options: Options) -> Self {
        Self {
            name,
            settings,
            options,
            clock: Clock::monotonic(),
        }
    }

    /// Reads the time, since any fixed moment, from `now`. If it steps back, time stands still
    /// until it has caught up. The default is the monotonic clock, which follows tokio's paused time.
    #[must_use]
    pub fn clock(mut self, now: impl Fn() -> Duration + Send + Sync + 'static) -> Self {
        self.clock = Clock::custom(now);
        self
    }

    /// Checks the settings and builds the limiter, which refuses calls until it has started.
    pub fn build(self) -> Result<Resource<GovernorLimiter>, ConfigError> {
        let Self {
            name,
            settings,
            options,
            clock,
        } = self;
        settings.validate(&name)?;
        let quota = settings.quota().map_err(|error| error.within(&name))?;
        let limiter = GovernorLimiter::new(Engine::new(
            quota,
            settings.max_keys,
            settings.max_waiters,
            clock,
        ));
        Resource::new(
            Managed::new(name, limiter.clone(), settings),
            limiter,
            options,
        )
    }
}

impl fmt::Debug for GovernorBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GovernorBuilder")
            .field("name", &self.name)
            .field("settings", &self.settings)
            .finish_non_exhaustive()
    }
}
