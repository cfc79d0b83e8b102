//! A keyed call passes its key's line, and then the gate.
//!
//! Only the first waiter of a key is ever at the gate, and only while its key has room. So a
//! saturated key holds no place there, a key's calls stay in order whatever order the gate serves
//! in, and keys that compete for the total take turns.

use std::future::poll_fn;
use std::panic::Location;
use std::time::Duration;

use metapool_core::{AcquireError, AcquireErrorKind, Refusal, instant_after, metrics::Histogram};
use metapool_gate::{Gate, Request};
use parking_lot::Mutex;
use tokio::task::coop;
use tokio::time::{Instant, timeout_at};

use crate::Permit;
use crate::keys::{Keys, Place};

pub(crate) type Caller = &'static Location<'static>;

pub(crate) struct Dispatch {
    pub(crate) gate: Gate,
    pub(crate) keys: Keys,
    pub(crate) acquire_timeout: Mutex<Duration>,
    /// Time spent in keys' lines, which the gate does not see.
    pub(crate) key_waits: Histogram,
}

impl Dispatch {
    #[inline]
    pub(crate) fn acquire_now(&self, key: Option<&str>, caller: Caller) -> Option<Permit> {
        let total = || self.gate.acquire_if_free(Request::at(Some(caller)));
        match key {
            None => total().map(Permit::unkeyed),
            Some(key) => self
                .keys
                .take(key, total)
                .map(|(total, share)| Permit::keyed(total, share)),
        }
    }

    pub(crate) fn try_acquire(&self, key: &str, caller: Caller) -> Result<Permit, AcquireError> {
        let mut refusal = None;
        let total = || {
            self.gate
                .try_acquire(Request::at(Some(caller)))
                .map_err(|error| refusal = Some(error))
                .ok()
        };
        match self.keys.take(key, total) {
            Some((total, share)) => Ok(Permit::keyed(total, share)),
            None => Err(refusal.unwrap_or_else(|| self.busy(key))),
        }
    }

    pub(crate) async fn acquire(
        &self,
        key: Option<&str>,
        timeout: Option<Duration>,
        caller: Caller,
    ) -> Result<Permit, AcquireError> {
        let request = Request::at(Some(caller));
        let Some(key) = key else {
            let request = timeout.map_or(request, |timeout| request.timeout(timeout));
            return self.gate.acquire(request).await.map(Permit::unkeyed);
        };
        if let Some(permit) = self.acquire_now(Some(key), caller) {
            // A loop that always finds a permit must still let other tasks run.
            coop::consume_budget().await;
            return Ok(permit);
        }
        let timeout = timeout.unwrap_or_else(|| *self.acquire_timeout.lock());
        if timeout.is_zero() {
            return self.try_acquire(key, caller);
        }
        let since = Instant::now();
        let waited = Box::pin(self.wait(key, request, instant_after(timeout))).await;
        waited.map_err(|error| self.explain(&error, key, since.elapsed()))
    }

    async fn wait(
        &self,
        key: &str,
        request: Request,
        deadline: Instant,
    ) -> Result<Permit, AcquireError> {
        let place = self.keys.join(key);
        loop {
            if !place.has_turn() {
                self.wait_for_turn(&place, deadline).await?;
            }
            let left = deadline.saturating_duration_since(Instant::now());
            let total = self.gate.acquire(request.timeout(left)).await?;
            if let Some(share) = place.claim() {
                return Ok(Permit::keyed(total, share));
            }
        }
    }

    async fn wait_for_turn(
        &self,
        place: &Place<'_>,
        deadline: Instant,
    ) -> Result<(), AcquireError> {
        let (enlisted, since) = (self.gate.enlist()?, Instant::now());
        let turn = timeout_at(deadline, poll_fn(|cx| place.poll_turn(cx))).await;
        self.key_waits.record(since.elapsed());
        turn.map_err(|_| enlisted.timed_out())
    }

    fn busy(&self, key: &str) -> AcquireError {
        self.explain(
            &self.gate.refuse(AcquireErrorKind::Busy, Duration::ZERO),
            key,
            Duration::ZERO,
        )
    }

    /// The gate knows the total's figures and its own part of the wait. If the key's limit was in
    /// the way, its figures are the ones that help.
    fn explain(&self, error: &AcquireError, key: &str, waited: Duration) -> AcquireError {
        let mut refusal = Refusal::clone(error);
        refusal.waited = waited;
        if let Some((held, limit)) = self.keys.saturation(key) {
            (refusal.in_use, refusal.limit) = (held as u64, limit as u64);
            refusal.holders.clear();
        }
        refusal.into()
    }

    /// Each key's waiters then reach the closed gate in turn, and are refused there.
    pub(crate) fn close(&self) {
        self.gate.close();
        self.keys.set_max(usize::MAX);
    }
}
