//! Figures read from the ledger.

use std::sync::Arc;
use std::time::Duration;

use metapool_core::{Abandoned, Health, Holder, SubmitError, SubmitErrorKind, Usage};
use tokio::time::Instant;

use super::{Ledger, Place};

/// How long a queued job may wait, and how long a refusal is remembered, by the health check.
const PATIENCE: Duration = Duration::from_secs(1);

impl Ledger {
    pub(crate) fn len(&self, place: Place) -> usize {
        self.entries.len(place)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// How many entries there have ever been.
    pub(crate) fn entered(&self) -> u64 {
        self.entries.inserted()
    }

    pub(crate) fn completed(&self) -> u64 {
        self.counts.completed
    }

    pub(crate) fn slots(&self) -> usize {
        self.slots
    }

    pub(super) fn free(&self) -> usize {
        self.slots.saturating_sub(self.len(Place::Running))
    }

    /// Queued jobs that start in their turn, as slots come free.
    pub(super) fn in_line(&self) -> usize {
        self.len(Place::Normal) + self.len(Place::Promised) + self.len(Place::Priority)
    }

    /// Accepted entries that need only a slot.
    pub(super) fn ready(&self) -> usize {
        self.in_line() + self.len(Place::Awaited) + self.len(Place::Reserved)
    }

    /// The queue places in use. A job for which a slot is free takes none, even though its worker
    /// may not have woken yet.
    pub(crate) fn queued(&self) -> usize {
        self.len(Place::Held) + self.ready().saturating_sub(self.free())
    }

    /// Submitters waiting for room.
    pub(crate) fn waiting(&self) -> usize {
        Place::WAITING
            .into_iter()
            .map(|place| self.len(place))
            .sum()
    }

    /// How many plain jobs could be accepted now.
    pub(crate) fn room(&self) -> usize {
        self.free().saturating_sub(self.ready())
            + self.limits.capacity.saturating_sub(self.queued())
    }

    /// Whether more slots would be used.
    pub(crate) fn has_backlog(&self) -> bool {
        self.ready() - self.len(Place::Reserved) > self.free()
            || self.len(Place::WaitingNormal) + self.len(Place::WaitingPriority) > 0
    }

    pub(crate) fn usage(&self) -> Usage {
        let mut usage = self.counts.clone();
        usage.limit = self.limits.max as u64;
        usage.in_use = self.len(Place::Running).saturating_sub(self.lenders) as u64;
        usage.waiting = (self.queued() + self.waiting()) as u64;
        usage
    }

    pub(crate) fn holders(&self, places: &[Place]) -> Vec<Holder> {
        let now = Instant::now();
        let entries = places.iter().flat_map(|&place| self.entries.iter(place));
        let holders = entries.map(|(_, entry)| {
            let mut holder =
                Holder::new(Some(entry.site), now.saturating_duration_since(entry.since));
            holder.span = entry
                .job
                .as_ref()
                .and_then(|job| job.header().context.span_name())
                .map(str::to_owned);

            holder
        });
        holders.collect()
    }

    pub(crate) fn unfinished(&self) -> Vec<Abandoned> {
        let kinds: [(_, &[_]); 4] = [
            ("running job", &[Place::Running]),
            ("queued job", &Place::QUEUED),
            ("must-finish section", &[Place::Section]),
            ("reservation", &[Place::Reserved]),
        ];
        let all = kinds
            .into_iter()
            .map(|(what, places)| Abandoned::held(what, self.holders(places)));
        all.filter(|abandoned| abandoned.count > 0).collect()
    }

    pub(crate) fn health(&self) -> Health {
        let age = |place| {
            self.entries
                .first(place)
                .map(|first| self.entries[first].since.elapsed())
        };
        let trouble = if self.waiting() > 0 {
            "submitters are waiting for room"
        } else if self.last_refusal.is_some_and(|at| at.elapsed() < PATIENCE) {
            "jobs are being turned away"
        } else if self.has_backlog()
            && [Place::Normal, Place::Promised, Place::Priority]
                .into_iter()
                .any(|place| age(place) > Some(PATIENCE / 2))
        {
            "jobs keep waiting for a worker"
        } else {
            return Health::up();
        };
        let (running, max, queued) = (self.len(Place::Running), self.limits.max, self.queued());
        Health::degraded(format!(
            "{trouble}: {running} of {max} running, {queued} queued"
        ))
    }

    pub(crate) fn error(&self, name: &Arc<str>, kind: SubmitErrorKind) -> SubmitError {
        SubmitError::new(name.clone(), kind).with_load(
            self.len(Place::Running),
            self.limits.max,
            self.queued(),
        )
    }
}
