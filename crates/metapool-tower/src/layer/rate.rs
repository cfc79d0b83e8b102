use std::{sync::Arc, time::Duration};

use http::{HeaderValue, Response, StatusCode, header::RETRY_AFTER};
use metapool_core::{RateLimitError, RateLimiter};

use super::{
    Answer, LimitLayer,
    refusal::status,
    sealed::{Hold, Later, Limit},
};
use crate::key::Total;

/// Takes one permit of a [`RateLimiter`], local or shared, for each call.
///
/// A refused request is answered 429, with `Retry-After` rounded up and the `RateLimit` headers.
/// If the limiter is closed, or cannot reach its backend and is set to deny, the answer is 503.
pub type RateLimitLayer<K = Total, M = Answer> = LimitLayer<Rate, K, M>;

/// What a [`RateLimitLayer`] limits.
#[derive(Clone, Debug)]
pub struct Rate {
    limiter: Arc<dyn RateLimiter>,
    max_wait: Duration,
}

impl RateLimitLayer {
    /// One limit for all requests, refusing at once.
    pub fn new(limiter: impl RateLimiter) -> Self {
        Self::from_parts(
            Rate {
                limiter: Arc::new(limiter),
                max_wait: Duration::ZERO,
            },
            Total,
        )
    }
}

impl<K, M> RateLimitLayer<K, M> {
    /// Lets a call wait this long for its permit, which paces an outgoing client.
    pub fn max_wait(mut self, max_wait: Duration) -> Self {
        self.limit.max_wait = max_wait;
        self
    }
}

impl Limit for Rate {
    type Permit = ();
    type Refusal = RateLimitError;

    #[inline]
    fn now(&self, key: Option<&str>) -> Option<Result<(), RateLimitError>> {
        // A try that fails would be counted as a refusal, though the call goes on to wait.
        if self.max_wait.is_zero() {
            self.limiter.try_acquire_now(key, 1)
        } else {
            None
        }
    }

    fn later<'a>(&'a self, key: Option<&'a str>) -> Later<'a, Result<(), RateLimitError>> {
        if self.max_wait.is_zero() {
            self.limiter.try_acquire(key, 1)
        } else {
            self.limiter.acquire(key, 1, self.max_wait)
        }
    }

    fn answer(&self, refusal: &RateLimitError) -> Response<()> {
        let Some(seconds) = refusal.retry_after_secs() else {
            return status(StatusCode::SERVICE_UNAVAILABLE);
        };
        let quota = self.limiter.quota();
        let mut response = status(StatusCode::TOO_MANY_REQUESTS);
        let headers = response.headers_mut();
        headers.insert(RETRY_AFTER, seconds.into());
        // Clients know either the IETF draft's earlier three fields or its present two.
        headers.insert("ratelimit-limit", quota.limit().into());
        headers.insert("ratelimit-remaining", HeaderValue::from_static("0"));
        headers.insert("ratelimit-reset", seconds.into());
        // A window is whole seconds, so the limit is scaled to the next whole one.
        let period = quota.period().as_nanos();
        let window = period.div_ceil(1_000_000_000);
        let permits = u128::from(quota.limit()) * window * 1_000_000_000 / period;
        for (name, value) in [
            ("ratelimit", format!("\"default\";r=0;t={seconds}")),
            (
                "ratelimit-policy",
                format!("\"default\";q={permits};w={window}"),
            ),
        ] {
            headers.insert(name, value.try_into().expect("it is printable ASCII"));
        }
        response
    }
}

impl<Res> Hold<Res> for () {
    type Output = Res;

    #[inline]
    fn hold(self, response: Res) -> Res {
        response
    }
}
