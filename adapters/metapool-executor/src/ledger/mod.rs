//! The books of one executor: what waits, what is queued and what runs.
//!
//! The ledger is plain data under the engine's lock. It runs no user code and wakes nobody: it
//! notes such things as [`Effect`]s, which the engine carries out once the lock is released.

mod admission;
mod clock;
mod crew;
mod entry;
mod keys;
mod lending;
mod lists;
mod view;

use std::collections::HashMap;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use metapool_core::{Distribution, JobError, SubmitErrorKind, Usage};
use smallvec::SmallVec;
use tokio::time::Instant;

pub(crate) use self::admission::{Admission, Patience, Request};
pub(crate) use self::clock::Clock;
pub(crate) use self::crew::{Bell, Crew};
pub(crate) use self::entry::{Entry, Place, Site, Ticket};
use self::keys::Lane;
use self::lists::Lists;
use crate::RejectionPolicy;
use crate::job::Job;

/// The settings that both kinds of executor act on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub(crate) core: usize,
    /// The least that the number of slots may be brought down to.
    pub(crate) floor: usize,
    pub(crate) max: usize,
    pub(crate) capacity: usize,
    pub(crate) max_waiters: usize,
    pub(crate) policy: RejectionPolicy,
    pub(crate) timeout: Duration,
    pub(crate) keep_alive: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    Created,
    Running,
    /// Only the jobs of this manager's executors may submit.
    Draining,
    /// Draining with no manager left to stop it, so it stops when it is empty.
    Orphaned,
    Stopped,
}

pub(crate) enum Effect {
    Wake(Waker),
    Ring(Arc<Bell>),
    Fail(Arc<dyn Job>, JobError),
    Hire,
    Quiet,
}

/// A job that has been given a slot.
pub(crate) struct Assignment {
    pub(crate) ticket: Ticket,
    pub(crate) job: Arc<dyn Job>,
}

pub(crate) struct Ledger {
    entries: Lists,
    lanes: HashMap<Arc<str>, Lane>,
    /// Why entries were removed while their submitters were waiting, until those come to ask.
    refusals: HashMap<u64, SubmitErrorKind>,
    /// Running jobs that wait for another job here, and have lent it their slot.
    lenders: usize,
    /// The number of slots: between `limits.floor` and `limits.max`.
    slots: usize,
    counts: Usage,
    last_refusal: Option<Instant>,
    pub(crate) discarded: u64,
    pub(crate) limits: Limits,
    pub(crate) phase: Phase,
    pub(crate) crew: Crew,
    pub(crate) clock: Clock,
    /// Whether a slot may be added to spare a job its refusal.
    pub(crate) may_burst: bool,
    /// A job has been turned away since the sizer last looked.
    pub(crate) pressed: bool,
    /// The sizer, while it sleeps until there is a backlog.
    pub(crate) sizer: Option<Waker>,
    pub(crate) effects: SmallVec<[Effect; 2]>,
}

impl Ledger {
    pub(crate) fn new(limits: Limits) -> Self {
        Self {
            entries: Lists::new(),
            lanes: HashMap::new(),
            refusals: HashMap::new(),
            lenders: 0,
            slots: limits.floor,
            counts: Usage::default(),
            last_refusal: None,
            discarded: 0,
            limits,
            phase: Phase::Created,
            crew: Crew::default(),
            clock: Clock::default(),
            may_burst: true,
            pressed: false,
            sizer: None,
            effects: SmallVec::new(),
        }
    }

    pub(crate) fn configure(&mut self, limits: Limits) {
        // Only a maximum that was in the way has room to give: any other size is the sizer's choice.
        let cramped = self.slots == self.limits.max && self.has_backlog();
        self.limits = limits;
        self.resize(if cramped { limits.max } else { self.slots });
        // Idle workers look again, since their keep-alive may have changed.
        self.ring_idle(usize::MAX);
    }

    pub(crate) fn resize(&mut self, slots: usize) {
        self.slots = slots.clamp(self.limits.floor, self.limits.max);
        self.ring_idle(self.crew.size.saturating_sub(self.slots));
    }

    /// Adds a slot if none is free and the maximum allows.
    pub(crate) fn stretch(&mut self) {
        if self.free() <= self.ready() {
            self.slots =
                (self.len(Place::Running) + self.ready() + 1).clamp(self.slots, self.limits.max);
        }
    }

    /// Gives the next job a slot, if there is one of each.
    pub(crate) fn take(&mut self, now: Instant) -> Option<Assignment> {
        // The latest awaited job first: depth first needs the fewest extra workers.
        let awaited = self
            .entries
            .last(Place::Awaited)
            .filter(|_| self.free_for_awaited() > 0);
        let queued = || {
            let ordinary = || self.entries.older(Place::Normal, Place::Promised);
            self.entries.first(Place::Priority).or_else(ordinary)
        };
        let ticket = awaited.or_else(|| queued().filter(|_| self.free() > 0))?;
        self.start(ticket, now)
    }

    fn start(&mut self, ticket: Ticket, now: Instant) -> Option<Assignment> {
        self.relocate(ticket, Place::Running);
        let entry = &mut self.entries[ticket];
        record(&mut self.counts.wait, entry.since, now);
        entry.since = now;
        entry.job.clone().map(|job| Assignment { ticket, job })
    }

    /// Records the end of something that had started, unless it was abandoned in the meantime.
    pub(crate) fn finish(&mut self, ticket: Ticket, panicked: bool, now: Instant) {
        if self.entries.place(ticket).is_some() {
            let since = self.remove(ticket).since;
            record(&mut self.counts.hold, since, now);
            self.counts.completed += 1;
            self.counts.failed += u64::from(panicked);
        }
    }

    /// Takes a job out of the queue, and says whether it was still there.
    pub(crate) fn cancel(&mut self, job: &dyn Job) -> bool {
        let queued = |ticket: &Ticket| {
            self.entries
                .place(*ticket)
                .is_some_and(|at| !at.has_started())
        };
        let Some(ticket) = self.find(job).filter(queued) else {
            return false;
        };
        self.counts.cancelled += 1;
        self.evict(ticket, JobError::Cancelled, SubmitErrorKind::Closed);
        true
    }

    /// Turns outsiders away from now on. That includes those whose submissions have not returned.
    pub(crate) fn close(&mut self, phase: Phase) {
        if self.phase == Phase::Stopped {
            return;
        }
        self.phase = phase;
        let places = Place::WAITING.into_iter().chain(Place::QUEUED);
        let pending = |entry: &Entry| {
            entry
                .extra
                .as_ref()
                .is_some_and(|it| it.submitter.is_some() && !it.insider)
        };
        let entries = places.flat_map(|place| self.entries.iter(place));
        let outsiders: Vec<_> = entries
            .filter(|(_, entry)| pending(entry))
            .map(|(ticket, _)| ticket)
            .collect();
        for ticket in outsiders {
            self.evict(ticket, JobError::Abandoned, SubmitErrorKind::Closed);
        }
    }

    /// Gives up on everything, for good.
    pub(crate) fn stop(&mut self) {
        self.phase = Phase::Stopped;
        // Without lanes, no removal moves another entry to a list that has been emptied already.
        self.lanes.clear();
        let rest = [Place::Reserved, Place::Running, Place::Section];
        for place in Place::WAITING.into_iter().chain(Place::QUEUED).chain(rest) {
            while let Some(ticket) = self.entries.first(place) {
                self.evict(ticket, JobError::Abandoned, SubmitErrorKind::Closed);
            }
        }
        self.ring_idle(usize::MAX);
        self.effects.extend(self.sizer.take().map(Effect::Wake));
        self.effects.push(Effect::Quiet);
    }

    /// Draws the consequences of a change: admits waiting jobs and calls workers.
    pub(crate) fn settle(&mut self) {
        self.admit_waiting();
        self.call_workers();
        if self.sizer.is_some() && (self.pressed || self.has_backlog()) {
            self.effects.extend(self.sizer.take().map(Effect::Wake));
        }
        match self.phase {
            Phase::Draining if self.is_empty() => self.effects.push(Effect::Quiet),
            Phase::Orphaned if self.is_empty() => self.stop(),
            _ => {}
        }
    }

    /// Enters a plain job for which room has been set aside.
    pub(crate) fn enqueue(&mut self, entry: Entry) {
        self.insert(entry, Place::Normal);
    }

    fn insert(&mut self, entry: Entry, place: Place) -> Ticket {
        let ticket = self.entries.insert(entry, place);
        if let Some(job) = &self.entries[ticket].job {
            job.header().set_index(ticket.index);
        }
        ticket
    }

    fn find(&self, job: &dyn Job) -> Option<Ticket> {
        let ticket = self.entries.at(job.header().index())?;
        std::ptr::addr_eq(Arc::as_ptr(self.entries[ticket].job.as_ref()?), job).then_some(ticket)
    }

    /// Moves an entry, and lets its submitter return if that is what it was waiting for.
    fn relocate(&mut self, ticket: Ticket, place: Place) {
        self.entries.relocate(ticket, place);
        if let Some(extra) = &mut self.entries[ticket].extra
            && (place.has_started() || !(place.is_waiting() || extra.transfer))
        {
            self.effects
                .extend(extra.submitter.take().map(Effect::Wake));
        }
    }

    fn remove(&mut self, ticket: Ticket) -> Entry {
        let entry = self.entries.remove(ticket);
        if let Some(extra) = &entry.extra {
            self.end_loans(extra);
            self.leave_lane(ticket, extra);
        }
        entry
    }

    /// Removes an entry against its will. A submitter that is still there gets the job back with
    /// `refusal`; otherwise the job's handle gets `error`.
    fn evict(&mut self, ticket: Ticket, error: JobError, refusal: SubmitErrorKind) {
        let entry = self.remove(ticket);
        match entry.extra.and_then(|extra| extra.submitter) {
            Some(submitter) => {
                self.refusals.insert(ticket.id, refusal);
                self.effects.push(Effect::Wake(submitter));
            }
            None => self
                .effects
                .extend(entry.job.map(|job| Effect::Fail(job, error))),
        }
    }
}

fn record(seen: &mut Distribution, from: Instant, to: Instant) {
    if to > from {
        seen.record(to - from, 1);
    } else {
        seen.buckets[0] += 1;
    }
}
