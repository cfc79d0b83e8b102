use std::{sync::Arc, time::Duration};

use super::LockStoreError;

/// Why a lock was not acquired, extended or released.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LockError {
    /// The store answered, and the key stayed with another holder for the whole wait.
    #[error("lock `{resource}`: {key:?} is held by another (waited {waited:?})")]
    Held {
        /// The lock resource's name.
        resource: Arc<str>,
        /// The key asked for.
        key: Arc<str>,
        /// How long the caller waited.
        waited: Duration,
    },
    /// The store did not answer, so nothing is known about the key.
    #[error("lock `{resource}`: the store is unavailable: {cause}")]
    Unavailable {
        /// The lock resource's name.
        resource: Arc<str>,
        /// What went wrong.
        cause: LockStoreError,
    },
    /// The store may have forgotten leases, and grants nothing until they must have run out.
    #[error(
        "lock `{resource}`: the store is new or has restarted, and grants nothing for another \
         {retry_after:?}, until any lease that it forgot has run out"
    )]
    Recovering {
        /// The lock resource's name.
        resource: Arc<str>,
        /// How long until it grants again.
        retry_after: Duration,
    },
    /// The handle no longer owns the lock: its lease ran out, or the store gave the key up.
    #[error("lock `{resource}`: {key:?} was lost, and this handle is not its owner")]
    NotOwner {
        /// The lock resource's name.
        resource: Arc<str>,
        /// The key that was held.
        key: Arc<str>,
    },
    /// `max-waiters` callers are waiting already.
    #[error("lock `{resource}`: {waiting} callers are waiting already, which is `max-waiters`")]
    TooManyWaiters {
        /// The lock resource's name.
        resource: Arc<str>,
        /// How many are waiting.
        waiting: usize,
    },
    /// The key or the lease is out of range.
    #[error("lock `{resource}`: {problem}")]
    Invalid {
        /// The lock resource's name.
        resource: Arc<str>,
        /// What is wrong.
        problem: String,
    },
    /// The resource has not been started yet.
    #[error("lock `{resource}` has not been started")]
    NotStarted {
        /// The lock resource's name.
        resource: Arc<str>,
    },
    /// The resource is draining or stopped.
    #[error("lock `{resource}` is closed")]
    Closed {
        /// The lock resource's name.
        resource: Arc<str>,
    },
}
