//! Noticing that the primary has become a replica, and remembering when the pool was refreshed.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// New connections may reach the old primary for a while yet, so a refresh can have to be repeated.
/// This keeps the repeats, and the questions that lead to them, from becoming a storm.
const PAUSE: Duration = Duration::from_millis(500);

#[derive(Debug, Default)]
pub(crate) struct Failover {
    /// A pool that was never writable is for a replica, and a write to it is the caller's mistake.
    was_writable: AtomicBool,
    suspected: AtomicBool,
    asked_at: Mutex<Option<Instant>>,
    refreshed_at: Mutex<Option<Instant>>,
}

impl Failover {
    pub(crate) fn saw_writable(&self) {
        self.was_writable.store(true, Relaxed);
    }

    pub(crate) fn saw_read_only(&self) {
        self.suspected
            .store(self.was_writable.load(Relaxed), Relaxed);
    }

    /// Whether it is a while since a server was asked if it still takes writes.
    pub(crate) fn is_due(&self) -> bool {
        self.was_writable.load(Relaxed)
            && self
                .asked_at
                .lock()
                .get_or_insert_with(Instant::now)
                .elapsed()
                >= PAUSE
    }

    pub(crate) fn note_asked(&self) {
        *self.asked_at.lock() = Some(Instant::now());
    }

    /// Whether the caller should refresh the pool now.
    pub(crate) fn take_suspicion(&self) -> bool {
        self.suspected.swap(false, Relaxed) && !self.refreshed_within(PAUSE)
    }

    pub(crate) fn note_refresh(&self) {
        *self.refreshed_at.lock() = Some(Instant::now());
    }

    /// Whether something of this age dates from before the last refresh.
    pub(crate) fn refreshed_within(&self, age: Duration) -> bool {
        self.refreshed_at
            .lock()
            .is_some_and(|at| at.elapsed() < age)
    }
}
