use std::{error::Error, fmt, sync::Arc, time::Duration};

use async_trait::async_trait;

use super::LockOwner;

/// A resource that can keep locks for others, as Redis does.
pub trait LockBackend: Send + Sync + 'static {
    /// Opens the locks under `key_prefix`, none of which is ever leased for more than `max_lease`.
    /// It does no I/O.
    fn open(
        &self,
        key_prefix: &str,
        max_lease: Duration,
        notices: LockNotices,
    ) -> Arc<dyn LockStore>;
}

/// The atomic steps that a lock is made of. Waiting, renewal and loss are built on top.
///
/// Each key has at most one owner and a line of waiters. A key that falls free is *offered* to the
/// first in line, who takes it by calling [`acquire`](Self::acquire) again within
/// [`LockTurn::OFFER`] or loses the place. Every step can be repeated safely, and takes finite time.
#[async_trait]
pub trait LockStore: fmt::Debug + Send + Sync + 'static {
    /// Proves that the store works, and tells how long it will still grant nothing.
    async fn check(&self) -> Result<Duration, LockStoreError>;

    /// Grants `key` to `owner` for at least `lease`, if it is that owner's turn.
    async fn acquire(
        &self,
        key: &str,
        owner: LockOwner,
        lease: Duration,
        turn: LockTurn,
    ) -> Result<LockAnswer, LockStoreError>;

    /// Makes `owner`'s lease last at least `lease` from now. False if `key` is not that owner's.
    async fn extend(
        &self,
        key: &str,
        owner: LockOwner,
        lease: Duration,
    ) -> Result<bool, LockStoreError>;

    /// Gives up whatever `owner` has of `key`: the lock, an offer or a place in line. True if it
    /// had the lock.
    async fn release(&self, key: &str, owner: LockOwner) -> Result<bool, LockStoreError>;
}

/// What a caller wants done if it cannot have the key now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockTurn {
    /// Nothing.
    NowOrNever,
    /// To go to the end of the line.
    Join,
    /// To keep, or get back, the place with this ticket.
    Resume(u64),
}

impl LockTurn {
    /// How long an offer stands, and so how long a waiter that has hung delays the rest.
    pub const OFFER: Duration = Duration::from_secs(1);
}

/// A store's answer to [`LockStore::acquire`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockAnswer {
    /// The key is the caller's.
    Granted {
        /// Greater than every token that the key had before.
        fencing_token: u64,
    },
    /// The key is not to be had yet.
    Refused {
        /// When the key could fall free with nobody being told, as a lease runs out.
        ask_again_in: Duration,
        /// The caller's place in line, if it asked for one.
        ticket: u64,
        /// Whether the caller was in line before this call.
        was_in_line: bool,
        /// Whether the store is granting nothing at all, since it may have forgotten leases.
        recovering: bool,
    },
}

/// What a store tells its waiters. A notice only prompts a question, so a stray one is harmless.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockNotice<'a> {
    /// This waiter has been offered its key.
    Offered(LockOwner),
    /// A line has moved, which replaces what its waiters were told about asking again.
    Moved {
        /// The line's key.
        key: &'a str,
        /// As in [`LockAnswer::Refused`].
        ask_again_in: Duration,
    },
    /// Notices or places in line may have been lost: every waiter should ask again.
    Reset,
}

/// Receives a store's notices. It must neither block nor call the store.
pub type LockNotices = Arc<dyn Fn(LockNotice<'_>) + Send + Sync>;

/// A step that a [`LockStore`] could not be seen to take.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub struct LockStoreError {
    cause: Arc<dyn Error + Send + Sync>,
    may_have_run: bool,
}

impl LockStoreError {
    /// The request never left this process.
    pub fn unsent(cause: impl Error + Send + Sync + 'static) -> Self {
        Self {
            cause: Arc::new(cause),
            may_have_run: false,
        }
    }

    /// The request was sent, and no good answer came.
    pub fn unanswered(cause: impl Error + Send + Sync + 'static) -> Self {
        Self {
            cause: Arc::new(cause),
            may_have_run: true,
        }
    }

    /// Whether the store may have taken the step all the same.
    pub fn may_have_run(&self) -> bool {
        self.may_have_run
    }

    /// The backend's own error.
    pub fn backend_error(&self) -> &(dyn Error + Send + Sync + 'static) {
        &*self.cause
    }
}
