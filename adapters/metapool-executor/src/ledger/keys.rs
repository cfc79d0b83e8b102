//! Jobs that share a key. Only the first of them is ever offered to a worker.

use std::collections::VecDeque;

use super::entry::Extra;
use super::{Ledger, Place, Ticket};

/// The buckets that an empty table of keys may keep.
const SPARE: usize = 1024;

/// The jobs of one key. It exists only while there are any.
#[derive(Default)]
pub(super) struct Lane {
    /// In order of submission, which is also the order of the tickets.
    pub(super) jobs: VecDeque<Ticket>,
    /// How many of them a running job waits for.
    pub(super) awaited: usize,
}

impl Ledger {
    pub(super) fn join_lane(&mut self, ticket: Ticket) {
        if let Some(key) = self.entries[ticket].key() {
            self.lanes
                .entry(key.clone())
                .or_default()
                .jobs
                .push_back(ticket);
        }
    }

    /// Takes a removed entry out of its lane and, if it was the first, lets the next one go.
    pub(super) fn leave_lane(&mut self, ticket: Ticket, extra: &Extra) {
        let Some(key) = &extra.key else { return };
        let Some(lane) = self.lanes.get_mut(key) else {
            return;
        };
        lane.awaited -= usize::from(extra.lender.is_some());
        if lane.jobs.pop_front_if(|first| *first == ticket).is_none() {
            if let Ok(position) = lane.jobs.binary_search(&ticket) {
                lane.jobs.remove(position);
            }
            return;
        }
        let Some(&next) = lane.jobs.front() else {
            self.lanes.remove(key);
            if self.lanes.is_empty() {
                self.lanes.shrink_to(SPARE);
            }
            return;
        };
        let place = match self.entries.place(next) {
            _ if lane.awaited > 0 => Place::Awaited,
            Some(Place::WaitingHeld) => self.entries[next].waiting_place(),
            _ => self.entries[next].ready_place(),
        };
        self.relocate(next, place);
    }
}
