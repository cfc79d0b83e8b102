//! What this process holds and is releasing, so that a drain can wait for it.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use metapool_core::LockOwner;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};
use tokio_util::{
    sync::CancellationToken,
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};

use crate::lease::HeldLease;

type Releases = Mutex<BTreeMap<(Arc<str>, LockOwner), CancellationToken>>;

#[derive(Default)]
pub(crate) struct Ledger {
    held: Mutex<Held>,
    releases: Arc<Releases>,
    /// Counts acquires in progress, leases and releases.
    work: TaskTracker,
}

#[derive(Default)]
struct Held {
    leases: HashMap<LockOwner, (Arc<HeldLease>, TaskTrackerToken)>,
    /// Those that have had no task yet.
    unattended: HashSet<LockOwner>,
    /// When `attend` will be called. It is early enough for all of `unattended`.
    attend_at: Option<Instant>,
    closed: bool,
}

impl Ledger {
    /// Holds up a drain for as long as the token lives.
    pub(crate) fn busy(&self) -> TaskTrackerToken {
        self.work.token()
    }

    /// Records a new lease and sees to its renewal. False if the ledger is closed.
    pub(crate) fn enter(&self, lease: &Arc<HeldLease>) -> bool {
        let claim = &lease.claim;
        let mut held = self.held.lock();
        if held.closed {
            return false;
        }
        held.leases
            .insert(claim.owner, (Arc::clone(lease), self.busy()));
        held.unattended.insert(claim.owner);
        // Well before its first renewal. Most leases are released by then, and never cost a task.
        let due = lease.since + claim.lease / 6;
        if held.attend_at.is_none_or(|at| due < at) {
            held.attend_at = Some(due);
            drop(held);
            let shared = Arc::downgrade(&claim.shared);
            claim.started.runtime.spawn(async move {
                sleep_until(due).await;
                shared.upgrade().inspect(|shared| shared.ledger.attend(due));
            });
        }
        true
    }

    /// Gives a task to each lease that has none.
    fn attend(&self, due: Instant) {
        let mut held = self.held.lock();
        held.attend_at.take_if(|at| *at == due);
        let owners = std::mem::take(&mut held.unattended);
        let leases: Vec<_> = owners
            .iter()
            .filter_map(|owner| Some(Arc::clone(&held.leases.get(owner)?.0)))
            .collect();
        drop(held);
        for lease in leases {
            tokio::spawn(lease.keep());
        }
    }

    pub(crate) fn leave(&self, owner: LockOwner) {
        let mut held = self.held.lock();
        held.leases.remove(&owner);
        held.unattended.remove(&owner);
    }

    pub(crate) fn len(&self) -> usize {
        self.held.lock().leases.len()
    }

    pub(crate) fn leases(&self) -> Vec<Arc<HeldLease>> {
        self.held
            .lock()
            .leases
            .values()
            .map(|(lease, _)| Arc::clone(lease))
            .collect()
    }

    /// Takes no more leases, and completes when all work has ended.
    pub(crate) async fn drain(&self) {
        self.held.lock().closed = true;
        self.work.close();
        self.work.wait().await;
    }

    /// Takes no more leases, and ends those that it has without releasing them.
    pub(crate) fn abandon(&self) -> Vec<Arc<HeldLease>> {
        let mut held = self.held.lock();
        held.closed = true;
        let leases: Vec<_> = held.leases.drain().map(|(_, (lease, _))| lease).collect();
        drop(held);
        leases.iter().for_each(|lease| lease.end());
        leases
    }

    /// Marks a release as on its way, until the guard is dropped.
    pub(crate) fn releasing(&self, key: &Arc<str>, owner: LockOwner) -> Releasing {
        let id = (Arc::clone(key), owner);
        self.releases
            .lock()
            .insert(id.clone(), CancellationToken::new());
        Releasing {
            releases: Arc::clone(&self.releases),
            id,
        }
    }

    /// Waits for the releases of `key` that are on their way now.
    pub(crate) async fn releases_of(&self, key: &Arc<str>) {
        let owners = (Arc::clone(key), LockOwner(0))..=(Arc::clone(key), LockOwner(u128::MAX));
        let pending: Vec<_> = self
            .releases
            .lock()
            .range(owners)
            .map(|(_, done)| done.clone())
            .collect();
        for done in pending {
            done.cancelled().await;
        }
    }
}

pub(crate) struct Releasing {
    releases: Arc<Releases>,
    id: (Arc<str>, LockOwner),
}

impl Drop for Releasing {
    fn drop(&mut self) {
        let done = self.releases.lock().remove(&self.id);
        done.inspect(CancellationToken::cancel);
    }
}
