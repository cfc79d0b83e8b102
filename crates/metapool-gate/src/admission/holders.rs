//! Who holds each slot, and for how long.
//!
//! Reading the clock costs more than all the rest of an uncontended acquire. So a slot that keeps
//! turning over within microseconds is timed only once in a while, and at least once a tick. Its other
//! holds count as short ones, and begin in the same [`Moment`] as one that was timed.

use std::fmt::Display;
use std::panic::Location;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use crossbeam_utils::atomic::AtomicCell;
use metapool_core::Holder;
use metapool_core::metrics::Histogram;
use tokio::task::{self, coop};
use tracing::Span;

use super::clock::{MICROSECOND, MILLISECOND, Moment, Nanos};
use super::{Entry, Layer};

/// A slot is hot once this many uses in a row have each come within `QUICK`.
const STREAK: u8 = 32;
const QUICK: Nanos = 20 * MICROSECOND;
/// The uses of a hot slot that go untimed between two that are timed.
const UNTIMED: u8 = u8::MAX;

type Detail = (Span, Arc<dyn Display + Send + Sync>);

/// What onlookers may read of a slot. Only its holder writes it, apart from `reported`.
#[derive(Default)]
#[repr(C)]
pub(super) struct Record {
    /// When it was lent, or 0 if it is not.
    pub(super) since: AtomicU64,
    location: AtomicCell<Option<&'static Location<'static>>>,
    pub(super) task: AtomicCell<Option<task::Id>>,
    pub(super) weight: AtomicU64,
    pub(super) lent: AtomicU64,
    pub(super) returned: AtomicU64,
    pub(super) long_running: AtomicBool,
    /// The `since` of the last hold that was reported as a leak.
    pub(super) reported: AtomicU64,
    detail: Mutex<Option<Detail>>,
}

impl Record {
    pub(super) fn holder(&self, now: Nanos, leak_threshold: Nanos) -> Option<Holder> {
        let since = Some(self.since.load(Relaxed)).filter(|since| *since != 0)?;
        let age = now.saturating_sub(since);
        let mut holder = Holder::new(self.location.load(), Duration::from_nanos(age));
        holder.long_running = self.long_running.load(Relaxed);
        holder.leaked = !holder.long_running && age >= leak_threshold;
        let detail = self
            .detail
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone();
        if let Some((span, detail)) = detail {
            holder.span = span.metadata().map(|span| span.name().to_owned());
            holder.detail = Some(detail.to_string()).filter(|text| !text.is_empty());
        }
        Some(holder)
    }

    fn replace_detail(&self, detail: Option<Detail>) -> Option<Detail> {
        std::mem::replace(
            &mut *self.detail.lock().unwrap_or_else(PoisonError::into_inner),
            detail,
        )
    }
}

/// The figures of the holds that were timed.
#[derive(Default)]
pub(super) struct Holds {
    pub(super) timed: Histogram,
    /// An estimate of the total length of the others.
    pub(super) untimed: AtomicU64,
    pub(super) failed: AtomicU64,
}

#[derive(Default)]
pub(crate) struct Timing {
    /// The last time that was read for this entry, and the tick that it was read in.
    pub(crate) stamp: Nanos,
    tick: u32,
    /// When the credit was given.
    moment: Moment,
    /// The clock moves as tokio's does when it is paused. It can then jump within one moment.
    paused: bool,
    last_timed: Nanos,
    streak: u8,
    /// How many more uses may go untimed.
    credit: u8,
    skipped: u8,
    timed: bool,
    /// Whether the record has a detail or a mark to clear.
    annotated: bool,
}

impl Timing {
    #[inline]
    pub(super) fn granted(&mut self, now: Nanos) {
        self.stamp = now;
    }
}

#[inline]
fn bump(count: &AtomicU64) {
    count.store(count.load(Relaxed) + 1, Relaxed);
}

impl<L: Layer> Entry<L> {
    /// Begins a use. Returns the time, unless the slot is hot and was timed a moment ago.
    #[inline]
    pub(crate) fn begin(&mut self, must_time: bool) -> Option<Nanos> {
        let (timing, core) = (&mut self.timing, &self.seat.core);
        if timing.credit > 0
            && !must_time
            && timing.tick == core.tick.load(Relaxed)
            && timing.moment == Moment::now()
            && (!timing.paused || timing.stamp == core.clock.now())
        {
            timing.credit -= 1;
            timing.skipped = timing.skipped.saturating_add(1);
            timing.timed = false;
            return None;
        }
        Some(self.restart())
    }

    /// Times this use from now.
    #[inline(never)]
    pub(crate) fn restart(&mut self) -> Nanos {
        // See `Waiter::poll_budget`.
        if coop::has_budget_remaining()
            && let Poll::Ready(charge) = coop::poll_proceed(&mut Context::from_waker(Waker::noop()))
        {
            charge.made_progress();
        }
        self.timing.timed = true;
        self.read_clock()
    }

    fn read_clock(&mut self) -> Nanos {
        self.timing.tick = self.seat.core.tick.load(Relaxed);
        self.timing.stamp = self.seat.core.clock.now();
        self.timing.stamp
    }

    #[inline]
    fn record(&self) -> &Record {
        &self.seat.core.slots.at(self.seat.index).record
    }

    /// Shows the entry as held.
    #[inline]
    pub(crate) fn lend(&self, location: Option<&'static Location<'static>>) {
        let record = self.record();
        record.location.store(location);
        record.task.store(task::try_id());
        record.weight.store(self.seat.weight, Relaxed);
        record.since.store(self.timing.stamp, Relaxed);
        bump(&record.lent);
    }

    /// Ends a hold. Returns the time, if it was read.
    #[inline]
    pub(crate) fn end(&mut self) -> Option<Nanos> {
        let record = self.record();
        record.since.store(0, Relaxed);
        bump(&record.returned);
        if self.timing.annotated {
            self.clear_annotations();
        }
        let untimed = !self.timing.timed && self.timing.tick == self.seat.core.tick.load(Relaxed);
        if untimed { None } else { Some(self.measure()) }
    }

    #[inline(never)]
    fn measure(&mut self) -> Nanos {
        let began = self.timing.stamp;
        let now = self.read_clock();
        let (timing, holds) = (&mut self.timing, &self.seat.core.holds);
        let held = now.saturating_sub(began);
        holds.timed.record(Duration::from_nanos(held));

        let skipped = u64::from(std::mem::take(&mut timing.skipped));
        let elapsed = now.saturating_sub(std::mem::replace(&mut timing.last_timed, now));
        let each = elapsed / (skipped + 1);
        if skipped > 0 {
            holds
                .untimed
                .fetch_add(held.min(each).min(QUICK) * skipped, Relaxed);
        }
        timing.streak = if each < QUICK {
            timing.streak.saturating_add(1)
        } else {
            0
        };
        timing.credit = 0;
        if timing.streak >= STREAK && timing.tick != 0 {
            timing.credit = UNTIMED;
            timing.moment = Moment::now();
            timing.paused = elapsed.is_multiple_of(MILLISECOND);
        }
        now
    }

    #[cold]
    fn clear_annotations(&mut self) {
        self.timing.annotated = false;
        self.record().long_running.store(false, Relaxed);
        self.record().replace_detail(None);
    }

    pub(crate) fn describe(&mut self, detail: Arc<dyn Display + Send + Sync>) {
        self.timing.annotated = true;
        self.record()
            .replace_detail(Some((Span::current(), detail)));
    }

    pub(crate) fn mark_long_running(&mut self) {
        self.timing.annotated = true;
        self.record().long_running.store(true, Relaxed);
    }
}
