//! The timers of one resource: on tokio's wheel, or due and waiting for the executor.

use std::collections::{BTreeMap, HashMap};
use std::mem;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use metapool_core::{Distribution, JobContext};
use slab::Slab;
use tokio::time::Instant;
use tokio_util::time::DelayQueue;

use crate::Schedule;
use crate::entry::{Entry, EntryRef, Run, Source, Stage};

/// The wheel panics on a time that is about two years past its last expiry. So it always holds a
/// heartbeat that expires this often, and later timers reach their time in hops.
const HOP: Duration = Duration::from_secs(30 * 86_400);
/// The storage that an empty wheel may keep.
const SPARE: usize = 4096;
/// No index: `max-pending` keeps those far lower.
const HEARTBEAT: u32 = u32::MAX;

/// The user's code that an ended timer held. It must be dropped outside the locks.
pub(crate) type Remains = (Option<Run>, Option<(Option<Schedule>, JobContext)>);

/// A timer whose time has come.
pub(crate) struct Due {
    pub(crate) at: Instant,
    pub(crate) order: u32,
    pub(crate) entry: EntryRef,
}

#[derive(Clone, Default)]
pub(crate) struct Counts {
    pub(crate) fired: u64,
    pub(crate) failed: u64,
    pub(crate) missed: u64,
    pub(crate) cancelled: u64,
    pub(crate) lateness: Distribution,
}

pub(crate) struct Wheel {
    /// Indices into `entries`, and the heartbeat.
    armed: DelayQueue<u32>,
    /// The wheel cannot list what it holds, which shutdown needs.
    entries: Slab<EntryRef>,
    /// The latest time that may go on the wheel.
    horizon: Instant,
    next_order: u32,
    /// The timers that wait for room in the executor, by turn.
    pub(crate) due: BTreeMap<u64, Due>,
    next_turn: u64,
    pub(crate) keys: HashMap<Arc<str>, EntryRef>,
    pub(crate) counts: Counts,
    pub(crate) closed: bool,
    driver: Option<Waker>,
}

impl Wheel {
    /// It must be called on the runtime. The heartbeat then keeps the wheel's one `Sleep` alive,
    /// so timers can be set from any thread.
    pub(crate) fn new() -> Self {
        let mut wheel = Self {
            armed: DelayQueue::new(),
            entries: Slab::new(),
            horizon: Instant::now(),
            next_order: 0,
            due: BTreeMap::new(),
            next_turn: 0,
            keys: HashMap::new(),
            counts: Counts::default(),
            closed: false,
            driver: None,
        };
        wheel.beat();
        wheel
    }

    fn beat(&mut self) {
        self.horizon += HOP;
        self.armed.insert_at(HEARTBEAT, self.horizon - HOP / 2);
    }

    /// The timers that have yet to be given to the executor.
    pub(crate) fn pending(&self) -> usize {
        self.entries.len() + self.due.len()
    }

    pub(crate) fn arm(&mut self, shared: &EntryRef, entry: &mut Entry<dyn Source>, at: Instant) {
        if at > self.horizon || entry.extra.is_some() {
            entry.extra().due = Some(at);
        }
        let index = self.entries.insert(shared.clone()) as u32;
        let slot = self.armed.insert_at(index, at.min(self.horizon));
        self.next_order = self.next_order.wrapping_add(1);
        entry.stage = Stage::Armed {
            slot,
            order: self.next_order,
        };
    }

    pub(crate) fn next_run(&self, entry: &Entry<dyn Source>) -> Option<Instant> {
        match entry.stage {
            Stage::Armed { slot, .. } => entry.due().or_else(|| Some(self.armed.deadline(&slot))),
            Stage::Loose | Stage::Due(_) | Stage::Queued => Some(Instant::now()),
            Stage::Running | Stage::RunningLast | Stage::Over => None,
        }
    }

    /// Prevents every run that has not begun. `None` if there was none to prevent.
    pub(crate) fn end(&mut self, entry: &mut Entry<dyn Source>) -> Option<Remains> {
        entry.stage = match entry.stage {
            Stage::Over | Stage::RunningLast => return None,
            Stage::Running => Stage::RunningLast,
            Stage::Loose | Stage::Queued => Stage::Over,
            Stage::Due(turn) => {
                self.due.remove(&turn);
                Stage::Over
            }
            Stage::Armed { slot, .. } => {
                self.entries
                    .remove(self.armed.remove(&slot).into_inner() as usize);
                if self.is_oversized() {
                    self.wake();
                }
                Stage::Over
            }
        };
        let mut held = None;
        if let Some(extra) = &mut entry.extra {
            // The context goes too, or a handle that is kept would hold its span open.
            held = Some((extra.schedule.take(), mem::take(&mut extra.context)));
            if let Some(key) = extra.key.take() {
                self.keys.remove(&key);
            }
        }
        Some((entry.source.take(), held))
    }

    /// Takes off the timers whose time has come, and has `cx` woken when there are more.
    pub(crate) fn take_expired(&mut self, cx: &mut Context<'_>) -> Vec<Due> {
        self.driver = Some(cx.waker().clone());
        if self.is_oversized() {
            (self.armed, self.entries, self.horizon) =
                (DelayQueue::new(), Slab::new(), Instant::now());
            self.keys.shrink_to(SPARE);
            self.beat();
        }
        let mut expired = Vec::new();
        while let Poll::Ready(Some(item)) = self.armed.poll_expired(cx) {
            let (at, index) = (item.deadline(), item.into_inner());
            if index == HEARTBEAT {
                self.beat();
                continue;
            }
            let shared = self.entries.remove(index as usize);
            let mut entry = shared.lock();
            if let Some(due) = entry.due().filter(|&due| due > at) {
                self.arm(&shared, &mut entry, due);
            } else if let Stage::Armed { order, .. } = mem::replace(&mut entry.stage, Stage::Loose)
            {
                expired.push(Due {
                    at,
                    order,
                    entry: shared.clone(),
                });
            }
        }
        expired
    }

    /// Takes every timer off the wheel, with the time that it was set for.
    pub(crate) fn disarm_all(&mut self) -> Vec<Due> {
        let mut all = Vec::with_capacity(self.entries.len());
        for (_, shared) in mem::take(&mut self.entries) {
            let mut entry = shared.lock();
            if let Stage::Armed { slot, order } = mem::replace(&mut entry.stage, Stage::Loose) {
                let at = entry.due().unwrap_or(self.armed.deadline(&slot));
                all.push(Due {
                    at,
                    order,
                    entry: shared.clone(),
                });
            }
        }
        self.armed = DelayQueue::new();
        all
    }

    /// Puts timers that have just come off the wheel in line for the executor.
    pub(crate) fn line_up(&mut self, mut expired: Vec<Due>) {
        // The wheel gives the timers of one millisecond in no particular order.
        expired.sort_unstable_by_key(|due| (due.at, due.order));
        for due in expired {
            self.next_turn += 1;
            due.entry.lock().stage = Stage::Due(self.next_turn);
            self.due.insert(self.next_turn, due);
        }
    }

    pub(crate) fn first_due(&self) -> Option<&Due> {
        self.due.values().next()
    }

    fn is_oversized(&self) -> bool {
        self.entries.is_empty() && self.entries.capacity() > SPARE
    }

    pub(crate) fn wake(&mut self) {
        if let Some(driver) = self.driver.take() {
            driver.wake();
        }
    }
}
