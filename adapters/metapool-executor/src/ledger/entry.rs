use std::panic::Location;
use std::sync::Arc;
use std::task::Waker;

use tokio::time::Instant;

use crate::job::Job;

pub(crate) type Site = &'static Location<'static>;

/// Names an entry. The id is never reused, and orders entries by age.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket {
    pub(super) id: u64,
    pub(super) index: u32,
}

/// Where an entry stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    /// Not accepted yet: its submitter is waiting for room. One for each of the next three.
    WaitingNormal,
    WaitingPriority,
    WaitingHeld,
    /// Queued.
    Normal,
    /// Queued in a reserved place. It takes its turn with `Normal`, and is never discarded.
    Promised,
    /// Queued ahead of `Normal`.
    Priority,
    /// Queued behind another job with its key.
    Held,
    /// Queued, and a running job of this executor waits for it.
    Awaited,
    /// A queue place without a job yet.
    Reserved,
    /// Running in one of the limited slots.
    Running,
    /// Running outside the limit: a must-finish section, or a job that its caller runs.
    Section,
}

impl Place {
    pub(super) const COUNT: usize = Self::Section as usize + 1;
    pub(super) const WAITING: [Self; 3] = [
        Self::WaitingPriority,
        Self::WaitingNormal,
        Self::WaitingHeld,
    ];
    pub(super) const QUEUED: [Self; 5] = [
        Self::Awaited,
        Self::Priority,
        Self::Normal,
        Self::Promised,
        Self::Held,
    ];

    pub(super) fn is_waiting(self) -> bool {
        matches!(
            self,
            Self::WaitingNormal | Self::WaitingPriority | Self::WaitingHeld
        )
    }

    pub(super) fn has_started(self) -> bool {
        matches!(self, Self::Running | Self::Section)
    }
}

/// A job, or a reservation, as the ledger knows it.
pub(crate) struct Entry {
    /// `None` for a reservation. Never the last reference to a job that still holds the user's
    /// closure or result, whose `Drop` could call back into the locked ledger.
    pub(crate) job: Option<Arc<dyn Job>>,
    pub(crate) site: Site,
    /// When it was submitted or, once it has, when it started.
    pub(crate) since: Instant,
    pub(super) extra: Option<Box<Extra>>,
}

/// What most jobs do without.
#[derive(Default)]
pub(super) struct Extra {
    pub(super) key: Option<Arc<str>>,
    pub(super) priority: bool,
    /// Present for as long as the submission has not returned.
    pub(super) submitter: Option<Waker>,
    /// The submitter is a job of one of this manager's executors.
    pub(super) insider: bool,
    /// The submission returns when the job starts, not when it is accepted.
    pub(super) transfer: bool,
    /// The running job that waits for this one.
    pub(super) lender: Option<Ticket>,
    /// How many unfinished jobs name this one as their lender.
    pub(super) loans: usize,
}

impl Entry {
    pub(crate) fn new(job: Option<Arc<dyn Job>>, site: Site, since: Instant) -> Self {
        Self {
            job,
            site,
            since,
            extra: None,
        }
    }

    pub(super) fn extra(&mut self) -> &mut Extra {
        self.extra.get_or_insert_default()
    }

    pub(super) fn key(&self) -> Option<&Arc<str>> {
        self.extra.as_ref()?.key.as_ref()
    }

    /// Where it queues when no key holds it back.
    pub(super) fn ready_place(&self) -> Place {
        match &self.extra {
            _ if self.job.is_none() => Place::Reserved,
            Some(extra) if extra.priority => Place::Priority,
            _ => Place::Normal,
        }
    }

    /// Where it waits for room when no key holds it back.
    pub(super) fn waiting_place(&self) -> Place {
        match self.ready_place() {
            Place::Priority => Place::WaitingPriority,
            _ => Place::WaitingNormal,
        }
    }
}
