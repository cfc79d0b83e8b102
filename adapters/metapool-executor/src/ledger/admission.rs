//! Who gets into the queue, and what becomes of the others.

use std::sync::Arc;
use std::task::{Poll, Waker};

use metapool_core::{JobError, SubmitErrorKind};
use tokio::time::Instant;

use super::{Entry, Ledger, Phase, Place, Ticket};
use crate::job::Job;
use crate::options::Key;
use crate::{JobOptions, RejectionPolicy};

/// What a submitter can do when there is no room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Patience {
    /// It can neither wait nor run the job.
    None,
    /// It can wait.
    Waits,
    /// It can wait, or run the job itself.
    Runs,
    /// It waits whatever the policy says.
    OnlyWaits,
    /// As `OnlyWaits`, even past `max-waiters`. It stands for a whole resource, so there are few.
    Endless,
}

pub(crate) struct Request<'a> {
    pub(crate) options: &'a JobOptions,
    pub(crate) patience: Patience,
    /// Whether it comes from a job of one of this manager's executors.
    pub(crate) insider: bool,
    /// The job of this executor that it comes from.
    pub(crate) parent: Option<Ticket>,
}

#[derive(Clone, Copy)]
pub(crate) enum Admission {
    Accepted(Ticket),
    /// The submitter is to wait, with [`Ledger::poll_submission`].
    Pending(Ticket),
    /// The submitter is to run the job, and [`Ledger::finish`] it.
    CallerRuns(Ticket),
}

impl Ledger {
    pub(crate) fn admit(
        &mut self,
        mut entry: Entry,
        request: &Request<'_>,
    ) -> Result<Admission, SubmitErrorKind> {
        let options = request.options;
        self.check_open(request.insider)?;
        let key = options.key.as_ref();
        let held = key.is_some_and(|key| self.lanes.contains_key(key.name()));
        if held && matches!(key, Some(Key::Single(_))) {
            return Err(SubmitErrorKind::Duplicate);
        }
        if !options.is_plain() {
            let extra = entry.extra();
            extra.key = key.map(|key| key.name().clone());
            extra.priority = options.priority;
            extra.transfer = options.transfer;
        }
        let parent = request
            .parent
            .filter(|&parent| self.entries.place(parent) == Some(Place::Running));
        let Some(place) = self.find_place(&entry, held, request, parent.is_some()) else {
            self.count_refusal(false);
            return Err(SubmitErrorKind::Full);
        };
        let pending = place.is_waiting() || options.transfer;
        if pending {
            entry.extra().submitter = Some(Waker::noop().clone());
            entry.extra().insider = request.insider;
        }
        let ticket = self.insert(entry, place);
        self.join_lane(ticket);
        if let Some(parent) = parent.filter(|_| options.transfer) {
            self.lend(parent, ticket);
        }
        Ok(match place {
            Place::Section => Admission::CallerRuns(ticket),
            _ if pending => Admission::Pending(ticket),
            _ => Admission::Accepted(ticket),
        })
    }

    /// Enters a must-finish section, which needs neither a slot nor a queue place.
    pub(crate) fn admit_section(
        &mut self,
        entry: Entry,
        insider: bool,
    ) -> Result<Ticket, SubmitErrorKind> {
        self.check_open(insider)?;
        if self.len(Place::Section) >= MOST_SECTIONS {
            self.count_refusal(false);
            return Err(SubmitErrorKind::Full);
        }
        Ok(self.insert(entry, Place::Section))
    }

    fn check_open(&self, insider: bool) -> Result<(), SubmitErrorKind> {
        match self.phase {
            Phase::Created => Err(SubmitErrorKind::NotStarted),
            Phase::Running => Ok(()),
            Phase::Draining | Phase::Orphaned if insider => Ok(()),
            _ => Err(SubmitErrorKind::Closed),
        }
    }

    fn find_place(
        &mut self,
        entry: &Entry,
        held: bool,
        request: &Request<'_>,
        nested: bool,
    ) -> Option<Place> {
        let (queued, waiting) = if held {
            (Place::Held, Place::WaitingHeld)
        } else {
            (entry.ready_place(), entry.waiting_place())
        };
        // Whoever is waiting would have been given any room that it could use, so this jumps no line.
        if self.has_room(held) {
            return Some(queued);
        }
        let policy = match request.patience {
            Patience::OnlyWaits | Patience::Endless => RejectionPolicy::Wait,
            _ => self.limits.policy,
        };
        let can_wait = request.patience != Patience::None;
        // A backlog is the sizer's business, but it would act too late for a job that cannot queue.
        let urgent = policy != RejectionPolicy::Wait || !can_wait || self.limits.capacity == 0;
        if urgent && !held && self.may_burst && self.slots < self.limits.max {
            self.slots += 1;
            if self.has_room(held) {
                return Some(queued);
            }
        }
        match policy {
            RejectionPolicy::Abort => None,
            RejectionPolicy::DiscardOldest => self.discard_oldest().then(|| {
                // The discarded job may have been the one that held the key.
                let held = entry.key().is_some_and(|key| self.lanes.contains_key(key));
                if held {
                    Place::Held
                } else {
                    entry.ready_place()
                }
            }),
            _ if !can_wait => None,
            // A job that waited here would be waiting for its own slot. Its follow-up work takes
            // the room that waiters would otherwise have.
            _ if nested => (self.queued() < self.limits.capacity + self.limits.max_waiters.max(1))
                .then_some(queued),
            RejectionPolicy::CallerRuns
                if request.patience == Patience::Runs && !held && !request.options.transfer =>
            {
                self.pressed = true;
                Some(Place::Section)
            }
            _ if request.patience == Patience::Endless => Some(waiting),
            _ => (self.waiting() < self.limits.max_waiters).then_some(waiting),
        }
    }

    /// A job that its key holds back needs a place in the queue; any other can use a free slot.
    fn has_room(&self, held: bool) -> bool {
        self.queued() < self.limits.capacity || (!held && self.ready() < self.free())
    }

    fn discard_oldest(&mut self) -> bool {
        let first = |place| self.entries.first(place);
        // Jobs for which a slot is free are not in the way.
        let surplus = self.ready() > self.free();
        let ordinary = first(Place::Normal)
            .filter(|_| surplus)
            .into_iter()
            .chain(first(Place::Held))
            .min();
        let Some(oldest) = ordinary.or(first(Place::Priority).filter(|_| surplus)) else {
            return false;
        };
        self.evict(oldest, JobError::Discarded, SubmitErrorKind::Full);
        self.discarded += 1;
        self.count_refusal(false);
        true
    }

    pub(crate) fn admit_waiting(&mut self) {
        while self.waiting() > 0 && self.has_room(false) {
            let first = |place| self.entries.first(place);
            let held = first(Place::WaitingHeld).filter(|_| self.has_room(true));
            let oldest = first(Place::WaitingNormal).into_iter().chain(held).min();
            let Some(ticket) = first(Place::WaitingPriority).or(oldest) else {
                return;
            };
            let place = if Some(ticket) == held {
                Place::Held
            } else {
                self.entries[ticket].ready_place()
            };
            self.relocate(ticket, place);
        }
    }

    /// Whether a pending submission may return, and how.
    pub(crate) fn poll_submission(
        &mut self,
        ticket: Ticket,
        waker: &Waker,
    ) -> Poll<Result<(), SubmitErrorKind>> {
        if self.entries.place(ticket).is_none() {
            return Poll::Ready(self.refusals.remove(&ticket.id).map_or(Ok(()), Err));
        }
        match &mut self.entries[ticket].extra().submitter {
            Some(submitter) => submitter.clone_from(waker),
            None => return Poll::Ready(Ok(())),
        }
        Poll::Pending
    }

    /// Ends a pending submission whose time is up, which may yet have succeeded.
    pub(crate) fn time_out(&mut self, ticket: Ticket) -> Result<(), SubmitErrorKind> {
        if let Poll::Ready(outcome) = self.poll_submission(ticket, Waker::noop()) {
            return outcome;
        }
        self.remove(ticket);
        self.count_refusal(true);
        Err(SubmitErrorKind::TimedOut)
    }

    /// Takes back a reservation, or a submission that has not returned, unless the job has started.
    pub(crate) fn withdraw(&mut self, ticket: Ticket) {
        match self.entries.place(ticket) {
            Some(place) if place.has_started() => {}
            Some(place) => {
                self.counts.cancelled += u64::from(place != Place::Reserved);
                self.remove(ticket);
            }
            None => drop(self.refusals.remove(&ticket.id)),
        }
    }

    /// Puts a job in its reserved place, from where it goes on as `Normal` or `Promised`.
    pub(crate) fn redeem(&mut self, ticket: Ticket, job: Arc<dyn Job>, place: Place) {
        if self.entries.place(ticket).is_none() {
            return self
                .effects
                .push(super::Effect::Fail(job, JobError::Abandoned));
        }
        job.header().set_index(ticket.index);
        let entry = &mut self.entries[ticket];
        (entry.job, entry.since) = (Some(job), Instant::now());
        self.relocate(ticket, place);
    }

    fn count_refusal(&mut self, waited: bool) {
        *if waited {
            &mut self.counts.timeouts
        } else {
            &mut self.counts.rejected
        } += 1;
        self.last_refusal = Some(Instant::now());
        self.pressed = true;
    }
}

/// Sections have as many callers as the service has requests in flight, so this is only a backstop.
const MOST_SECTIONS: usize = 100_000;
