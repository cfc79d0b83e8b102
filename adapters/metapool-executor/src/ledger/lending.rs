//! A job that waits for another job of its own executor lends it its slot. Otherwise an executor
//! whose slots were all waiting for queued jobs would wait for ever.

use tokio::time::Instant;

use super::entry::Extra;
use super::{Assignment, Ledger, Place, Ticket};
use crate::job::Job;

impl Ledger {
    /// Notes that the job `parent` waits for `child`.
    pub(crate) fn await_from(&mut self, parent: Ticket, child: &dyn Job) {
        if let Some(child) = self.find(child) {
            self.lend(parent, child);
        }
    }

    /// As `await_from`, for a parent that would rather run the child than block its thread.
    pub(crate) fn claim_for(&mut self, parent: Ticket, child: &dyn Job) -> Option<Assignment> {
        let child = self.find(child)?;
        self.lend(parent, child);
        let lent = self.entries[child]
            .extra
            .as_ref()
            .is_some_and(|extra| extra.lender == Some(parent));
        (lent && self.entries.place(child) == Some(Place::Awaited))
            .then(|| self.start(child, Instant::now()))?
    }

    pub(super) fn lend(&mut self, parent: Ticket, child: Ticket) {
        let started = |ticket| self.entries.place(ticket).is_none_or(Place::has_started);
        if self.entries.place(parent) != Some(Place::Running) || started(child) {
            return;
        }
        let earlier = self.entries[child].extra().lender.replace(parent);
        let loans = &mut self.entries[parent].extra().loans;
        *loans += 1;
        self.lenders += usize::from(*loans == 1);
        if let Some(earlier) = earlier {
            return self.repay(earlier);
        }
        // A child that its key holds back is served by hurrying whatever is ahead of it.
        let mut first = child;
        if let Some(lane) = self.entries[child]
            .key()
            .and_then(|key| self.lanes.get_mut(key))
        {
            lane.awaited += 1;
            first = lane.jobs.front().copied().unwrap_or(child);
        }
        if self
            .entries
            .place(first)
            .is_some_and(|place| !place.has_started())
        {
            self.relocate(first, Place::Awaited);
        }
    }

    /// Settles what a removed entry had lent or borrowed.
    pub(super) fn end_loans(&mut self, extra: &Extra) {
        self.lenders -= usize::from(extra.loans > 0);
        if let Some(lender) = extra.lender {
            self.repay(lender);
        }
    }

    fn repay(&mut self, lender: Ticket) {
        if self.entries.place(lender).is_some() {
            let loans = &mut self.entries[lender].extra().loans;
            *loans -= 1;
            self.lenders -= usize::from(*loans == 0);
        }
    }

    /// The slots, free or lent, that awaited jobs can start in. While every running job is a lender
    /// there is at least one, however far the executor has been shrunk.
    pub(super) fn free_for_awaited(&self) -> usize {
        (self.slots + self.lenders).saturating_sub(self.len(Place::Running))
    }
}
