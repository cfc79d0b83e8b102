//! Waiting for permits in arrival order. Whoever looks at a bucket grants what has fallen due.

use std::{
    num::NonZeroU32,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use metapool_core::{Quota, RateLimitError};
use tokio::{
    sync::Notify,
    task::coop,
    time::{Instant, timeout_at},
};

use super::{
    Engine, Place,
    bucket::Waiter,
    keys::Lookup,
    rate::{Refusal, nanos},
};

/// Counts the waiters of all buckets together.
pub(super) struct Line {
    len: AtomicUsize,
    max: AtomicUsize,
    tickets: AtomicU64,
}

impl Line {
    pub(super) fn new(max: usize) -> Self {
        Self {
            len: AtomicUsize::new(0),
            max: AtomicUsize::new(max),
            tickets: AtomicU64::new(0),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.len.load(Relaxed)
    }

    fn ticket(&self) -> Option<u64> {
        let max = self.max.load(Relaxed);
        self.len
            .fetch_update(Relaxed, Relaxed, |len| (len < max).then(|| len + 1))
            .ok()?;
        Some(self.tickets.fetch_add(1, Relaxed))
    }
}

/// A place in line, given up on drop.
struct Waiting<'a> {
    engine: &'a Engine,
    place: Place,
    waiter: Arc<Waiter>,
}

impl Engine {
    pub(crate) fn set_max_waiters(&self, max: usize) {
        self.line.max.store(max, Relaxed);
    }

    pub(crate) async fn acquire(
        &self,
        key: Option<&str>,
        permits: u32,
        max_wait: Duration,
    ) -> Result<(), RateLimitError> {
        let Some(permits) = NonZeroU32::new(permits) else {
            return Ok(());
        };
        let max_wait = max_wait.min(Quota::MAX_PERIOD);
        let outcome = match self.take_or_join(key, permits, max_wait) {
            Ok(Some(waiting)) => {
                let outcome = waiting.until(Instant::now() + max_wait).await;
                return self.count(outcome).map_err(Into::into);
            }
            at_once => self.count(at_once.map(drop)),
        };
        // A loop that is always answered at once must still let other tasks run.
        coop::consume_budget().await;
        outcome.map_err(Into::into)
    }

    fn take_or_join(
        &self,
        key: Option<&str>,
        permits: NonZeroU32,
        max_wait: Duration,
    ) -> Result<Option<Waiting<'_>>, Refusal> {
        if key.is_none()
            && let Some(local) = self.locals.get()
            && let Some(Ok(())) = self.take_unlocked(local, permits)
        {
            return Ok(None);
        }
        self.with(
            self.place(key, Lookup::Track),
            |bucket, rate, now, place| {
                self.admitting()?;
                let wait = match bucket.take(rate, now, permits) {
                    Err(Refusal::Wait(wait)) if wait <= nanos(max_wait) => wait,
                    outcome => return outcome.map(|()| None),
                };
                let waiter = Arc::new(Waiter {
                    ticket: self.line.ticket().ok_or(Refusal::Wait(wait))?,
                    permits,
                    since: now,
                    outcome: OnceLock::new(),
                    bell: Notify::new(),
                });
                bucket.join(Arc::clone(&waiter));
                Ok(Some(Waiting {
                    engine: self,
                    place,
                    waiter,
                }))
            },
        )
    }
}

impl Waiting<'_> {
    async fn until(self, deadline: Instant) -> Result<(), Refusal> {
        let waiter = &*self.waiter;
        loop {
            if let Some(outcome) = waiter.outcome.get() {
                return *outcome;
            }
            let expired = Instant::now() >= deadline;
            let nap = self.engine.with(self.place, |bucket, rate, now, _| {
                let front = bucket.serve(rate, now);
                if expired && waiter.outcome.get().is_none() {
                    bucket.leave(waiter.ticket);
                    waiter
                        .outcome
                        .get_or_init(|| Err(bucket.wait_for(rate, now, waiter.permits)));
                }
                match front {
                    Some((ticket, wait)) if ticket == waiter.ticket => wait,
                    // The caller in front watches the time, but its future may not be polled.
                    _ => bucket.line_served_in(rate, now),
                }
            });
            if let Some(outcome) = waiter.outcome.get() {
                return *outcome;
            }
            let nap = Duration::from_nanos(nap).min(Quota::MAX_PERIOD);
            let wake = deadline.min(Instant::now() + nap);
            // Rung or not, the next round finds out what happened.
            let _ = timeout_at(wake, waiter.bell.notified()).await;
        }
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        if self.waiter.outcome.get().is_none() {
            self.engine.with(self.place, |bucket, _, _, _| {
                bucket.leave(self.waiter.ticket)
            });
        }
        self.engine.line.len.fetch_sub(1, Relaxed);
    }
}
