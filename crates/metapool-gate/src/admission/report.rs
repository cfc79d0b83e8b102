//! What onlookers see: usage, holders, health and the text of a refusal.

use std::collections::HashSet;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use metapool_core::metrics::{BUCKET_BOUNDS, BUCKETS, Distribution};
use metapool_core::{AcquireError, AcquireErrorKind, Health, Holder, Refusal, Usage};
use smallvec::SmallVec;

use super::clock::{MILLISECOND, Nanos, nanos};
use super::holders::Record;
use super::{Core, Layer, Phase, Status};

/// How many holders a refusal names.
const NAMED: usize = 3;
/// A refusal looks at no more slots than this, so that shedding load stays cheap at any size.
const LOOK_AT: usize = 256;

/// A wait shorter than this is ordinary turn-taking.
const HURTS: Nanos = 10 * MILLISECOND;
/// Health is degraded when callers were hurt in this many of the last eight ticks.
const HURT_TICKS: u32 = 6;

/// The waits of those who were served. Unlike a [`Distribution`], it does no `Duration` arithmetic
/// under the lock.
#[derive(Default)]
#[repr(C)]
pub(super) struct Waits {
    sum: u128,
    buckets: [u64; BUCKETS],
}

impl Waits {
    #[inline]
    pub(super) fn record(&mut self, waited: Nanos) {
        self.sum += u128::from(waited);
        self.buckets[BUCKET_BOUNDS
            .iter()
            .position(|bound| waited <= nanos(*bound))
            .unwrap_or(BUCKETS - 1)] += 1;
    }

    pub(super) fn count(&self) -> u64 {
        self.buckets.iter().sum()
    }

    fn snapshot(&self) -> Distribution {
        let sum = Duration::from_nanos_u128(self.sum);
        Distribution {
            buckets: self.buckets,
            sum,
        }
    }
}

/// What one tick leaves for the next.
#[derive(Default)]
pub(super) struct Watch {
    refused: u64,
}

impl<L: Layer> Core<L> {
    fn records(&self) -> impl ExactSizeIterator<Item = (u32, &Record)> {
        let slots = self.state.lock().books.len() as u32;
        (0..slots).map(|index| (index, &self.slots.at(index).record))
    }

    pub(crate) fn note_failure(&self) {
        self.holds.failed.fetch_add(1, Relaxed);
    }

    pub(crate) fn usage(&self) -> Usage {
        let mut usage = Usage::default();
        usage.hold = self.holds.timed.snapshot();
        let mut lent = 0;
        for (_, record) in self.records() {
            usage.completed += record.returned.load(Relaxed);
            lent += record.lent.load(Relaxed);
            if record.since.load(Relaxed) != 0 {
                usage.in_use += record.weight.load(Relaxed);
            }
        }
        usage.failed = self.holds.failed.load(Relaxed);
        let state = self.state.lock();
        (usage.limit, usage.waiting, usage.wait) =
            (state.limit, state.waiting() as u64, state.waits.snapshot());
        let counts = state.counts.clone();
        drop(state);
        (usage.timeouts, usage.cancelled) = (counts.timeouts, counts.cancelled);
        (usage.rejected, usage.leaks) = (counts.rejected, counts.leaks);
        // Whoever is in neither histogram did not wait, or held for next to no time.
        usage.wait.buckets[0] += lent.saturating_sub(usage.wait.count());
        usage.hold.buckets[0] += usage.completed.saturating_sub(usage.hold.count());
        usage.hold.sum += Duration::from_nanos(self.holds.untimed.load(Relaxed));
        usage
    }

    /// How many holds have begun.
    pub(crate) fn lent(&self) -> u64 {
        self.records()
            .map(|(_, record)| record.lent.load(Relaxed))
            .sum()
    }

    /// All the time that callers have spent holding or waiting, up to this moment.
    pub(crate) fn demand(&self) -> Duration {
        let now = self.clock.now();
        let age = |since: Nanos| Duration::from_nanos(now.saturating_sub(since));
        let held = self.holds.timed.snapshot().sum
            + Duration::from_nanos(self.holds.untimed.load(Relaxed));
        let holding = self
            .records()
            .map(|(_, record)| record.since.load(Relaxed))
            .filter(|since| *since != 0);
        let holding: Duration = holding.map(age).sum();
        let state = self.state.lock();
        let waiting: Duration = state
            .queue
            .iter()
            .map(|(_, waiter)| age(waiter.since))
            .sum();
        held + holding + state.waits.snapshot().sum + state.counts.wasted + waiting
    }

    pub(crate) fn holders(&self) -> Vec<Holder> {
        let waiting: HashSet<_> = self
            .state
            .lock()
            .queue
            .iter()
            .filter_map(|(_, waiter)| waiter.task)
            .collect();
        let (now, threshold) = (self.clock.now(), self.leak_threshold.load(Relaxed));
        let holders = self.records().filter_map(|(_, record)| {
            let mut holder = record.holder(now, threshold)?;
            holder.waiting_for_more = record
                .task
                .load()
                .is_some_and(|task| waiting.contains(&task));
            Some(holder)
        });
        holders.collect()
    }

    #[cold]
    pub(crate) fn refusal(
        &self,
        kind: AcquireErrorKind,
        waited: Nanos,
        stuck: bool,
    ) -> AcquireError {
        let mut refusal = Refusal::new(self.name.clone(), kind);
        refusal.waited = Duration::from_nanos(waited);
        let state = self.state.lock();
        (refusal.limit, refusal.waiting) = (state.limit, state.waiting() as u64);
        let (ready, slots, oldest) = (
            state.in_phase(Phase::Ready),
            state.books.len(),
            state.oldest.clone(),
        );
        drop(state);

        let oldest = if slots <= LOOK_AT {
            let (in_use, oldest) = self.census();
            refusal.in_use = in_use;
            oldest
        } else {
            // Whoever was refused found nothing idle, and the last tick found the oldest holders.
            refusal.in_use = ready;
            oldest
        };
        if !matches!(
            kind,
            AcquireErrorKind::NotStarted | AcquireErrorKind::Closed
        ) {
            let (now, threshold) = (self.clock.now(), self.leak_threshold.load(Relaxed));
            refusal.holders.extend(
                oldest
                    .iter()
                    .filter_map(|&index| self.slots.at(index).record.holder(now, threshold)),
            );
        }
        let stuck = stuck && refusal.in_use < refusal.limit;
        L::explain(self, &mut refusal, stuck);
        refusal.into()
    }

    /// The weight that is held, and the slots that have been held longest.
    fn census(&self) -> (u64, SmallVec<[u32; NAMED]>) {
        let mut in_use = 0;
        let mut oldest = SmallVec::<[(Nanos, u32); NAMED + 1]>::new();
        for (index, record) in self.records() {
            let since = record.since.load(Relaxed);
            if since != 0 {
                in_use += record.weight.load(Relaxed);
                oldest.insert(
                    oldest.partition_point(|(other, _)| *other <= since),
                    (since, index),
                );
                oldest.truncate(NAMED);
            }
        }
        (in_use, oldest.into_iter().map(|(_, index)| index).collect())
    }

    /// Reports each leak once. Returns the slots that have leaked, with the start of each hold.
    pub(crate) fn find_leaks(&self) -> Vec<(u32, Nanos)> {
        let (now, threshold) = (self.clock.now(), self.leak_threshold.load(Relaxed));
        let mut leaked = Vec::new();
        for (index, record) in self.records() {
            let since = record.since.load(Relaxed);
            if since == 0
                || now.saturating_sub(since) < threshold
                || record.long_running.load(Relaxed)
            {
                continue;
            }
            leaked.push((index, since));
            if record.reported.swap(since, Relaxed) != since
                && let Some(holder) = record.holder(now, threshold)
            {
                self.state.lock().counts.leaks += 1;
                match self.context.get() {
                    Some(context) => context.report_leak(&holder),
                    None => tracing::warn!(resource = %self.name, %holder, "possible leak"),
                }
            }
        }
        leaked
    }

    /// Notes whether callers are being hurt by waiting.
    pub(super) fn watch(&self, watch: &mut Watch) {
        let now = self.clock.now();
        let state = self.state.lock();
        let oldest = state.queue.front().and_then(|key| state.queue.get(key));
        let queued = oldest.is_some_and(|waiter| now.saturating_sub(waiter.since) >= HURTS);
        let refused = state.counts.timeouts + state.counts.rejected;
        let large = state.books.len() > LOOK_AT;
        drop(state);
        let hurt = queued | (std::mem::replace(&mut watch.refused, refused) != refused);
        self.pressure.store(
            (self.pressure.load(Relaxed) << 1 | u32::from(hurt)) & 0xff,
            Relaxed,
        );
        if large {
            let (_, oldest) = self.census();
            self.state.lock().oldest = oldest;
        }
    }

    pub(crate) fn health(&self) -> Health {
        let state = self.state.lock();
        let (status, limit, waiting) = (state.status, state.limit, state.waiting());
        drop(state);
        match status {
            Status::Created => Health::down("not started"),
            Status::Closed => Health::down("closed"),
            Status::Open if self.pressure.load(Relaxed).count_ones() >= HURT_TICKS => {
                let key = self.identity.limit_key;
                Health::degraded(format!(
                    "callers keep waiting or being refused: {waiting} waiting, `{key}` is {limit}"
                ))
            }
            Status::Open => Health::up(),
        }
    }
}
