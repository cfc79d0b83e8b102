//! A granted lock: its validity by the local clock, its renewal and its release.

use std::{
    fmt,
    panic::Location,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use async_trait::async_trait;
use metapool_core::{Holder, Lease, LockError, LockHandle, LockOwner, instant_after};
use parking_lot::{Mutex, MutexGuard};
use tokio::{
    sync::Notify,
    time::{Instant, sleep, sleep_until, timeout_at},
};

use crate::lock::{Shared, Started};

/// The longest pause between attempts to reach a store that is away.
const RETRY: Duration = Duration::from_millis(250);

/// The part of a lease that the holder relies on. The rest is the margin for clocks that run at
/// different speeds and for a timer that fires late.
pub(crate) fn trusted(lease: Duration) -> Duration {
    lease - lease / 10
}

/// What one call to acquire asks for.
pub(crate) struct Claim {
    pub(crate) shared: Arc<Shared>,
    pub(crate) started: Started,
    pub(crate) key: Arc<str>,
    pub(crate) owner: LockOwner,
    pub(crate) lease: Duration,
    pub(crate) renews: bool,
    pub(crate) caller: &'static Location<'static>,
}

impl Claim {
    /// Removes whatever the store has under this owner.
    pub(crate) fn release_in_background(self: &Arc<Self>) {
        let claim = Arc::clone(self);
        let pending = self.shared.ledger.releasing(&self.key, self.owner);
        let busy = self.shared.ledger.busy();
        self.started.runtime.spawn(async move {
            let (_busy, mut pending) = (busy, Some(pending));
            // After that it has lapsed by itself.
            let give_up = instant_after(claim.lease);
            while claim
                .started
                .store
                .release(&claim.key, claim.owner)
                .await
                .is_err()
            {
                // Nobody should wait through the retries.
                pending.take();
                if Instant::now() >= give_up || claim.shared.draining.is_cancelled() {
                    return;
                }
                sleep(RETRY).await;
            }
        });
    }
}

pub(crate) struct HeldLease {
    pub(crate) claim: Arc<Claim>,
    fencing_token: u64,
    /// When the question that was granted was sent.
    pub(crate) since: Instant,
    state: Mutex<State>,
    /// Rung when `valid_until` becomes `None`.
    ended: Notify,
}

struct State {
    /// Before the store's own expiry. It never moves back, and once `None` it stays so.
    valid_until: Option<Instant>,
    /// Whether the store has answered a release.
    released: bool,
}

impl HeldLease {
    pub(crate) fn begin(
        claim: Arc<Claim>,
        fencing_token: u64,
        sent: Instant,
    ) -> Result<LockHandle, LockError> {
        let state = State {
            valid_until: Some(sent + trusted(claim.lease)),
            released: false,
        };
        let lease = Arc::new(Self {
            claim,
            fencing_token,
            since: sent,
            state: Mutex::new(state),
            ended: Notify::new(),
        });
        let shared = &lease.claim.shared;
        if !shared.ledger.enter(&lease) {
            return Err(shared.closed());
        }
        Ok(LockHandle::new(lease))
    }

    /// Renews the lease, if it is of that kind, until it ends.
    pub(crate) async fn keep(self: Arc<Self>) {
        tokio::select! {
            biased;
            () = self.lost() => {}
            () = self.renew(), if self.claim.renews => {}
        }
    }

    async fn renew(&self) {
        let lease = self.claim.lease;
        let mut due = self.since + lease / 3;
        loop {
            sleep_until(due).await;
            let sent = Instant::now();
            due = match self.lengthen(lease).await {
                Ok(()) => sent + lease / 3,
                Err(LockError::NotOwner { .. }) => return,
                Err(_) => Instant::now() + RETRY.min(lease / 10),
            };
        }
    }

    async fn lengthen(&self, lease: Duration) -> Result<(), LockError> {
        let claim = &self.claim;
        if self.valid_until().is_none() {
            return Err(self.not_owner());
        }
        let sent = Instant::now();
        let answer = claim
            .started
            .store
            .extend(&claim.key, claim.owner, lease)
            .await;
        if !answer.map_err(|cause| claim.shared.unavailable(cause))? {
            self.lose(self.state.lock(), "the store no longer has it");
        }
        // A lease that lapsed while the answer was on its way stays lost.
        match &mut self.state.lock().valid_until {
            Some(until) if Instant::now() < *until => {
                *until = (*until).max(sent + trusted(lease));
                Ok(())
            }
            _ => Err(self.not_owner()),
        }
    }

    fn valid_until(&self) -> Option<Instant> {
        let state = self.state.lock();
        let until = state.valid_until?;
        if Instant::now() < until {
            return Some(until);
        }
        self.lose(state, "its lease ran out");
        None
    }

    fn lose(&self, state: MutexGuard<'_, State>, why: &str) {
        if self.end_with(state) {
            let Claim {
                shared,
                key,
                caller,
                owner,
                ..
            } = &*self.claim;
            shared.counts.expired.fetch_add(1, Relaxed);
            shared.ledger.leave(*owner);
            tracing::warn!(resource = &*shared.name, ?key, %caller, "a lock was lost: {why}");
        }
    }

    /// Tells the holder that the lock is gone, and stops the renewal. The store is not told.
    pub(crate) fn end(&self) {
        self.end_with(self.state.lock());
    }

    fn end_with(&self, mut state: MutexGuard<'_, State>) -> bool {
        let was_valid = state.valid_until.take().is_some();
        drop(state);
        if was_valid {
            self.ended.notify_waiters();
            self.claim.shared.counts.hold.record(self.since.elapsed());
        }
        was_valid
    }

    /// Ends the lease ahead of a release, counting it as lost if it had lapsed unseen.
    fn give_up(&self) {
        if self.valid_until().is_some() {
            self.end();
        }
    }

    pub(crate) fn holder(&self) -> Holder {
        let mut holder = Holder::new(Some(self.claim.caller), self.since.elapsed());
        holder.detail = Some(self.claim.key.to_string());
        holder
    }
}

#[async_trait]
impl Lease for HeldLease {
    fn key(&self) -> &str {
        &self.claim.key
    }

    fn owner(&self) -> LockOwner {
        self.claim.owner
    }

    fn fencing_token(&self) -> u64 {
        self.fencing_token
    }

    fn remaining(&self) -> Duration {
        self.valid_until().map_or(Duration::ZERO, |until| {
            until.saturating_duration_since(Instant::now())
        })
    }

    fn not_owner(&self) -> LockError {
        LockError::NotOwner {
            resource: Arc::clone(&self.claim.shared.name),
            key: Arc::clone(&self.claim.key),
        }
    }

    async fn lost(&self) {
        loop {
            let ended = self.ended.notified();
            let Some(until) = self.valid_until() else {
                return;
            };
            let _ = timeout_at(until, ended).await;
        }
    }

    async fn extend(&self, lease: Duration) -> Result<(), LockError> {
        self.valid_until().ok_or_else(|| self.not_owner())?;
        self.claim.shared.check_lease(lease)?;
        self.lengthen(lease).await
    }

    async fn release(&self) -> Result<(), LockError> {
        let claim = &self.claim;
        self.give_up();
        let answer = claim.started.store.release(&claim.key, claim.owner).await;
        let was_owner = answer.map_err(|cause| claim.shared.unavailable(cause))?;
        self.state.lock().released = true;
        if was_owner {
            Ok(())
        } else {
            Err(self.not_owner())
        }
    }

    fn release_in_background(&self) {
        self.give_up();
        if !self.state.lock().released {
            self.claim.release_in_background();
        }
        // Last, so that a drain sees no gap between the lease and its release.
        self.claim.shared.ledger.leave(self.claim.owner);
    }
}

impl fmt::Debug for HeldLease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lease")
            .field("resource", &self.claim.shared.name)
            .field("key", &self.claim.key)
            .field("fencing_token", &self.fencing_token)
            .finish_non_exhaustive()
    }
}
