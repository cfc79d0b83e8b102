//! The conformance suite, then what is particular to deadpool.

#![allow(clippy::unwrap_used)]

mod adopted;
mod managed;
mod postgres;

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use deadpool::managed::{Manager, Metrics, RecycleResult};
use metapool_core::ResourceManager;
use metapool_deadpool::{Deadpool, DeadpoolBuilder};
use metapool_testkit::{FakeBackend, FakeError, FakeObject, Step};

#[derive(Default)]
struct Fake {
    backend: FakeBackend,
    detached: AtomicUsize,
    /// As the last `recycle` was told.
    recycle_count: AtomicUsize,
}

impl Fake {
    fn new(backend: FakeBackend) -> Self {
        Self {
            backend,
            ..Self::default()
        }
    }
}

impl Manager for Fake {
    type Type = FakeObject;
    type Error = FakeError;

    async fn create(&self) -> Result<FakeObject, FakeError> {
        self.backend.create().await
    }

    async fn recycle(
        &self,
        object: &mut FakeObject,
        metrics: &Metrics,
    ) -> RecycleResult<FakeError> {
        self.recycle_count.store(metrics.recycle_count, SeqCst);
        Ok(self.backend.perform(Step::Validate, object).await?)
    }

    fn detach(&self, _: &mut FakeObject) {
        self.detached.fetch_add(1, SeqCst);
    }
}

async fn start<M: Manager + 'static>(
    builder: DeadpoolBuilder<M>,
) -> (ResourceManager, Deadpool<M>) {
    let manager = ResourceManager::new();
    let pool = manager.register(builder.build().unwrap()).unwrap();
    manager.start().await.unwrap();
    (manager, pool)
}

/// However an object leaves, the manager hears of it exactly once.
async fn assert_each_exit_is_detached(builder: DeadpoolBuilder<Fake>) {
    let (manager, pool) = start(builder).await;
    let detached = || pool.manager().detached.load(SeqCst);
    pool.acquire().await.unwrap().discard();
    assert_eq!(detached(), 1);
    let taken = pool.acquire().await.unwrap().detach();
    assert_eq!((taken.id(), detached()), (2, 2));
    drop(pool.acquire().await.unwrap());
    pool.manager()
        .backend
        .once(Step::Validate, metapool_testkit::Behavior::Fail);
    assert_eq!((pool.acquire().await.unwrap().id(), detached()), (4, 3));
    assert!(manager.shutdown().await.is_clean());
    assert_eq!((detached(), pool.manager().backend.live()), (4, 1));
}
