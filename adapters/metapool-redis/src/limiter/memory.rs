//! What this process knows without asking Redis: recent refusals, and its own waiters.

use std::{collections::HashMap, sync::Arc, time::Duration};

use metapool_core::Quota;
use tokio::time::Instant;

use super::{Algorithm, OnBackendError, RedisLimiterSettings, counter::Terms};

/// The least that a caller is told to wait, when others are ahead and the true time is unknown.
const LEAST_WAIT: Duration = Duration::from_millis(1);

/// A keyed hash of a caller's key, which may be of any length.
pub(super) type KeyId = u64;

pub(super) struct Memory {
    pub(super) terms: Terms,
    pub(super) on_backend_error: OnBackendError,
    algorithm: Algorithm,
    max_keys: usize,
    max_waiters: usize,
    refusals: HashMap<KeyId, Refusal>,
    lines: HashMap<KeyId, Line>,
    pub(super) waiting: usize,
}

struct Refusal {
    permits: u32,
    until: Instant,
}

#[derive(Default)]
struct Line {
    /// Held by the waiter in front. It is fair, which keeps the order.
    front: Arc<tokio::sync::Mutex<()>>,
    /// What its waiters want in all. It is never 0.
    permits: u64,
}

impl Memory {
    pub(super) fn new(settings: &RedisLimiterSettings, quota: Quota) -> Self {
        Self {
            terms: Terms {
                quota,
                since: Instant::now(),
            },
            on_backend_error: settings.on_backend_error,
            algorithm: settings.algorithm,
            max_keys: settings.max_keys,
            max_waiters: settings.max_waiters,
            refusals: HashMap::new(),
            lines: HashMap::new(),
            waiting: 0,
        }
    }

    pub(super) fn retune(&mut self, settings: &RedisLimiterSettings, quota: Quota) {
        let (lines, waiting) = (std::mem::take(&mut self.lines), self.waiting);
        let unchanged = Some(self.terms).filter(|terms| terms.quota == quota);
        *self = Self {
            lines,
            waiting,
            ..Self::new(settings, quota)
        };
        self.terms = unchanged.unwrap_or(self.terms);
    }

    /// Remembers a refusal under `terms`, unless a tune has overtaken it or there is no room.
    pub(super) fn refused(&mut self, key: KeyId, permits: u32, terms: Terms, wait: Duration) {
        if terms == self.terms
            && (self.refusals.len() < self.max_keys || self.refusals.contains_key(&key))
        {
            self.refusals.insert(
                key,
                Refusal {
                    permits,
                    until: Instant::now() + wait,
                },
            );
        }
    }

    /// How long a newcomer must wait at least, if it is known that it must.
    pub(super) fn known_wait(&self, key: KeyId, permits: u32) -> Option<Duration> {
        match self.lines.get(&key) {
            None => self.wait_for(key, permits.into()),
            Some(line) => Some(
                self.wait_for(key, line.permits + u64::from(permits))
                    .unwrap_or(LEAST_WAIT),
            ),
        }
    }

    /// How long until `permits` can have come back, going by a refusal of as many or fewer.
    pub(super) fn wait_for(&self, key: KeyId, permits: u64) -> Option<Duration> {
        let refusal = self.refusals.get(&key)?;
        let more = permits.checked_sub(refusal.permits.into())?;
        let wait = refusal
            .until
            .checked_duration_since(Instant::now())
            .filter(|wait| !wait.is_zero())?;
        let (limit, period) = (
            u128::from(self.terms.quota.limit()),
            self.terms.quota.period().as_nanos(),
        );
        let extra = match self.algorithm {
            _ if more == 0 => 0,
            Algorithm::TokenBucket => (u128::from(more) * period).div_ceil(limit),
            Algorithm::FixedWindow | Algorithm::SlidingWindow => {
                u128::from(permits - 1) / limit * period
            }
        };
        Some(wait + Duration::from_nanos(extra.try_into().unwrap_or(u64::MAX)))
    }

    pub(super) fn has_waiters(&self, key: KeyId) -> bool {
        self.lines.contains_key(&key)
    }

    /// Adds a waiter, who must [`leave`](Self::leave). `None` if there are too many.
    pub(super) fn join(&mut self, key: KeyId, permits: u32) -> Option<Arc<tokio::sync::Mutex<()>>> {
        (self.waiting < self.max_waiters).then(|| {
            self.waiting += 1;
            let line = self.lines.entry(key).or_default();
            line.permits += u64::from(permits);
            Arc::clone(&line.front)
        })
    }

    pub(super) fn leave(&mut self, key: KeyId, permits: u32) {
        self.waiting -= 1;
        if let Some(line) = self.lines.get_mut(&key) {
            line.permits -= u64::from(permits);
            if line.permits == 0 {
                self.lines.remove(&key);
            }
        }
    }

    pub(super) fn sweep(&mut self) {
        let now = Instant::now();
        self.refusals.retain(|_, refusal| refusal.until > now);
    }
}
