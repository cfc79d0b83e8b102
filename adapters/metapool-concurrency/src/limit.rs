use std::fmt;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use metapool_core::{AcquireError, ConcurrencyLimiter, ConcurrencyPermit, Options};
use metapool_gate::Request;

use crate::ConcurrencyBuilder;
use crate::dispatch::{Caller, Dispatch};
use crate::keys::Share;
use crate::settings::ConcurrencySettings;

/// The handle of a concurrency limiter. Clones share the limit.
///
/// Its own methods count only towards `max-concurrent`; those of a [`key`](Self::key) count towards
/// `max-per-key` too.
#[derive(Clone)]
pub struct ConcurrencyLimit {
    pub(crate) dispatch: Arc<Dispatch>,
}

impl ConcurrencyLimit {
    /// Begins a limiter named `name`.
    pub fn builder(name: impl Into<String>) -> ConcurrencyBuilder {
        ConcurrencyBuilder::new(
            name.into(),
            ConcurrencySettings::default(),
            Options::default(),
        )
    }

    /// Waits for a permit, in `queue-order`, for at most `acquire-timeout`.
    ///
    /// Cancelling gives up the place in the queue and loses nothing.
    #[track_caller]
    pub fn acquire(&self) -> impl Future<Output = Result<Permit, AcquireError>> + Send + use<'_> {
        self.dispatch.acquire(None, None, Location::caller())
    }

    /// As [`acquire`](Self::acquire), with a timeout of its own.
    #[track_caller]
    pub fn acquire_timeout(
        &self,
        timeout: Duration,
    ) -> impl Future<Output = Result<Permit, AcquireError>> + Send + use<'_> {
        self.dispatch
            .acquire(None, Some(timeout), Location::caller())
    }

    /// Takes a permit if one is free and nobody is waiting for it.
    #[track_caller]
    #[inline]
    pub fn try_acquire(&self) -> Result<Permit, AcquireError> {
        self.dispatch
            .gate
            .try_acquire(Request::new())
            .map(Permit::unkeyed)
    }

    /// The limit of one key, such as a host or a tenant.
    #[inline]
    pub fn key<'a>(&'a self, key: &'a str) -> KeyedLimit<'a> {
        KeyedLimit {
            dispatch: &self.dispatch,
            key,
        }
    }
}

/// One key's limit, from [`ConcurrencyLimit::key`].
///
/// When the key's own limit is in the way, an error's `in_use` and `limit` are the key's.
#[derive(Clone, Copy)]
pub struct KeyedLimit<'a> {
    dispatch: &'a Dispatch,
    key: &'a str,
}

impl<'a> KeyedLimit<'a> {
    /// Waits for a permit, in arrival order within the key, for at most `acquire-timeout`.
    ///
    /// Cancelling gives up the place in the queue and loses nothing.
    #[track_caller]
    pub fn acquire(self) -> impl Future<Output = Result<Permit, AcquireError>> + Send + use<'a> {
        self.dispatch
            .acquire(Some(self.key), None, Location::caller())
    }

    /// As [`acquire`](Self::acquire), with a timeout of its own.
    #[track_caller]
    pub fn acquire_timeout(
        self,
        timeout: Duration,
    ) -> impl Future<Output = Result<Permit, AcquireError>> + Send + use<'a> {
        self.dispatch
            .acquire(Some(self.key), Some(timeout), Location::caller())
    }

    /// Takes a permit if one is free and nobody is waiting for it.
    #[track_caller]
    pub fn try_acquire(self) -> Result<Permit, AcquireError> {
        self.dispatch.try_acquire(self.key, Location::caller())
    }
}

/// One call's place under a [`ConcurrencyLimit`]. Dropping it gives the place back, on any thread.
#[must_use = "dropping a permit gives it back"]
pub struct Permit {
    // Dropped first, so that the waiter whom the key then wakes finds it free.
    total: metapool_gate::Permit,
    _share: Option<Share>,
}

impl Permit {
    #[inline]
    pub(crate) fn unkeyed(total: metapool_gate::Permit) -> Self {
        Self {
            total,
            _share: None,
        }
    }

    #[inline]
    pub(crate) fn keyed(total: metapool_gate::Permit, share: Share) -> Self {
        Self {
            total,
            _share: Some(share),
        }
    }

    /// Says that it will be held for long, so that it is not reported as a leak.
    pub fn mark_long_running(&mut self) {
        self.total.mark_long_running();
    }

    /// Counts the call as failed. The autopilot does not raise a limit whose calls are failing.
    pub fn mark_failed(&self) {
        self.total.note_failure();
    }
}

impl metapool_core::PermitGuard for Permit {
    fn mark_failed(&self) {
        self.mark_failed();
    }

    fn mark_long_running(&mut self) {
        self.mark_long_running();
    }
}

#[async_trait]
impl ConcurrencyLimiter for ConcurrencyLimit {
    fn acquire_now(&self, key: Option<&str>, caller: Caller) -> Option<ConcurrencyPermit> {
        Some(Box::new(self.dispatch.acquire_now(key, caller)?))
    }

    async fn acquire(
        &self,
        key: Option<&str>,
        caller: Caller,
    ) -> Result<ConcurrencyPermit, AcquireError> {
        Ok(Box::new(self.dispatch.acquire(key, None, caller).await?))
    }
}

impl fmt::Debug for ConcurrencyLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ConcurrencyLimit")
            .field(&self.dispatch.gate.name())
            .finish()
    }
}

// A key may be a credential.
impl fmt::Debug for KeyedLimit<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyedLimit").finish_non_exhaustive()
    }
}

impl fmt::Debug for Permit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Permit").finish_non_exhaustive()
    }
}
