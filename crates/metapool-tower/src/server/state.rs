//! What the acceptor, the connections and the manager share.

use std::{
    net::SocketAddr,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use slab::Slab;
use tokio::{
    sync::{Notify, watch},
    time::Instant,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{activity::Activity, settings::ServerSettings};

/// How long a failure to take a connection shows in the health.
const TROUBLE_LASTS: Duration = Duration::from_secs(1);

pub(super) struct Server {
    settings: watch::Receiver<Arc<ServerSettings>>,
    pub(super) address: OnceLock<SocketAddr>,
    /// The acceptor, and a task for each connection.
    pub(super) tasks: TaskTracker,
    /// The service's shutdown has begun, though this server may not be draining yet.
    leaving: AtomicBool,
    pub(super) draining: CancellationToken,
    pub(super) closed: CancellationToken,
    /// The connections that are being served. An upgraded one has left, but is still `open`.
    serving: Mutex<Slab<Arc<Activity>>>,
    open: AtomicUsize,
    /// Rung when a socket closes.
    pub(super) room: Notify,
    accepted: AtomicU64,
    trouble: Mutex<Option<(String, Instant)>>,
}

/// An open socket.
pub(super) struct Slot(Arc<Server>);

/// A connection that is being served.
pub(super) struct Entry(Arc<Server>, usize);

impl Server {
    pub(super) fn new(settings: watch::Receiver<Arc<ServerSettings>>) -> Self {
        Self {
            settings,
            address: OnceLock::new(),
            tasks: TaskTracker::new(),
            leaving: AtomicBool::new(false),
            draining: CancellationToken::new(),
            closed: CancellationToken::new(),
            serving: Mutex::default(),
            open: AtomicUsize::new(0),
            room: Notify::new(),
            accepted: AtomicU64::new(0),
            trouble: Mutex::default(),
        }
    }

    pub(super) fn settings(&self) -> Arc<ServerSettings> {
        Arc::clone(&self.settings.borrow())
    }

    pub(super) fn open(&self) -> usize {
        self.open.load(Relaxed)
    }

    pub(super) fn accepted(&self) -> u64 {
        self.accepted.load(Relaxed)
    }

    pub(super) fn slot(self: &Arc<Self>) -> Slot {
        self.open.fetch_add(1, Relaxed);
        self.accepted.fetch_add(1, Relaxed);
        Slot(Arc::clone(self))
    }

    pub(super) fn enter(self: &Arc<Self>, activity: Arc<Activity>) -> Entry {
        let mut serving = self.serving.lock();
        // Under the lock, so that either this or `drain` sees the other.
        if self.draining.is_cancelled() {
            activity.retire();
        }
        Entry(Arc::clone(self), serving.insert(activity))
    }

    pub(super) fn connections(&self) -> Vec<Arc<Activity>> {
        self.serving
            .lock()
            .iter()
            .map(|(_, activity)| Arc::clone(activity))
            .collect()
    }

    pub(super) fn retire_quiet(&self, longer_than: Duration) {
        for activity in self.connections() {
            if activity
                .quiet()
                .is_some_and(|quiet| quiet.since().elapsed() > longer_than)
            {
                activity.retire();
            }
        }
    }

    pub(super) fn leave(&self) {
        self.leaving.store(true, Relaxed);
    }

    pub(super) fn is_leaving(&self) -> bool {
        self.leaving.load(Relaxed)
    }

    pub(super) fn drain(&self) {
        self.leave();
        self.draining.cancel();
        self.tasks.close();
        self.connections()
            .iter()
            .for_each(|activity| activity.retire());
    }

    pub(super) fn troubled(&self, reason: String) {
        if self.trouble().is_none() {
            tracing::warn!(address = ?self.address.get(), "{reason}");
        }
        *self.trouble.lock() = Some((reason, Instant::now() + TROUBLE_LASTS));
    }

    pub(super) fn trouble(&self) -> Option<String> {
        let trouble = self.trouble.lock();
        trouble
            .as_ref()
            .filter(|(_, until)| Instant::now() < *until)
            .map(|(reason, _)| reason.clone())
    }
}

impl Slot {
    pub(super) fn server(&self) -> &Server {
        &self.0
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.0.open.fetch_sub(1, Relaxed);
        self.0.room.notify_one();
    }
}

impl Entry {
    pub(super) fn server(&self) -> &Arc<Server> {
        &self.0
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.0.serving.lock().remove(self.1);
    }
}
