//! The engine's public face.

use std::fmt;
use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use async_trait::async_trait;
use metapool_core::{
    Abandoned, AcquireError, BoxError, Capacity, Context, Deadline, Health, Holder,
    ManagedLifecycle, Metrics, MetricsSource, Occupy, Refresh, Slot, Usage,
};

use super::{Backend, Lease, Pool, PoolCore, PoolStats, checkout, supply, upkeep};
use crate::admission::clock::nanos;
use crate::admission::{Core, Layer, Owner};
use crate::{Identity, PoolConfig, Request};

/// A pool of a [`Backend`]'s objects. Clones share the pool.
///
/// It can stop and tune the pool, so an adapter keeps it inside the handle that users see.
pub struct Engine<B: Backend> {
    pub(super) core: PoolCore<B>,
    owner: Option<Arc<Owner<Pool<B>>>>,
}

impl<B: Backend> Engine<B> {
    /// Makes a pool that is not yet open. This needs no runtime.
    pub fn new(name: &str, identity: Identity, backend: B, config: PoolConfig) -> Self {
        let core = Core::new(name, identity, Pool::new(backend));
        let engine = Self {
            owner: Some(Arc::new(Owner(core.clone()))),
            core,
        };
        engine.configure(config);
        engine
    }

    pub(super) fn view(core: &PoolCore<B>) -> Self {
        Self {
            core: core.clone(),
            owner: None,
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

    /// The backend.
    #[inline]
    pub fn backend(&self) -> &B {
        &self.core.layer.backend
    }

    /// Applies new rules. Growing serves waiters at once; shrinking revokes nothing.
    pub fn configure(&self, config: PoolConfig) {
        self.core.layer.rules.set(&config);
        self.core.configure(&config.gate);
        supply::hurry(&self.core);
    }

    /// Creates one object, to prove that the backend answers, and opens the pool. It then waits for
    /// the minimum size, unless the backend begins to fail.
    ///
    /// It may be called again after it fails or is cancelled.
    ///
    /// # Errors
    ///
    /// The backend's own error, from the first attempt.
    pub async fn open(&self) -> Result<(), BoxError> {
        supply::open(&self.core).await
    }

    /// Refuses waiters and newcomers, for good, and destroys each object once it is idle.
    pub fn close(&self) {
        Pool::close(&self.core);
    }

    /// Borrows an object, in the configured order. A waiter takes whichever comes first, a new object
    /// or a returned one.
    ///
    /// Cancelling gives up the place in the queue and loses nothing: a creation or a validation that
    /// has begun ends in the background, and its object goes to the next caller.
    #[inline]
    pub fn acquire(
        &self,
        request: Request,
    ) -> impl Future<Output = Result<Lease<B>, AcquireError>> + Send + Unpin {
        checkout::Checkout::new(&self.core, request)
    }

    /// As [`acquire`](Self::acquire), but blocks the thread.
    pub fn acquire_blocking(&self, request: Request) -> Result<Lease<B>, AcquireError> {
        checkout::Checkout::new(&self.core, request).block()
    }

    /// Has every object validated before it is lent again, and the idle ones soon.
    pub fn doubt(&self) {
        self.core.layer.doubt();
    }

    /// Retires the idle objects now, and the lent ones when they return.
    pub fn retire_all(&self) {
        // First, so that no creation of the new generation finds an old object.
        self.backend().on_refresh();
        self.core.layer.generation.fetch_add(1, Relaxed);
        upkeep::trim(&self.core);
    }

    /// Keeps `error` as the backend's last, for the refusals of the next moments.
    pub fn note_error(&self, error: impl Into<BoxError>) {
        self.core
            .layer
            .supply()
            .standing
            .note(error.into().into(), self.core.clock.now());
    }

    /// Asks for `size` objects, within the pool's limits. Missing ones are created ahead of demand,
    /// and surplus ones retired once they have been idle for `grace`.
    pub fn set_target(&self, size: usize, grace: Duration) {
        self.core.layer.supply().target = Some((size as u64, nanos(grace)));
        supply::replenish(&self.core);
    }

    /// All the time that callers have spent holding or waiting. Its growth over a period, divided by
    /// that period, is the mean concurrent demand.
    pub fn demand(&self) -> Duration {
        self.core.demand()
    }

    /// The sizes and counts.
    pub fn stats(&self) -> PoolStats {
        PoolStats::of(&self.core)
    }
}

#[async_trait]
impl<B: Backend> ManagedLifecycle for Engine<B> {
    async fn start(&self, context: &Context) -> Result<(), BoxError> {
        self.core.context.get_or_init(|| context.clone());
        self.open().await
    }

    async fn stop(&self, deadline: Deadline) -> Vec<Abandoned> {
        self.close();
        self.core.drain(&deadline).await
    }

    fn force_close(&self) {
        self.close();
        self.core.layer.forced.cancel();
    }

    fn health(&self) -> Health {
        let backend = self
            .core
            .layer
            .supply()
            .standing
            .health(self.core.clock.now());
        backend.or_worse(self.core.health())
    }
}

impl<B: Backend> MetricsSource for Engine<B> {
    fn collect(&self, metrics: &mut Metrics) {
        let stats = self.stats();
        stats.collect_shared(metrics);
        self.backend().collect(&stats, metrics);
    }
}

impl<B: Backend> Capacity for Engine<B> {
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
impl<B: Backend> Occupy for Engine<B> {
    async fn occupy(&self, caller: &'static Location<'static>) -> Result<Slot, BoxError> {
        Ok(Slot::new(self.acquire(Request::at(Some(caller))).await?))
    }
}

#[async_trait]
impl<B: Backend> Refresh for Engine<B> {
    async fn refresh(&self) -> Result<(), BoxError> {
        self.retire_all();
        Ok(())
    }
}

impl<B: Backend> Clone for Engine<B> {
    fn clone(&self) -> Self {
        Self {
            core: self.core.clone(),
            owner: self.owner.clone(),
        }
    }
}

impl<B: Backend> fmt::Debug for Engine<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool")
            .field("name", &self.name())
            .finish_non_exhaustive()
    }
}
