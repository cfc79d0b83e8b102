//! One caller's way through the queue.

use std::panic::Location;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use metapool_core::{AcquireError, AcquireErrorKind};
use tokio::task::{self, coop};
use tokio::time::{Sleep, sleep_until};

use super::clock::{Nanos, TICK, nanos};
use super::state::{Deferred, Queued};
use super::{Core, Entry, Layer, Phase};
use crate::WaitKey;

/// What a caller asks for, and where it is.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Request {
    pub(crate) location: Option<&'static Location<'static>>,
    timeout: Nanos,
    pub(crate) weight: u64,
    unless_full: bool,
}

const CONFIGURED: Nanos = Nanos::MAX;

impl Request {
    /// One slot for the calling line of code, within the configured timeout.
    #[track_caller]
    #[inline]
    #[expect(clippy::new_without_default, reason = "it records its caller")]
    pub const fn new() -> Self {
        Self::at(Some(Location::caller()))
    }

    /// As [`new`](Self::new), for a call site that was recorded earlier or is not known.
    #[inline]
    pub const fn at(location: Option<&'static Location<'static>>) -> Self {
        Self {
            location,
            timeout: CONFIGURED,
            weight: 1,
            unless_full: false,
        }
    }

    /// Waits this long instead.
    #[inline]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = nanos(timeout);
        self
    }

    /// Takes this much of a [`Gate`](crate::Gate)'s limit, and at least 1. An engine ignores it.
    #[inline]
    pub fn weight(mut self, weight: u64) -> Self {
        self.weight = weight.max(1);
        self
    }

    /// Refuses to wait for another caller. An engine still waits for its backend.
    #[inline]
    pub fn unless_full(mut self) -> Self {
        self.unless_full = true;
        self
    }

    fn patience<L: Layer>(&self, core: &Core<L>) -> Nanos {
        if self.timeout == CONFIGURED {
            core.acquire_timeout.load(Relaxed)
        } else {
            self.timeout
        }
    }
}

type Outcome<L> = Poll<Result<Box<Entry<L>>, AcquireError>>;

/// The state of one acquire. Its owner must call [`cancel`](Self::cancel) when it is dropped.
pub(crate) struct Waiter {
    pub(crate) request: Request,
    /// Set while we have an entry in the queue.
    key: Option<WaitKey>,
    /// When we first had to wait, or 0. From then on `request.timeout` is the real one.
    since: Nanos,
    /// `since` is a guess, which may be too early. It is replaced before a deadline rests on it.
    guessed: bool,
    /// We were served before, but with an object that proved unfit.
    pub(crate) retrying: bool,
    timer: Option<Pin<Box<Sleep>>>,
}

impl Waiter {
    #[inline]
    pub(crate) fn new(request: Request) -> Self {
        Self {
            request,
            key: None,
            since: 0,
            guessed: false,
            retrying: false,
            timer: None,
        }
    }

    #[inline]
    pub(crate) fn poll<L: Layer>(
        &mut self,
        core: &Arc<Core<L>>,
        cx: &mut Context<'_>,
    ) -> Outcome<L> {
        if let Some(key) = self.key {
            if let Some(entry) = core.mail.at(key.0).take() {
                self.key = None;
                return Poll::Ready(Ok(entry));
            }
            return self.poll_queued(core, key, cx);
        }
        if let Some(entry) = core.take_hinted(self.request.weight) {
            return Poll::Ready(Ok(entry));
        }
        self.join(core, cx)
    }

    /// Charges a success to the task's budget, or says that it is spent: a loop that always finds a
    /// slot must still let other tasks run. Only timed holds are charged, which are few in a hot loop.
    #[inline]
    pub(crate) fn poll_budget(&self, cx: &mut Context<'_>) -> Poll<()> {
        if self.key.is_none() && !coop::has_budget_remaining() {
            drop(ready!(coop::poll_proceed(cx)));
        }
        Poll::Ready(())
    }

    #[inline(never)]
    fn join<L: Layer>(&mut self, core: &Arc<Core<L>>, cx: &mut Context<'_>) -> Outcome<L> {
        let weight = self.request.weight;
        let mut state = core.state.lock();
        let admitted = match state.admit(core, weight) {
            Ok(Some(entry)) => return Poll::Ready(Ok(entry)),
            other => other.map(drop),
        };
        // The tick is read under the lock, where the last round of housekeeping nudges everyone.
        let tick = core.tick.load(Relaxed);
        let patient = self.since == 0 && self.request.patience(core) >= 10 * TICK;
        let guess = if patient {
            state.recent.guess(tick)
        } else {
            None
        };
        let now = guess.unwrap_or_else(|| core.clock.now());
        self.begin(core, now);
        self.guessed = guess.is_some();
        let refused = match admitted {
            Err(kind) => Some(kind),
            Ok(()) => {
                // A layer that makes its items may have one on the way for each free place.
                let coming = if L::MINT.is_some() {
                    0
                } else {
                    state.limit.saturating_sub(state.in_phase(Phase::Ready))
                };
                let behind_others = state.queue.len() as u64 >= coming;
                if state.refusing {
                    Some(AcquireErrorKind::Down)
                } else if behind_others && (self.request.unless_full || self.request.timeout == 0) {
                    Some(AcquireErrorKind::Busy)
                } else if behind_others && state.waiting() >= state.max_waiters && !self.retrying {
                    Some(AcquireErrorKind::QueueFull)
                } else {
                    None
                }
            }
        };
        if let Some(kind) = refused {
            state.counts.rejected += 1;
            drop(state);
            return Poll::Ready(Err(core.refusal(
                kind,
                now.saturating_sub(self.since),
                false,
            )));
        }
        // Most waits end long before their deadline, so a timer is set only when housekeeping finds
        // us still here.
        let nudged =
            self.timer.is_some() || self.deadline() < now + 3 * TICK || self.retrying || tick == 0;
        let waker = Some(cx.waker().clone());
        let queued = Queued {
            waker,
            since: self.since,
            served: 0,
            weight,
            task: task::try_id(),
            nudged: false,
            refused: None,
        };
        let key = if self.retrying {
            state.queue.push_front(queued)
        } else {
            state.queue.push_back(queued)
        };
        self.key = Some(key);
        let starved = L::MINT.is_none() && state.room() > 0;
        drop(state);
        if starved {
            L::replenish(core);
        }
        if nudged {
            self.poll_timer(core, cx)
        } else {
            Poll::Pending
        }
    }

    /// Woken with an empty mailbox: by a timer, by housekeeping, by a refusal, or for no reason.
    #[cold]
    fn poll_queued<L: Layer>(
        &mut self,
        core: &Arc<Core<L>>,
        key: WaitKey,
        cx: &mut Context<'_>,
    ) -> Outcome<L> {
        let mut state = core.state.lock();
        if !state.queue.is_linked(key) {
            drop(state);
            return Poll::Ready(self.settle(core));
        }
        let waker = cx.waker();
        let (stale, nudged) = state.queue.get_mut(key).map_or((None, false), |queued| {
            let current = queued
                .waker
                .as_ref()
                .is_some_and(|old| old.will_wake(waker));
            (
                if current {
                    None
                } else {
                    queued.waker.replace(waker.clone())
                },
                queued.nudged,
            )
        });
        drop((state, stale));
        if nudged || self.timer.is_some() {
            self.poll_timer(core, cx)
        } else {
            Poll::Pending
        }
    }

    fn poll_timer<L: Layer>(&mut self, core: &Arc<Core<L>>, cx: &mut Context<'_>) -> Outcome<L> {
        ready!(self.poll_deadline(core, cx));
        Poll::Ready(self.settle(core))
    }

    /// Ready when the caller's time is up. The first call starts that time, if nothing else has.
    pub(crate) fn poll_deadline<L: Layer>(
        &mut self,
        core: &Core<L>,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        let now = core.clock.now();
        self.begin(core, now);
        let deadline = self.deadline();
        if now >= deadline {
            return Poll::Ready(());
        }
        self.timer
            .get_or_insert_with(|| Box::pin(sleep_until(core.clock.instant(deadline))))
            .as_mut()
            .poll(cx)
    }

    #[inline]
    fn begin<L: Layer>(&mut self, core: &Core<L>, now: Nanos) {
        if std::mem::take(&mut self.guessed) || self.since == 0 {
            self.since = now;
            self.request.timeout = self.request.patience(core);
        }
    }

    fn deadline(&self) -> Nanos {
        self.since + self.request.timeout
    }

    /// How long the caller may still wait.
    pub(crate) fn remaining<L: Layer>(&mut self, core: &Core<L>) -> Duration {
        let now = core.clock.now();
        self.begin(core, now);
        Duration::from_nanos(self.deadline().saturating_sub(now))
    }

    /// Ends the wait now: with the entry if one has come, else with the refusal or a timeout.
    pub(crate) fn settle<L: Layer>(
        &mut self,
        core: &Arc<Core<L>>,
    ) -> Result<Box<Entry<L>>, AcquireError> {
        let (kind, stuck) = match self.leave(core, true) {
            Ok(entry) => return Ok(entry),
            Err(Some(kind)) => (kind, false),
            Err(None) => (
                AcquireErrorKind::Busy,
                core.state.lock().last_served <= self.since,
            ),
        };
        Err(core.refusal(kind, core.clock.now().saturating_sub(self.since), stuck))
    }

    /// The error of a caller whose time ran out while the backend had its object.
    pub(crate) fn unanswered<L: Layer>(&self, core: &Core<L>) -> AcquireError {
        core.state.lock().counts.timeouts += 1;
        core.refusal(
            AcquireErrorKind::Unresponsive,
            core.clock.now().saturating_sub(self.since),
            false,
        )
    }

    #[inline]
    pub(crate) fn cancel<L: Layer>(&mut self, core: &Arc<Core<L>>) {
        if self.key.is_some()
            && let Ok(entry) = self.leave(core, false)
        {
            L::unclaimed(entry);
        }
    }

    #[cold]
    fn leave<L: Layer>(
        &mut self,
        core: &Arc<Core<L>>,
        timed_out: bool,
    ) -> Result<Box<Entry<L>>, Option<AcquireErrorKind>> {
        let key = self.key.take().ok_or(None)?;
        let now = core.clock.now();
        let mut state = core.state.lock();
        let waited = now.saturating_sub(self.since);
        // Grants are made under the lock, so none can arrive after this look.
        if let Some(entry) = core.mail.at(key.0).take() {
            if !timed_out {
                state.counts.cancelled += 1;
                state.overload.gave_up(now, waited);
            }
            return Ok(entry);
        }
        let queued = state.queue.remove(key);
        let refused = queued.as_ref().and_then(|queued| queued.refused);
        state.counts.wasted += Duration::from_nanos(waited);
        match refused {
            Some(_) => state.counts.rejected += 1,
            None if timed_out => state.counts.timeouts += 1,
            None => state.counts.cancelled += 1,
        }
        if refused.is_none() {
            state.overload.gave_up(now, waited);
        }
        // We may have been the heavy waiter that held up lighter ones.
        let mut deferred = Deferred::new();
        state.dispatch(core, &mut deferred);
        drop((state, queued));
        deferred.run();
        Err(refused)
    }
}
