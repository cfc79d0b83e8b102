//! The contract of rate limiters, in one process or shared by many.

use std::{fmt, sync::Arc, time::Duration};

use async_trait::async_trait;

use crate::{Metrics, SettingError, SharedError};

/// Hands out permits at a steady rate.
///
/// Code written to this trait runs unchanged on a local limiter and on one shared through Redis.
/// Every call takes an optional key: each key has the whole [`Quota`] to itself, and so has `None`.
/// Several permits are taken together or not at all, and taking 0 always succeeds.
#[async_trait]
pub trait RateLimiter: fmt::Debug + Send + Sync + 'static {
    /// The quota in force.
    fn quota(&self) -> Quota;

    /// Takes `permits` if they are there, and never waits for a refill.
    ///
    /// If this is cancelled, a shared limiter may already have spent the permits.
    async fn try_acquire(&self, key: Option<&str>, permits: u32) -> Result<(), RateLimitError>;

    /// Takes `permits`, waiting at most `max_wait` for them. A caller whose turn cannot come in
    /// that time is refused at once.
    ///
    /// Cancelling gives up the wait. Permits granted in that same instant stay spent.
    async fn acquire(
        &self,
        key: Option<&str>,
        permits: u32,
        max_wait: Duration,
    ) -> Result<(), RateLimitError>;

    /// How many permits could be taken now. It spends none, and is safe to cancel.
    async fn remaining(&self, key: Option<&str>) -> Result<u32, RateLimitError>;

    /// The answer of [`try_acquire`](Self::try_acquire), if it needs no I/O. `None` means that
    /// nothing was taken and `try_acquire` has to be asked. It spares hot paths a boxed future.
    fn try_acquire_now(
        &self,
        _key: Option<&str>,
        _permits: u32,
    ) -> Option<Result<(), RateLimitError>> {
        None
    }
}

#[async_trait]
impl<L: RateLimiter + ?Sized> RateLimiter for Arc<L> {
    fn quota(&self) -> Quota {
        (**self).quota()
    }

    async fn try_acquire(&self, key: Option<&str>, permits: u32) -> Result<(), RateLimitError> {
        (**self).try_acquire(key, permits).await
    }

    async fn acquire(
        &self,
        key: Option<&str>,
        permits: u32,
        max_wait: Duration,
    ) -> Result<(), RateLimitError> {
        (**self).acquire(key, permits, max_wait).await
    }

    async fn remaining(&self, key: Option<&str>) -> Result<u32, RateLimitError> {
        (**self).remaining(key).await
    }

    fn try_acquire_now(
        &self,
        key: Option<&str>,
        permits: u32,
    ) -> Option<Result<(), RateLimitError>> {
        (**self).try_acquire_now(key, permits)
    }
}

/// An in-process limiter that a shared one falls back on while its backend is away.
///
/// It is no resource of its own: it needs no start, and its owner passes tunes on to it.
pub trait FallbackLimiter: RateLimiter {
    /// Changes the limits, keeping what has been spent.
    fn retune(&self, quota: Quota, max_keys: usize);

    /// Forgets the keys that have refilled. The owner calls it about once a second.
    fn sweep(&self);
}

/// Makes a [`FallbackLimiter`] from a quota and the most keys it may track.
pub type MakeFallbackLimiter = fn(Quota, usize) -> Arc<dyn FallbackLimiter>;

/// A rate and a burst, checked so that no limiter's arithmetic can overflow on them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quota {
    limit: u32,
    burst: u32,
    period: Duration,
}

impl Quota {
    /// The longest period, and the longest that a whole burst may take to refill: ten years.
    pub const MAX_PERIOD: Duration = Duration::from_secs(3650 * 86_400);

    /// `limit` permits every `period`, of which `burst` (by default `limit`) can be taken at once.
    pub fn new(limit: u32, period: Duration, burst: Option<u32>) -> Result<Self, SettingError> {
        let burst = burst.unwrap_or(limit);
        let quota = Self {
            limit,
            burst,
            period,
        };
        let invalid = |key, message| Err(SettingError::new(key, message));
        if limit == 0 {
            invalid("limit-for-period", "must be at least 1")
        } else if burst == 0 {
            invalid("burst", "must be at least 1")
        } else if period.is_zero() || period > Self::MAX_PERIOD {
            invalid("refill-period", "must be more than 0 and at most ten years")
        } else if period.as_nanos() < u128::from(limit) {
            invalid(
                "limit-for-period",
                "must be at most one permit a nanosecond",
            )
        } else if period * burst / limit > Self::MAX_PERIOD {
            invalid("burst", "would take more than ten years to refill")
        } else {
            Ok(quota)
        }
    }

    /// Permits for each [`period`](Self::period).
    pub fn limit(&self) -> u32 {
        self.limit
    }

    /// The time in which [`limit`](Self::limit) permits come back.
    pub fn period(&self) -> Duration {
        self.period
    }

    /// The most permits that can be taken at once.
    pub fn burst(&self) -> u32 {
        self.burst
    }
}

/// Why a [`RateLimiter`] gave no permits. Making one allocates nothing, bar `Unavailable`.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RateLimitError {
    /// The permits are not there yet.
    #[error("rate limit reached; retry in {retry_after:?}")]
    Limited {
        /// How long until the same call could succeed.
        retry_after: Duration,
    },
    /// More permits were asked for than the limiter ever holds, so waiting cannot help.
    #[error("{permits} permits can never be taken at once: `burst` is {burst}")]
    ExceedsBurst {
        /// How many were asked for.
        permits: u32,
        /// The most that can be taken at once.
        burst: u32,
    },
    /// The limiter has not started.
    #[error("the rate limiter has not started; call `start` on its manager first")]
    NotStarted,
    /// The limiter has been stopped.
    #[error("the rate limiter is closed")]
    Closed,
    /// A shared limiter could not reach its backend.
    #[error("the rate limiter's backend is unavailable")]
    Unavailable(#[source] SharedError),
}

impl RateLimitError {
    /// How long until the same call could succeed, where that is known.
    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Limited { retry_after } => Some(*retry_after),
            _ => None,
        }
    }

    /// [`retry_after`](Self::retry_after) for a `Retry-After` header: rounded up, and never 0.
    pub fn retry_after_secs(&self) -> Option<u64> {
        let wait = self.retry_after()?;
        Some(
            wait.as_secs()
                .saturating_add(u64::from(wait.subsec_nanos() > 0))
                .max(1),
        )
    }
}

impl Metrics {
    /// Reports the `ratelimiter.*` series: the permits left for calls without a key, and the calls
    /// admitted and refused so far.
    pub fn rate_limiter(&mut self, available: u32, acquired: u64, rejected: u64) {
        self.gauge(
            "ratelimiter.available.tokens",
            "Permits left for calls without a key.",
            available.into(),
        );
        self.counter(
            "ratelimiter.acquired.total",
            "Calls that were given their permits.",
            acquired,
        );
        self.counter(
            "ratelimiter.rejected.total",
            "Calls that were refused.",
            rejected,
        );
    }
}

/// [`settings!`](macro@crate::settings), with the keys that every rate limiter takes put first.
///
/// The struct also gets `quota()`, which is its rule between keys unless a `check` is named.
#[macro_export]
macro_rules! rate_limiter_settings {
    ($(#[$meta:meta])* $vis:vis struct $name:ident $fields:tt $(setters[] $builder:ty;)*) => {
        $crate::rate_limiter_settings! {
            $(#[$meta])* $vis struct $name $fields
            check = |settings| settings.quota().map(drop);
            $(setters[] $builder;)*
        }
    };
    ($(#[$meta:meta])* $vis:vis struct $name:ident { $($fields:tt)* } check = $($rest:tt)*) => {
        $crate::settings! {
            $(#[$meta])*
            $vis struct $name {
                /// How many permits come back in each `refill-period`.
                limit_for_period: Option<u32> = None => live, required, min(1);
                /// The time in which `limit-for-period` permits come back, such as `1s`.
                refill_period: Option<::std::time::Duration> = None => live, required;
                /// The most permits that can be taken at once. By default, `limit-for-period`.
                burst: Option<u32> = None => live, min(1);
                /// The most keys that this process keeps track of.
                max_keys: usize = 100_000 => live, min(1);
                $($fields)*
            }
            check = $($rest)*
        }

        impl $name {
            /// The quota that these settings describe.
            $vis fn quota(&self) -> ::core::result::Result<$crate::Quota, $crate::SettingError> {
                let limit = self.limit_for_period.unwrap_or_default();
                $crate::Quota::new(limit, self.refill_period.unwrap_or_default(), self.burst)
            }
        }
    };
}
