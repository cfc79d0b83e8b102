//! A running pool with its manager and its backend.

use std::collections::HashSet;
use std::time::Duration;

use metapool_core::{
    AcquireError, Declaration, Metrics, ResourceManager, ResourceView, Tune, Usage, Value,
};
use tokio::task::JoinHandle;
use tokio::time::sleep;

use super::{FakePool, PoolSuite};
use crate::conformance::runner::ms;
use crate::{FakeBackend, eventually};

pub(super) const NAME: &str = "subject";

pub(super) struct Rig<P> {
    pub(super) manager: ResourceManager,
    pub(super) view: ResourceView,
    pub(super) pool: P,
    pub(super) backend: FakeBackend,
}

impl<P: FakePool> Rig<P> {
    /// `settings` is a list like `max-size=2 acquire-timeout=1s`.
    pub(super) fn new(suite: &PoolSuite<P>, settings: &str) -> Self {
        let mut declaration =
            Declaration::new(NAME).with("tunable", Value::from(["max-size", "min-idle"]));
        for (key, value) in settings
            .split_whitespace()
            .filter_map(|setting| setting.split_once('='))
        {
            declaration = declaration.with(key, value);
        }
        let (manager, backend) = (ResourceManager::new(), FakeBackend::new());
        manager
            .register_any((suite.make)(backend.clone(), &declaration))
            .expect("it must register");
        let view = manager.resource(NAME).expect("it is registered");
        let pool = manager
            .get(NAME)
            .expect("its handle must be the suite's type");
        Self {
            manager,
            view,
            pool,
            backend,
        }
    }

    pub(super) async fn running(suite: &PoolSuite<P>, settings: &str) -> Self {
        Self::new(suite, settings).start().await
    }

    pub(super) async fn start(self) -> Self {
        self.manager.start().await.expect("it must start");
        self
    }

    /// Borrows `count` different, sound objects.
    pub(super) async fn hold(&self, count: usize) -> Vec<P::Guard> {
        let mut guards = Vec::new();
        for _ in 0..count {
            let guard = self.pool.acquire_timeout(Duration::from_secs(20)).await;
            guards.push(sound::<P>(
                guard.expect("under the limit, a caller must be served"),
            ));
        }
        assert_eq!(
            guards
                .iter()
                .map(|guard| guard.id())
                .collect::<HashSet<_>>()
                .len(),
            count,
            "one object was lent twice"
        );
        guards
    }

    /// Exactly `count` can be held, and one more has to wait.
    pub(super) async fn assert_holds_exactly(&self, count: usize) {
        let _held = self.hold(count).await;
        assert!(
            self.pool.acquire_timeout(ms(50)).await.is_err(),
            "more than {count} could be held"
        );
    }

    /// A caller in a task of its own, who has begun to wait by the time this returns.
    pub(super) async fn queue<T: Send + 'static>(
        &self,
        then: impl FnOnce(Result<P::Guard, AcquireError>) -> T + Send + 'static,
    ) -> JoinHandle<T> {
        let pool = self.pool.clone();
        let task = tokio::spawn(async move { then(pool.acquire().await) });
        sleep(ms(1)).await;
        task
    }

    /// The error of a caller who must not be served.
    pub(super) async fn refusal(&self) -> AcquireError {
        self.pool
            .acquire()
            .await
            .map(drop)
            .expect_err("the caller must be refused")
    }

    pub(super) async fn resize(&self, min: usize, max: usize) -> bool {
        self.manager
            .tune(NAME, Tune::set("min-idle", min).and("max-size", max))
            .await
            .is_ok()
    }

    /// Leaves the pool without objects, as far as it does not make them again.
    pub(super) async fn refresh(&self) {
        self.manager
            .refresh(NAME, "conformance")
            .await
            .expect("a pool must offer refresh");
    }

    pub(super) fn usage(&self) -> Usage {
        self.view.usage().expect("a pool must offer its capacity")
    }

    pub(super) async fn metrics(&self) -> Metrics {
        self.manager
            .metrics_of(NAME)
            .await
            .expect("it is registered")
    }

    /// The counts return to rest and agree with the backend's, and stopping ends every object.
    pub(super) async fn finish(self) {
        eventually(
            "nobody holds or waits, and the idle objects are the live ones",
            async || {
                let (usage, idle) = (self.usage(), self.metrics().await.value("object.idle"));
                (usage.in_use, usage.waiting, idle) == (0, 0, Some(self.backend.live() as f64))
            },
        )
        .await;
        let report = self.manager.shutdown().await;
        assert!(report.is_clean(), "{report}");
        eventually("no object outlives the pool", async || {
            self.backend.live() == 0
        })
        .await;
    }
}

#[track_caller]
pub(super) fn sound<P: FakePool>(guard: P::Guard) -> P::Guard {
    assert!(
        !guard.is_suspect(),
        "object {} was lent after a step on it had not succeeded",
        guard.id()
    );
    guard
}
