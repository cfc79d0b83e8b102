//! The contract of concurrency limiters.

use std::fmt;
use std::panic::Location;
use std::sync::Arc;

use async_trait::async_trait;

use crate::AcquireError;

/// Limits how many calls are in progress, in all and for each key.
///
/// A call without a key counts only towards the total. `caller` is recorded as the permit's holder.
#[async_trait]
pub trait ConcurrencyLimiter: fmt::Debug + Send + Sync + 'static {
    /// A permit, if there is one now and nobody is waiting for it. `None` does not count as a
    /// refusal, since [`acquire`](Self::acquire) may follow.
    fn acquire_now(
        &self,
        key: Option<&str>,
        caller: &'static Location<'static>,
    ) -> Option<ConcurrencyPermit>;

    /// Waits for a permit, in arrival order within a key, up to the limiter's own timeout.
    ///
    /// Cancelling gives up the place in the queue and loses nothing.
    async fn acquire(
        &self,
        key: Option<&str>,
        caller: &'static Location<'static>,
    ) -> Result<ConcurrencyPermit, AcquireError>;
}

#[async_trait]
impl<L: ConcurrencyLimiter + ?Sized> ConcurrencyLimiter for Arc<L> {
    fn acquire_now(
        &self,
        key: Option<&str>,
        caller: &'static Location<'static>,
    ) -> Option<ConcurrencyPermit> {
        (**self).acquire_now(key, caller)
    }

    async fn acquire(
        &self,
        key: Option<&str>,
        caller: &'static Location<'static>,
    ) -> Result<ConcurrencyPermit, AcquireError> {
        (**self).acquire(key, caller).await
    }
}

/// One call's place under a [`ConcurrencyLimiter`]. Dropping it gives the place back.
pub type ConcurrencyPermit = Box<dyn PermitGuard>;

/// What the holder of a [`ConcurrencyPermit`] can say about its call.
pub trait PermitGuard: fmt::Debug + Send + Sync {
    /// Counts the call as failed, which keeps the autopilot from raising the limit.
    fn mark_failed(&self);

    /// Says that the permit will be held for long, so that it is not reported as a leak.
    fn mark_long_running(&mut self);
}
