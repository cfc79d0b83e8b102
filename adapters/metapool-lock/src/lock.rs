//! The handle, and what it shares with its leases and its resource.

use std::{
    fmt,
    hash::{BuildHasher, RandomState},
    ops::Deref,
    panic::Location,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use metapool_core::{
    AcquireLock, DistributedLock, LockError, LockOptions, LockOwner, LockStore, LockStoreError,
    Options, metrics::Histogram, settings::format_duration,
};
use tokio::{
    runtime::Handle,
    sync::{Notify, watch},
};
use tokio_util::sync::CancellationToken;

use crate::{
    LockBuilder, LockSettings, acquire, ledger::Ledger, lines::Lines, settings::SHORTEST_LEASE,
};

/// A set of locks, one for each key. It is cheap to clone.
///
/// Its calls are those of [`DistributedLock`], to which it dereferences.
#[derive(Clone)]
pub struct Lock(pub(crate) Arc<Shared>);

impl Lock {
    /// Begins a lock resource named `name`.
    pub fn builder(name: impl Into<String>) -> LockBuilder {
        LockBuilder {
            name: name.into(),
            settings: LockSettings::default(),
            options: Options::default(),
        }
    }
}

impl DistributedLock for Lock {
    fn acquire_with<'a>(&'a self, key: &'a str, options: LockOptions) -> AcquireLock<'a> {
        Box::pin(acquire::acquire(&self.0, key, options, Location::caller()))
    }
}

impl Deref for Lock {
    type Target = dyn DistributedLock;

    fn deref(&self) -> &Self::Target {
        self
    }
}

impl fmt::Debug for Lock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Lock").field(&self.0.name).finish()
    }
}

pub(crate) struct Shared {
    pub(crate) name: Arc<str>,
    pub(crate) settings: watch::Receiver<Arc<LockSettings>>,
    pub(crate) started: OnceLock<Started>,
    pub(crate) lines: Arc<Lines>,
    pub(crate) ledger: Ledger,
    /// Asks the monitor to check the store.
    pub(crate) doubt: Arc<Notify>,
    pub(crate) draining: CancellationToken,
    pub(crate) counts: Counts,
    pub(crate) owners: Owners,
}

/// Makes owner tokens without a system call for each: a counter, hashed under a random key.
#[derive(Default)]
pub(crate) struct Owners {
    key: RandomState,
    made: AtomicU64,
}

impl Owners {
    pub(crate) fn next(&self) -> LockOwner {
        let number = self.made.fetch_add(1, Relaxed);
        let half = |which: u8| u128::from(self.key.hash_one((number, which)));
        LockOwner(half(0) << 64 | half(1))
    }
}

/// What a successful start leaves behind.
#[derive(Clone)]
pub(crate) struct Started {
    pub(crate) store: Arc<dyn LockStore>,
    /// Handles are dropped on any thread, and their releases run here.
    pub(crate) runtime: Handle,
}

#[derive(Default)]
pub(crate) struct Counts {
    pub(crate) acquired: AtomicU64,
    pub(crate) timeouts: AtomicU64,
    pub(crate) expired: AtomicU64,
    pub(crate) wait: Histogram,
    pub(crate) hold: Histogram,
}

impl Shared {
    /// Refuses a lease that a restarted store would not wait out.
    pub(crate) fn check_lease(&self, lease: Duration) -> Result<(), LockError> {
        /// The limit of any duration in the settings.
        const TEN_YEARS: Duration = Duration::from_secs(3650 * 86_400);

        let longest = self.settings.borrow().max_lease.unwrap_or(TEN_YEARS);
        if (SHORTEST_LEASE..=longest).contains(&lease) {
            return Ok(());
        }
        Err(self.invalid(format!(
            "a lease must be from {} to `max-lease` ({}), not {lease:?}",
            format_duration(SHORTEST_LEASE),
            format_duration(longest)
        )))
    }

    pub(crate) fn invalid(&self, problem: String) -> LockError {
        LockError::Invalid {
            resource: Arc::clone(&self.name),
            problem,
        }
    }

    pub(crate) fn closed(&self) -> LockError {
        LockError::Closed {
            resource: Arc::clone(&self.name),
        }
    }

    /// Also has the store checked, which is what moves the health.
    pub(crate) fn unavailable(&self, cause: LockStoreError) -> LockError {
        self.doubt.notify_one();
        LockError::Unavailable {
            resource: Arc::clone(&self.name),
            cause,
        }
    }
}
