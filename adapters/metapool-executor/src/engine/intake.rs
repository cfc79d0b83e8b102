//! A side door for plain jobs, so that busy submitters and busy workers do not share a lock.
//!
//! The ledger leases its spare room to the intake, and submitters fill it without calling anyone.
//! Workers fetch the jobs in batches when they run out. Everything else closes the intake and
//! empties it first, so the ledger's logic need not know of it.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::job::Job;
use crate::ledger::{Clock, Entry, Ledger, Phase, Site};

/// The most room that is leased at once, which bounds the time that a recall takes.
const MOST: usize = 1 << 16;
/// How many jobs a worker enters in the ledger at a time. Few entries stay in the CPU's cache.
const BATCH: usize = 64;

#[derive(Default)]
pub(super) struct Intake {
    /// Only a hint, which spares submitters the lock while the intake is closed.
    open: AtomicBool,
    tray: Mutex<Tray>,
}

#[derive(Default)]
struct Tray {
    jobs: VecDeque<Entry>,
    room: usize,
    clock: Clock,
}

/// The ledger's side of the intake.
#[derive(Default)]
pub(super) struct Lease {
    /// While it is false the tray has no room, and it and `fetched` are empty.
    open: bool,
    /// Jobs taken from the tray that are not in the ledger yet.
    fetched: VecDeque<Entry>,
}

impl Lease {
    pub(super) fn is_open(&self) -> bool {
        self.open
    }
}

/// Whether a job that nobody is told about delays nothing and overtakes nobody: a worker is about
/// to look, or there is no free slot and the sizer is watching.
pub(super) fn may_be_open(ledger: &Ledger) -> bool {
    ledger.is_covered()
        && ledger.sizer.is_none()
        && ledger.waiting() == 0
        && ledger.phase == Phase::Running
}

impl Intake {
    /// Leaves a job for the workers and says whether it is the first there, or hands it back.
    pub(super) fn push(&self, job: Arc<dyn Job>, site: Site) -> Result<bool, Arc<dyn Job>> {
        if !self.open.load(Relaxed) {
            return Err(job);
        }
        let mut tray = self.tray.lock();
        if tray.room == 0 {
            return Err(job);
        }
        tray.room -= 1;
        let entry = Entry::new(Some(job), site, tray.clock.now());
        tray.jobs.push_back(entry);
        Ok(tray.jobs.len() == 1)
    }

    /// Closes the intake and enters all its jobs in the ledger.
    pub(super) fn recall(&self, lease: &mut Lease, ledger: &mut Ledger) {
        if !mem::take(&mut lease.open) {
            return;
        }
        lease
            .fetched
            .drain(..)
            .for_each(|entry| ledger.enqueue(entry));
        self.exchange(lease, 0);
        lease
            .fetched
            .drain(..)
            .for_each(|entry| ledger.enqueue(entry));
    }

    /// Enters the next jobs in the ledger, and leases the intake whatever room there is.
    pub(super) fn renew(&self, lease: &mut Lease, ledger: &mut Ledger) {
        if !may_be_open(ledger) {
            return self.recall(lease, ledger);
        }
        if lease.fetched.is_empty() {
            lease.open = true;
            self.exchange(lease, ledger.room());
        }
        let batch = lease.fetched.len().min(BATCH);
        lease
            .fetched
            .drain(..batch)
            .for_each(|entry| ledger.enqueue(entry));
    }

    /// Fetches the tray's jobs, and leaves it whatever they have not used of `room`.
    fn exchange(&self, lease: &mut Lease, room: usize) {
        let mut tray = self.tray.lock();
        tray.room = room.saturating_sub(tray.jobs.len()).min(MOST);
        mem::swap(&mut tray.jobs, &mut lease.fetched);
        tray.clock.refresh();
        self.open.store(tray.room > 0, Relaxed);
    }
}
