//! A limit that hands out permits.

use std::borrow::Borrow;
use std::fmt::{self, Display};
use std::panic::Location;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll, ready};
use std::time::Duration;

use async_trait::async_trait;
use metapool_core::{
    Abandoned, AcquireError, AcquireErrorKind, BoxError, Capacity, Context, Deadline, Health,
    Holder, ManagedLifecycle, MetricsSource, Occupy, Slot, Usage,
};
use tokio::runtime::Handle;

use crate::admission::clock::{Nanos, nanos};
use crate::admission::{Core, Entry, Layer, Owner, Waiter};
use crate::{GateConfig, Identity, Request};

pub(crate) struct Permits;

impl Layer for Permits {
    type Item = ();
    const MINT: Option<fn()> = Some(|| ());

    fn tick(core: &Arc<Core<Self>>) {
        core.find_leaks();
    }
}

/// A resizable limit with a fair queue, which knows who holds it.
///
/// It admits nobody until it is [opened](Self::open) or started. Clones share the limit.
#[derive(Clone)]
pub struct Gate {
    pub(crate) core: Arc<Core<Permits>>,
    _owner: Arc<Owner<Permits>>,
}

impl Gate {
    /// Makes a gate. This needs no runtime.
    pub fn new(name: &str, identity: Identity, config: GateConfig) -> Self {
        let core = Core::new(name, identity, Permits);
        core.configure(&config);
        Self {
            _owner: Arc::new(Owner(core.clone())),
            core,
        }
    }

    /// The resource's name.
    pub fn name(&self) -> &str {
        &self.core.name
    }

    /// How it describes itself.
    pub fn identity(&self) -> Identity {
        self.core.identity
    }

    /// Applies new rules. Growing serves waiters at once; shrinking revokes nothing.
    pub fn configure(&self, config: GateConfig) {
        self.core.configure(&config);
    }

    /// Begins to admit callers, and keeps house on `runtime`. A second call does nothing.
    pub fn open(&self, runtime: &Handle) {
        if self.core.open() {
            self.core.keep_house(runtime);
        }
    }

    /// Refuses waiters and newcomers, for good. Permits stay valid.
    pub fn close(&self) {
        self.core.close();
    }

    /// Waits for a permit, in the configured order. The wait needs a tokio runtime.
    ///
    /// Cancelling gives up the place in the queue, and passes on a permit that was on its way.
    #[inline]
    pub fn acquire(&self, request: Request) -> Acquire<&Self> {
        Acquire {
            gate: self,
            waiter: Waiter::new(request),
        }
    }

    /// As [`acquire`](Self::acquire), but the future is `'static`.
    #[inline]
    pub fn acquire_owned(self, request: Request) -> Acquire<Self> {
        Acquire {
            gate: self,
            waiter: Waiter::new(request),
        }
    }

    /// Takes a permit if one is free and nobody is waiting.
    #[inline]
    pub fn try_acquire(&self, request: Request) -> Result<Permit, AcquireError> {
        let hinted = self.core.take_hinted(request.weight);
        match hinted.map_or_else(|| self.core.take_now(request.weight, true), Ok) {
            Ok(entry) => Ok(Permit::new(entry, &request)),
            Err(kind) => Err(self.core.refusal(kind, 0, false)),
        }
    }

    /// As [`try_acquire`](Self::try_acquire), for a caller that will go on to wait: a miss is not
    /// counted as a refusal, and costs no error.
    #[inline]
    pub fn acquire_if_free(&self, request: Request) -> Option<Permit> {
        let hinted = self.core.take_hinted(request.weight);
        let entry = hinted.or_else(|| self.core.take_now(request.weight, false).ok())?;
        Some(Permit::new(entry, &request))
    }

    /// Counts a caller that waits in a line of the adapter's own, such as one key's.
    ///
    /// # Errors
    ///
    /// The gate is not open, or `max-waiters` callers are waiting.
    pub fn enlist(&self) -> Result<Enlisted, AcquireError> {
        self.core
            .enlist()
            .map_err(|kind| self.core.refusal(kind, 0, false))?;
        Ok(Enlisted {
            core: self.core.clone(),
            since: self.core.clock.now(),
            timed_out: false,
        })
    }

    /// Counts a refusal that the adapter decided on, and gives it the gate's figures.
    pub fn refuse(&self, kind: AcquireErrorKind, waited: Duration) -> AcquireError {
        self.core.note_rejection();
        self.core.refusal(kind, nanos(waited), false)
    }

    /// Counts a hold that ended badly.
    pub fn note_failure(&self) {
        self.core.note_failure();
    }
}

/// The future of [`Gate::acquire`] and [`Gate::acquire_owned`].
#[must_use = "futures do nothing unless they are polled"]
pub struct Acquire<G: Borrow<Gate>> {
    gate: G,
    waiter: Waiter,
}

impl<G: Borrow<Gate> + Unpin> Future for Acquire<G> {
    type Output = Result<Permit, AcquireError>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Self::Output> {
        let Self { gate, waiter } = self.get_mut();
        ready!(waiter.poll_budget(cx));
        let entry = ready!(waiter.poll(&Borrow::<Gate>::borrow(gate).core, cx))?;
        Poll::Ready(Ok(Permit::new(entry, &waiter.request)))
    }
}

impl<G: Borrow<Gate>> Drop for Acquire<G> {
    #[inline]
    fn drop(&mut self) {
        self.waiter.cancel(&self.gate.borrow().core);
    }
}

/// Part of a [`Gate`]'s limit. Dropping it gives that back, on any thread.
#[must_use = "dropping a permit gives it back"]
pub struct Permit(Option<Box<Entry<Permits>>>);

impl Permit {
    #[inline]
    fn new(mut entry: Box<Entry<Permits>>, request: &Request) -> Self {
        entry.begin(false);
        entry.lend(request.location);
        Self(Some(entry))
    }

    /// How much of the limit it holds.
    pub fn weight(&self) -> u64 {
        self.0.as_ref().map_or(0, |entry| entry.seat.weight())
    }

    /// Says that it will be held for long, so that it is not reported as a leak.
    pub fn mark_long_running(&mut self) {
        self.0
            .iter_mut()
            .for_each(|entry| entry.mark_long_running());
    }

    /// Shows `detail` and the current span among the holders. It is rendered only when someone looks.
    pub fn describe(&mut self, detail: Arc<dyn Display + Send + Sync>) {
        if let Some(entry) = &mut self.0 {
            entry.describe(detail);
        }
    }

    /// Counts this hold as one that ended badly.
    pub fn note_failure(&self) {
        self.0
            .iter()
            .for_each(|entry| entry.seat.core.note_failure());
    }
}

impl Drop for Permit {
    #[inline]
    fn drop(&mut self) {
        if let Some(mut entry) = self.0.take() {
            let now = entry.end();
            entry.release_at(now);
        }
    }
}

/// A caller that counts as waiting until this is dropped. See [`Gate::enlist`].
#[must_use = "the caller counts as waiting only while this is kept"]
pub struct Enlisted {
    core: Arc<Core<Permits>>,
    since: Nanos,
    timed_out: bool,
}

impl Enlisted {
    /// Counts a timeout, and makes its error.
    pub fn timed_out(mut self) -> AcquireError {
        self.timed_out = true;
        let (core, since) = (self.core.clone(), self.since);
        drop(self);
        core.refusal(
            AcquireErrorKind::Busy,
            core.clock.now().saturating_sub(since),
            false,
        )
    }
}

impl Drop for Enlisted {
    fn drop(&mut self) {
        self.core.delist(self.timed_out);
    }
}

#[async_trait]
impl ManagedLifecycle for Gate {
    async fn start(&self, context: &Context) -> Result<(), BoxError> {
        self.core.context.get_or_init(|| context.clone());
        self.open(&Handle::current());
        Ok(())
    }

    async fn stop(&self, deadline: Deadline) -> Vec<Abandoned> {
        self.close();
        self.core.drain(&deadline).await
    }

    fn force_close(&self) {
        self.close();
    }

    fn health(&self) -> Health {
        self.core.health()
    }
}

impl MetricsSource for Gate {}

impl Capacity for Gate {
    fn key(&self) -> &'static str {
        self.core.identity.limit_key
    }

    fn usage(&self) -> Usage {
        self.core.usage()
    }

    fn holders(&self) -> Vec<Holder> {
        self.core.holders()
    }
}

#[async_trait]
impl Occupy for Gate {
    async fn occupy(&self, caller: &'static Location<'static>) -> Result<Slot, BoxError> {
        Ok(Slot::new(self.acquire(Request::at(Some(caller))).await?))
    }
}

impl fmt::Debug for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gate")
            .field("name", &self.name())
            .finish_non_exhaustive()
    }
}

impl<G: Borrow<Gate>> fmt::Debug for Acquire<G> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Acquire")
            .field(&self.waiter.request)
            .finish()
    }
}

impl fmt::Debug for Permit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Permit")
            .field("weight", &self.weight())
            .finish()
    }
}

impl fmt::Debug for Enlisted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Enlisted").finish_non_exhaustive()
    }
}
