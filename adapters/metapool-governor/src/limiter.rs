use std::{fmt, sync::Arc, time::Duration};

use async_trait::async_trait;
use metapool_core::{Options, Quota, RateLimitError, RateLimiter};

use crate::{GovernorBuilder, engine::Engine, settings::GovernorSettings};

/// The handle of an in-process rate limiter. Clones share the limit.
///
/// It starts with a whole burst, and permits come back one at a time, evenly spaced.
#[derive(Clone)]
pub struct GovernorLimiter {
    pub(crate) engine: Arc<Engine>,
}

impl GovernorLimiter {
    /// Begins a limiter named `name`.
    pub fn builder(name: impl Into<String>) -> GovernorBuilder {
        GovernorBuilder::new(name.into(), GovernorSettings::default(), Options::default())
    }

    pub(crate) fn new(engine: Engine) -> Self {
        Self {
            engine: Arc::new(engine),
        }
    }

    /// Takes one permit if it is there. It never overtakes a caller who is waiting.
    #[inline]
    pub fn check(&self) -> Result<(), RateLimitError> {
        self.engine.check(None, 1)
    }

    /// Takes `permits` if they are all there, and otherwise none.
    #[inline]
    pub fn check_n(&self, permits: u32) -> Result<(), RateLimitError> {
        self.engine.check(None, permits)
    }

    /// Takes one permit, waiting at most `max_wait`. See [`wait_n`](Self::wait_n).
    pub async fn wait(&self, max_wait: Duration) -> Result<(), RateLimitError> {
        self.wait_n(1, max_wait).await
    }

    /// Takes `permits`, waiting at most `max_wait` for them.
    ///
    /// Callers are served in arrival order, whatever they ask for. One whose turn cannot come in
    /// time, or who finds `max-waiters` callers waiting, is refused at once.
    ///
    /// Cancelling gives up the place in line and spends nothing, unless the permits had just been
    /// granted.
    pub async fn wait_n(&self, permits: u32, max_wait: Duration) -> Result<(), RateLimitError> {
        self.engine.acquire(None, permits, max_wait).await
    }

    /// How many permits could be taken now. It spends none.
    pub fn available(&self) -> u32 {
        self.engine.remaining(None)
    }

    /// The quota in force.
    pub fn quota(&self) -> Quota {
        self.engine.quota()
    }

    /// The limit of one key, which has the whole quota to itself.
    #[inline]
    pub fn key<'a>(&'a self, key: &'a str) -> KeyedLimit<'a> {
        KeyedLimit {
            engine: &self.engine,
            key,
        }
    }
}

/// One key's limit, from [`GovernorLimiter::key`].
#[derive(Clone, Copy)]
pub struct KeyedLimit<'a> {
    engine: &'a Engine,
    key: &'a str,
}

impl KeyedLimit<'_> {
    /// As [`GovernorLimiter::check`].
    #[inline]
    pub fn check(self) -> Result<(), RateLimitError> {
        self.check_n(1)
    }

    /// As [`GovernorLimiter::check_n`].
    #[inline]
    pub fn check_n(self, permits: u32) -> Result<(), RateLimitError> {
        self.engine.check(Some(self.key), permits)
    }

    /// As [`GovernorLimiter::wait`].
    pub async fn wait(self, max_wait: Duration) -> Result<(), RateLimitError> {
        self.wait_n(1, max_wait).await
    }

    /// As [`GovernorLimiter::wait_n`]: in arrival order within the key, and safe to cancel.
    pub async fn wait_n(self, permits: u32, max_wait: Duration) -> Result<(), RateLimitError> {
        self.engine.acquire(Some(self.key), permits, max_wait).await
    }

    /// As [`GovernorLimiter::available`]. It does not make the limiter track the key.
    pub fn available(self) -> u32 {
        self.engine.remaining(Some(self.key))
    }
}

/// Implements the contract for a type with an `engine`.
macro_rules! rate_limiter {
    ($type:ty) => {
        #[async_trait]
        impl RateLimiter for $type {
            fn quota(&self) -> Quota {
                self.engine.quota()
            }

            async fn try_acquire(
                &self,
                key: Option<&str>,
                permits: u32,
            ) -> Result<(), RateLimitError> {
                self.engine.check(key, permits)
            }

            async fn acquire(
                &self,
                key: Option<&str>,
                permits: u32,
                max_wait: Duration,
            ) -> Result<(), RateLimitError> {
                self.engine.acquire(key, permits, max_wait).await
            }

            async fn remaining(&self, key: Option<&str>) -> Result<u32, RateLimitError> {
                Ok(self.engine.remaining(key))
            }

            fn try_acquire_now(
                &self,
                key: Option<&str>,
                permits: u32,
            ) -> Option<Result<(), RateLimitError>> {
                Some(self.engine.check(key, permits))
            }
        }
    };
}

rate_limiter!(GovernorLimiter);
// A type of its own, since a handle must offer no way to retune.
rate_limiter!(crate::factory::Fallback);

impl fmt::Debug for GovernorLimiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("GovernorLimiter")
            .field(&self.engine)
            .finish()
    }
}

// A key may be a credential.
impl fmt::Debug for KeyedLimit<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyedLimit").finish_non_exhaustive()
    }
}
