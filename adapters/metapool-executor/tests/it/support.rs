use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use metapool_core::{Resource, ResourceManager};
use metapool_executor::{
    AsyncExecutor, AsyncExecutorBuilder, JobHandle, ThreadPool, ThreadPoolBuilder,
};
use parking_lot::{Condvar, Mutex};
use tokio::sync::oneshot;

pub(crate) const MS: Duration = Duration::from_millis(1);

pub(crate) fn tasks(size: usize, queue: usize) -> AsyncExecutorBuilder {
    AsyncExecutor::builder("jobs")
        .maximum_pool_size(size)
        .queue_capacity(queue)
}

pub(crate) fn threads(size: usize, queue: usize) -> ThreadPoolBuilder {
    ThreadPool::builder("jobs")
        .core_pool_size(size)
        .maximum_pool_size(size)
        .queue_capacity(queue)
}

pub(crate) async fn start<H, E>(resource: Result<Resource<H>, E>) -> (ResourceManager, H)
where
    H: Clone + Send + Sync + 'static,
    E: std::fmt::Debug,
{
    let manager = ResourceManager::new();
    let handle = manager.register(resource.unwrap()).unwrap();
    manager.start().await.unwrap();
    (manager, handle)
}

/// Figures of the executor named `jobs`, read at one moment.
pub(crate) async fn metrics<const N: usize>(
    manager: &ResourceManager,
    names: [&str; N],
) -> [usize; N] {
    let all = manager.metrics_of("jobs").await.unwrap();
    names.map(|name| all.value(name).unwrap() as usize)
}

pub(crate) async fn metric(manager: &ResourceManager, name: &str) -> usize {
    metrics(manager, [name]).await[0]
}

/// Keeps one slot busy until the result is dropped.
pub(crate) async fn block(executor: &AsyncExecutor) -> oneshot::Sender<()> {
    let (release, released) = oneshot::channel();
    executor
        .submit_with(metapool_executor::JobOptions::new().transfer(), released)
        .await
        .unwrap();
    release
}

/// On paused time, returns once every task has done what it can.
pub(crate) async fn settle() {
    tokio::time::sleep(MS).await;
}

pub(crate) async fn join_all<T>(handles: Vec<JobHandle<T>>) -> Vec<T> {
    futures_util::future::try_join_all(handles).await.unwrap()
}

/// The order in which things happened.
#[derive(Clone, Default)]
pub(crate) struct Log(Arc<Mutex<Vec<u32>>>);

impl Log {
    pub(crate) fn push(&self, mark: u32) {
        self.0.lock().push(mark);
    }

    pub(crate) fn job(&self, mark: u32) -> impl Future<Output = ()> + use<> {
        let log = self.clone();
        async move { log.push(mark) }
    }

    pub(crate) fn marks(&self) -> Vec<u32> {
        self.0.lock().clone()
    }
}

/// Holds blocking jobs until it is opened.
#[derive(Clone, Default)]
pub(crate) struct Door(Arc<(Mutex<bool>, Condvar, AtomicUsize)>);

impl Door {
    pub(crate) fn job(&self) -> impl FnOnce() + use<> {
        let door = self.0.clone();
        move || {
            door.2.fetch_add(1, SeqCst);
            door.1.wait_while(&mut door.0.lock(), |open| !*open);
        }
    }

    pub(crate) async fn reached_by(&self, jobs: usize) {
        metapool_testkit::eventually("jobs start", async || self.arrivals() == jobs).await;
    }

    pub(crate) fn arrivals(&self) -> usize {
        self.0.2.load(SeqCst)
    }

    pub(crate) fn open(&self) {
        *self.0.0.lock() = true;
        self.0.1.notify_all();
    }
}
