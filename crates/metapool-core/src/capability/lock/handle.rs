use std::{
    fmt,
    future::{Future, poll_fn},
    pin::pin,
    sync::Arc,
    task::Poll,
    time::Duration,
};

use async_trait::async_trait;

use super::LockError;

/// The random token that tells one acquisition from every other. It prints as 32 hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LockOwner(pub u128);

impl fmt::Display for LockOwner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

/// A held lock. Dropping it releases the lock in the background, without blocking.
///
/// A lock can be lost while its handle lives. Watch [`lost`](Self::lost) or use
/// [`run`](Self::run), and pass the [`fencing_token`](Self::fencing_token) to whatever the lock
/// protects: a process can be paused between any check and the write that follows it.
#[derive(Debug)]
#[must_use = "the lock is released as soon as its handle is dropped"]
pub struct LockHandle(Arc<dyn Lease>);

impl LockHandle {
    /// Wraps a granted lease. For implementers of [`DistributedLock`](super::DistributedLock).
    pub fn new(lease: Arc<dyn Lease>) -> Self {
        Self(lease)
    }

    /// The key that is held.
    pub fn key(&self) -> &str {
        self.0.key()
    }

    /// The token that the store knows this holder by.
    pub fn owner(&self) -> LockOwner {
        self.0.owner()
    }

    /// A number greater than that of every earlier holder of the key.
    pub fn fencing_token(&self) -> u64 {
        self.0.fencing_token()
    }

    /// How long the lock is certain to last with no further renewal. Zero once it is lost.
    pub fn remaining(&self) -> Duration {
        self.0.remaining()
    }

    /// Whether the lock is still held. It reads the local clock, and once false it stays false.
    pub fn is_valid(&self) -> bool {
        !self.remaining().is_zero()
    }

    /// Completes when the lock is lost or released, before the store can give it to another.
    ///
    /// It needs no answer from the store. It does not borrow the handle, and is safe to cancel.
    pub fn lost(&self) -> impl Future<Output = ()> + Send + use<> {
        let lease = Arc::clone(&self.0);
        async move { lease.lost().await }
    }

    /// Makes the lease last at least `lease` from now. A lost lock is never regained.
    ///
    /// If this is cancelled, the handle keeps the validity that it had.
    pub async fn extend(&self, lease: Duration) -> Result<(), LockError> {
        self.0.extend(lease).await
    }

    /// Releases the lock and waits for the store's answer, which is [`LockError::NotOwner`] if
    /// the key was no longer this handle's. Another holder's lock is never touched.
    ///
    /// If this fails or is cancelled, the release goes on in the background.
    pub async fn release(self) -> Result<(), LockError> {
        self.0.release().await
    }

    /// Runs `work` under the lock, then releases it.
    ///
    /// If the lock is lost, `work` is dropped and the result is [`LockError::NotOwner`]. So it is
    /// if `work` ends and the lock turns out to have been lost meanwhile. Cancelling drops `work`
    /// first, and then releases.
    pub async fn run<F: Future>(self, work: F) -> Result<F::Output, LockError> {
        let output = {
            let mut work = pin!(work);
            let mut lost = self.0.lost();
            poll_fn(|cx| {
                // The clock is read as well, since after a pause the timer may not have fired yet.
                if lost.as_mut().poll(cx).is_ready() || !self.is_valid() {
                    return Poll::Ready(None);
                }
                work.as_mut().poll(cx).map(Some)
            })
            .await
        };
        let output = output
            .filter(|_| self.is_valid())
            .ok_or_else(|| self.0.not_owner())?;
        // The work was done under the lock, whatever becomes of the release.
        let _ = self.release().await;
        Ok(output)
    }
}

impl Drop for LockHandle {
    fn drop(&mut self) {
        self.0.release_in_background();
    }
}

/// What stands behind a [`LockHandle`]. Its methods are described there.
#[async_trait]
pub trait Lease: fmt::Debug + Send + Sync + 'static {
    /// See [`LockHandle::key`].
    fn key(&self) -> &str;

    /// See [`LockHandle::owner`].
    fn owner(&self) -> LockOwner;

    /// See [`LockHandle::fencing_token`].
    fn fencing_token(&self) -> u64;

    /// See [`LockHandle::remaining`].
    fn remaining(&self) -> Duration;

    /// The error that says this lease was lost.
    fn not_owner(&self) -> LockError;

    /// See [`LockHandle::lost`].
    async fn lost(&self);

    /// See [`LockHandle::extend`].
    async fn extend(&self, lease: Duration) -> Result<(), LockError>;

    /// See [`LockHandle::release`].
    async fn release(&self) -> Result<(), LockError>;

    /// Called once, on any thread, when the handle is dropped, also after
    /// [`release`](Self::release). It must not block.
    fn release_in_background(&self);
}
