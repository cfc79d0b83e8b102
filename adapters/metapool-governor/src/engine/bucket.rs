//! One bucket of permits and the callers waiting at it. Always used under a lock.

use std::{
    collections::BTreeMap,
    num::NonZeroU32,
    sync::{Arc, OnceLock},
};

use tokio::sync::Notify;

use super::rate::{HORIZON, Rate, Refusal};

/// How far a grant may be dated back to when it fell due. Timers are late by a millisecond or
/// two, which would otherwise cap a limiter with a small burst at about 1,000 grants a second.
const TIMER_SLACK: u64 = 5_000_000;

#[derive(Default)]
pub(super) struct Bucket {
    /// When every spent permit will have come back.
    pub(super) full_at: u64,
    /// The same, counting the permits that a tune to a smaller burst had to let off. Without it,
    /// tuning down and up again would hand them out for free.
    repaid_at: u64,
    /// When those permits would have come back with no tune. From then on they are forgotten.
    forgiven_at: u64,
    /// Never empty when it is there.
    line: Option<Box<Line>>,
}

#[derive(Default)]
struct Line {
    /// By ticket, which is arrival order.
    waiters: BTreeMap<u64, Arc<Waiter>>,
    /// The sum of their permits.
    owed: u64,
}

pub(super) struct Waiter {
    pub(super) ticket: u64,
    pub(super) permits: NonZeroU32,
    pub(super) since: u64,
    /// Set, under the lock, by whoever takes it out of the line.
    pub(super) outcome: OnceLock<Result<(), Refusal>>,
    /// Rung when it has an outcome, or has come to the front and must watch the time.
    pub(super) bell: Notify,
}

impl Bucket {
    /// A bucket that starts as far behind as `other` is.
    pub(super) fn following(other: &Bucket, rate: &Rate, now: u64) -> Self {
        Self {
            full_at: now + other.debt(rate, now),
            ..Self::default()
        }
    }

    pub(super) fn has_waiters(&self) -> bool {
        self.line.is_some()
    }

    /// Whether forgetting it would change no answer.
    pub(super) fn is_idle(&self, now: u64) -> bool {
        self.full_at <= now && self.line.is_none()
    }

    /// The debt that a newcomer faces. It counts what waiters are owed, so nobody overtakes them.
    fn debt(&self, rate: &Rate, now: u64) -> u64 {
        let owed = self.line.as_ref().map_or(0, |line| rate.cost(line.owed));
        (self.full_at.saturating_sub(now) + owed).min(HORIZON)
    }

    #[inline]
    pub(super) fn take(
        &mut self,
        rate: &Rate,
        now: u64,
        permits: NonZeroU32,
    ) -> Result<(), Refusal> {
        self.serve(rate, now);
        // With anyone left in line the debt is over a whole burst, so this refuses.
        self.full_at = now + rate.take(self.debt(rate, now), permits)?;
        Ok(())
    }

    pub(super) fn remaining(&mut self, rate: &Rate, now: u64) -> u32 {
        self.serve(rate, now);
        rate.remaining(self.debt(rate, now))
    }

    /// How long a newcomer would wait for `permits`.
    pub(super) fn wait_for(&self, rate: &Rate, now: u64, permits: NonZeroU32) -> Refusal {
        rate.take(self.debt(rate, now), permits)
            .err()
            .unwrap_or(Refusal::Wait(0))
    }

    /// How long until all who are now in line have their permits.
    pub(super) fn line_served_in(&self, rate: &Rate, now: u64) -> u64 {
        self.debt(rate, now).saturating_sub(rate.empty())
    }

    pub(super) fn join(&mut self, waiter: Arc<Waiter>) {
        let line = self.line.get_or_insert_default();
        line.owed += u64::from(waiter.permits.get());
        line.waiters.insert(waiter.ticket, waiter);
    }

    pub(super) fn leave(&mut self, ticket: u64) {
        let Some(line) = &mut self.line else { return };
        let Some(waiter) = line.waiters.remove(&ticket) else {
            return;
        };
        line.owed -= u64::from(waiter.permits.get());
        match line.waiters.first_key_value() {
            Some((&first, next)) if first > ticket => next.bell.notify_one(),
            Some(_) => {}
            None => self.line = None,
        }
    }

    /// Grants what has fallen due, in order. Returns the ticket now in front, and its wait.
    #[inline]
    pub(super) fn serve(&mut self, rate: &Rate, now: u64) -> Option<(u64, u64)> {
        self.line.as_ref()?;
        self.serve_line(rate, now)
    }

    fn serve_line(&mut self, rate: &Rate, now: u64) -> Option<(u64, u64)> {
        let mut at = now.saturating_sub(TIMER_SLACK);
        loop {
            let first = Arc::clone(self.line.as_ref()?.waiters.first_key_value()?.1);
            at = at.max(first.since);
            match rate.take(self.full_at.saturating_sub(at), first.permits) {
                Ok(debt) => {
                    self.full_at = at + debt;
                    self.answer(&first, Ok(()));
                }
                Err(Refusal::Wait(wait)) if at + wait <= now => at += wait,
                Err(Refusal::Wait(wait)) => return Some((first.ticket, at + wait - now)),
                Err(refusal) => self.answer(&first, Err(refusal)),
            }
        }
    }

    fn answer(&mut self, waiter: &Waiter, outcome: Result<(), Refusal>) {
        self.leave(waiter.ticket);
        waiter.outcome.get_or_init(|| outcome);
        waiter.bell.notify_one();
    }

    /// Turns away each waiter for which `why` gives a reason.
    pub(super) fn dismiss(&mut self, why: impl Fn(&Waiter) -> Option<Refusal>) {
        let waiters = self.line.iter().flat_map(|line| line.waiters.values());
        let doomed: Vec<_> = waiters
            .filter_map(|w| Some((why(w)?, Arc::clone(w))))
            .collect();
        for (refusal, waiter) in doomed {
            self.answer(&waiter, Err(refusal));
        }
    }

    /// Moves to a new rate. As many permits are spent as before, but never more than the new
    /// burst, so the next one is at most one new interval away.
    pub(super) fn retune(&mut self, old: &Rate, new: &Rate, now: u64) {
        self.serve(old, now);
        if self.forgiven_at <= now {
            self.repaid_at = 0;
        }
        self.forgiven_at = self.forgiven_at.max(self.full_at);
        let spent = new.convert(self.full_at.max(self.repaid_at).saturating_sub(now), old);
        self.repaid_at = now + spent;
        self.full_at = now + spent.min(new.empty());
        self.dismiss(|waiter| new.fits(waiter.permits).err());
        self.serve(new, now);
        if let Some((_, first)) = self
            .line
            .as_ref()
            .and_then(|line| line.waiters.first_key_value())
        {
            first.bell.notify_one();
        }
    }
}
