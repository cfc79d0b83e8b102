//! The contracts of locks: what callers use, and what a backend provides.

mod error;
mod handle;
mod store;

use std::{fmt, future::Future, pin::Pin, time::Duration};

pub use self::{
    error::LockError,
    handle::{Lease, LockHandle, LockOwner},
    store::{
        LockAnswer, LockBackend, LockNotice, LockNotices, LockStore, LockStoreError, LockTurn,
    },
};

/// A lock being acquired.
pub type AcquireLock<'a> = Pin<Box<dyn Future<Output = Result<LockHandle, LockError>> + Send + 'a>>;

/// Gives each key to one holder at a time.
///
/// There is no `unlock(key)`: only the [`LockHandle`] can extend or release what it holds. Locks
/// are not reentrant, so a holder that asks for its own key again waits like anyone else.
///
/// Waiters are served in arrival order. Every call is safe to cancel: the place in line is given
/// up, and a lock that had in fact been granted is released.
pub trait DistributedLock: fmt::Debug + Send + Sync + 'static {
    /// Acquires `key` as `options` say.
    #[track_caller]
    fn acquire_with<'a>(&'a self, key: &'a str, options: LockOptions) -> AcquireLock<'a>;

    /// Waits for `key`, for at most the resource's `acquire-timeout`.
    #[track_caller]
    fn acquire<'a>(&'a self, key: &'a str) -> AcquireLock<'a> {
        self.acquire_with(key, LockOptions::new())
    }

    /// Waits for `key`, for at most `limit`.
    #[track_caller]
    fn acquire_timeout<'a>(&'a self, key: &'a str, limit: Duration) -> AcquireLock<'a> {
        self.acquire_with(key, LockOptions::new().wait(limit))
    }

    /// Takes `key` if it is free and nobody is waiting for it.
    #[track_caller]
    fn try_acquire<'a>(&'a self, key: &'a str) -> AcquireLock<'a> {
        self.acquire_timeout(key, Duration::ZERO)
    }
}

impl dyn DistributedLock {
    /// Acquires `key`, gives `work` the fencing token, and runs it as [`LockHandle::run`] does.
    #[track_caller]
    pub fn run<'a, F: Future>(
        &'a self,
        key: &'a str,
        work: impl FnOnce(u64) -> F,
    ) -> impl Future<Output = Result<F::Output, LockError>> {
        let acquiring = self.acquire(key);
        async move {
            let handle = acquiring.await?;
            let work = work(handle.fencing_token());
            handle.run(work).await
        }
    }
}

/// How one acquisition differs from the resource's settings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct LockOptions {
    /// The longest wait; `None` is the resource's `acquire-timeout`.
    pub wait: Option<Duration>,
    /// A lease that is not renewed; `None` is the resource's `lease`, renewed.
    pub fixed_lease: Option<Duration>,
}

impl LockOptions {
    /// The resource's own wait and lease.
    pub fn new() -> Self {
        Self::default()
    }

    /// Waits for at most `limit`. Zero tries once.
    pub fn wait(self, limit: Duration) -> Self {
        Self {
            wait: Some(limit),
            ..self
        }
    }

    /// Holds the lock for `lease` and no longer, unless [`LockHandle::extend`] is called.
    pub fn fixed_lease(self, lease: Duration) -> Self {
        Self {
            fixed_lease: Some(lease),
            ..self
        }
    }
}
