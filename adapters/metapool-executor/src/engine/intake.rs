//! A side door for plain jobs, so that busy submitters and busy workers do not share a lock.
//!
//! The ledger leases its spare room to the intake, and submitters fill it without calling anyone.
//! Workers fetch the jobs in batches when they run out. Everything else closes the intake and
//! empties it first, so the ledger's logic need not know of it.

use std::mem;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::ledger::{Entry, Ledger, Phase};

/// The most room that is leased at once, which bounds the time that fetching takes.
const MOST: usize = 1024;

#[derive(Default)]
pub(super) struct Intake {
    /// Only a hint, which spares submitters the lock while the intake is closed.
    open: AtomicBool,
    tray: Mutex<Tray>,
}

#[derive(Default)]
struct Tray {
    jobs: Vec<Entry>,
    room: usize,
}

/// The ledger's side of the intake.
#[derive(Default)]
pub(super) struct Lease {
    /// While it is false the tray is empty and has no room.
    open: bool,
    /// An empty buffer to swap with the tray's.
    spare: Vec<Entry>,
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
    pub(super) fn push(&self, entry: Entry) -> Result<bool, Entry> {
        if !self.open.load(Relaxed) {
            return Err(entry);
        }
        let mut tray = self.tray.lock();
        if tray.room == 0 {
            return Err(entry);
        }
        tray.room -= 1;
        tray.jobs.push(entry);
        Ok(tray.jobs.len() == 1)
    }

    pub(super) fn recall(&self, lease: &mut Lease, ledger: &mut Ledger) {
        if lease.open {
            self.exchange(lease, ledger, 0);
        }
    }

    pub(super) fn renew(&self, lease: &mut Lease, ledger: &mut Ledger) {
        let room = if may_be_open(ledger) {
            ledger.room()
        } else {
            0
        };
        if lease.open || room > 0 {
            self.exchange(lease, ledger, room);
        }
    }

    /// Empties the tray, and leaves it whatever its jobs have not used of `room`.
    fn exchange(&self, lease: &mut Lease, ledger: &mut Ledger, room: usize) {
        let mut tray = self.tray.lock();
        tray.room = room.saturating_sub(tray.jobs.len()).min(MOST);
        mem::swap(&mut tray.jobs, &mut lease.spare);
        lease.open = tray.room > 0;
        self.open.store(lease.open, Relaxed);
        drop(tray);
        lease
            .spare
            .drain(..)
            .for_each(|entry| ledger.enqueue(entry));
    }
}
