//! A rate limit that a fleet shares.

mod counter;
mod memory;
mod resource;
mod settings;

use std::{
    fmt,
    hash::{BuildHasher, RandomState},
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use arc_swap::ArcSwapOption;
use async_trait::async_trait;
use metapool_core::{
    FallbackLimiter, MakeFallbackLimiter, Options, Quota, RateLimitError, RateLimiter,
    instant_after,
};
use parking_lot::Mutex;
use redis::RedisError;
use tokio::{
    sync::Notify,
    time::{Instant, timeout, timeout_at},
};

pub use self::settings::{
    Algorithm, OnBackendError, RedisLimiterBuilder, RedisLimiterFactory, RedisLimiterSettings,
};
use self::{
    counter::{Count, Counter, Terms},
    memory::{KeyId, Memory},
};

/// A rate limiter whose counts are in Redis. It is cheap to clone.
///
/// Its calls are those of [`RateLimiter`]. Each takes one round trip, bar those for a key that was
/// just refused, which are answered from memory. Waiters of one process are served in order.
#[derive(Clone)]
pub struct RedisLimiter(Arc<Shared>);

impl RedisLimiter {
    /// Begins a shared limiter named `name`.
    ///
    /// `fallback` makes the in-process limiter behind `on-backend-error: local`. Pass
    /// `metapool::governor::fallback`.
    pub fn builder(name: impl Into<String>, fallback: MakeFallbackLimiter) -> RedisLimiterBuilder {
        let (settings, options) = (RedisLimiterSettings::default(), Options::default());
        RedisLimiterBuilder {
            name: name.into(),
            settings,
            options,
            fallback,
        }
    }
}

struct Shared {
    name: String,
    /// Set by a successful start.
    counter: OnceLock<Counter>,
    closed: AtomicBool,
    memory: Mutex<Memory>,
    hasher: RandomState,
    /// Rung after a tune, a recovery and a stop, each of which changes what a waiter can expect.
    changed: Notify,
    /// While this is set no caller waits for Redis. The resource's probe clears it.
    outage: ArcSwapOption<RedisError>,
    fallback: Arc<dyn FallbackLimiter>,
    /// What was left for calls without a key, when last seen.
    available: AtomicU32,
    acquired: AtomicU64,
    rejected: AtomicU64,
}

type Verdict = Result<(), RateLimitError>;

impl Shared {
    fn counter(&self) -> Result<&Counter, RateLimitError> {
        if self.closed.load(Relaxed) {
            return Err(RateLimitError::Closed);
        }
        self.counter.get().ok_or(RateLimitError::NotStarted)
    }

    /// The answer to a newcomer, if it takes neither Redis nor the fallback.
    fn known(&self, id: KeyId, permits: u32) -> Option<Verdict> {
        if permits == 0 {
            return Some(Ok(()));
        } else if let Err(error) = self.counter() {
            return Some(Err(error));
        }
        let memory = self.memory.lock();
        let burst = memory.terms.quota.burst();
        if permits > burst {
            return Some(Err(RateLimitError::ExceedsBurst { permits, burst }));
        }
        memory
            .known_wait(id, permits)
            .map(|retry_after| Err(RateLimitError::Limited { retry_after }))
    }

    /// Asks Redis, unless it is known to be away.
    async fn count(
        &self,
        counter: &Counter,
        key: Option<&str>,
        permits: u32,
        terms: Terms,
    ) -> Result<Count, Arc<RedisError>> {
        if let Some(error) = self.outage.load_full() {
            return Err(error);
        }
        let count = counter
            .take(key, permits, terms)
            .await
            .map_err(|error| self.fail(error))?;
        if key.is_none() {
            self.available.store(count.remaining, Relaxed);
        }
        Ok(count)
    }

    fn fail(&self, error: RedisError) -> Arc<RedisError> {
        let error = Arc::new(error);
        if self.outage.swap(Some(Arc::clone(&error))).is_none() {
            tracing::warn!(resource = self.name, %error, "the shared rate limit cannot reach Redis");
        }
        error
    }

    async fn take(&self, key: Option<&str>, id: KeyId, permits: u32) -> Verdict {
        let (counter, terms) = (self.counter()?, self.memory.lock().terms);
        let burst = terms.quota.burst();
        if permits > burst {
            return Err(RateLimitError::ExceedsBurst { permits, burst });
        }
        match self.count(counter, key, permits, terms).await {
            Ok(Count {
                retry_after: None, ..
            }) => Ok(()),
            Ok(Count {
                retry_after: Some(retry_after),
                ..
            }) => {
                self.memory.lock().refused(id, permits, terms, retry_after);
                Err(RateLimitError::Limited { retry_after })
            }
            Err(error) => match self.on_backend_error() {
                OnBackendError::Local => self.fallback.try_acquire(key, permits).await,
                OnBackendError::Deny => Err(RateLimitError::Unavailable(error)),
                OnBackendError::Allow => Ok(()),
            },
        }
    }

    async fn take_unless_known(&self, key: Option<&str>, id: KeyId, permits: u32) -> Verdict {
        match self.known(id, permits) {
            Some(verdict) => verdict,
            None => self.take(key, id, permits).await,
        }
    }

    async fn wait(&self, key: Option<&str>, permits: u32, max_wait: Duration) -> Verdict {
        let (id, deadline) = (self.hasher.hash_one(key), instant_after(max_wait));
        let refusal = match self.take_unless_known(key, id, permits).await {
            Err(refusal @ RateLimitError::Limited { retry_after }) if retry_after <= max_wait => {
                refusal
            }
            verdict => return verdict,
        };
        let front = self.memory.lock().join(id, permits).ok_or(refusal)?;
        let place = Place {
            shared: self,
            id,
            permits,
        };
        let Ok(_front) = timeout_at(deadline, front.lock()).await else {
            drop(place);
            return self.take_unless_known(key, id, permits).await;
        };
        loop {
            let changed = self.changed.notified();
            self.counter()?;
            let known = self.memory.lock().wait_for(id, permits.into());
            let verdict = match known {
                Some(retry_after) => Err(RateLimitError::Limited { retry_after }),
                None => self.take(key, id, permits).await,
            };
            match verdict {
                Err(RateLimitError::Limited { retry_after })
                    if retry_after <= deadline.saturating_duration_since(Instant::now()) =>
                {
                    let _ = timeout(retry_after, changed).await;
                }
                verdict => return verdict,
            }
        }
    }

    fn on_backend_error(&self) -> OnBackendError {
        self.memory.lock().on_backend_error
    }

    fn tally(&self, permits: u32, verdict: Verdict) -> Verdict {
        if permits > 0 {
            if verdict.is_ok() {
                &self.acquired
            } else {
                &self.rejected
            }
            .fetch_add(1, Relaxed);
        }
        verdict
    }
}

/// A place in line, given up on drop.
struct Place<'a> {
    shared: &'a Shared,
    id: KeyId,
    permits: u32,
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.shared.memory.lock().leave(self.id, self.permits);
    }
}

#[async_trait]
impl RateLimiter for RedisLimiter {
    fn quota(&self) -> Quota {
        self.0.memory.lock().terms.quota
    }

    async fn try_acquire(&self, key: Option<&str>, permits: u32) -> Verdict {
        let id = self.0.hasher.hash_one(key);
        let verdict = match self.0.known(id, permits) {
            Some(verdict) => verdict,
            // Boxed, so that a refusal from memory does not pay for the large future.
            None => Box::pin(self.0.take(key, id, permits)).await,
        };
        self.0.tally(permits, verdict)
    }

    async fn acquire(&self, key: Option<&str>, permits: u32, max_wait: Duration) -> Verdict {
        self.0
            .tally(permits, self.0.wait(key, permits, max_wait).await)
    }

    async fn remaining(&self, key: Option<&str>) -> Result<u32, RateLimitError> {
        let (shared, terms) = (&self.0, self.0.memory.lock().terms);
        let counter = shared.counter()?;
        if shared
            .memory
            .lock()
            .has_waiters(shared.hasher.hash_one(key))
        {
            return Ok(0);
        }
        match shared.count(counter, key, 0, terms).await {
            Ok(count) => Ok(count.remaining),
            Err(error) => match shared.on_backend_error() {
                OnBackendError::Local => shared.fallback.remaining(key).await,
                OnBackendError::Deny => Err(RateLimitError::Unavailable(error)),
                OnBackendError::Allow => Ok(terms.quota.burst()),
            },
        }
    }

    fn try_acquire_now(&self, key: Option<&str>, permits: u32) -> Option<Verdict> {
        let verdict = self.0.known(self.0.hasher.hash_one(key), permits)?;
        Some(self.0.tally(permits, verdict))
    }
}

impl fmt::Debug for RedisLimiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RedisLimiter").field(&self.0.name).finish()
    }
}
