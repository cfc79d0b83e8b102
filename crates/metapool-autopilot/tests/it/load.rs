//! Real pools under real callers, with a backend whose speed the test sets.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use metapool_adaptive::{AdaptivePool, ObjectFactory};
use metapool_core::ResourceManager;

pub(crate) fn manager() -> ResourceManager {
    let manager = ResourceManager::new();
    metapool_autopilot::attach(&manager).unwrap();
    manager
}

pub(crate) async fn seconds(seconds: u64) {
    tokio::time::sleep(Duration::from_secs(seconds)).await;
}

pub(crate) async fn millis(millis: u64) {
    tokio::time::sleep(Duration::from_millis(millis)).await;
}

pub(crate) fn limit(manager: &ResourceManager, name: &str) -> u64 {
    manager.resource(name).unwrap().usage().unwrap().limit
}

/// Spawns callers that each call again as soon as they can, until the test ends.
pub(crate) fn callers<C: Clone + Send + 'static, F: Future + Send + 'static>(
    count: usize,
    context: &C,
    call: fn(C) -> F,
) {
    for _ in 0..count {
        let context = context.clone();
        tokio::spawn(async move {
            loop {
                call(context.clone()).await;
            }
        });
    }
}

#[derive(Clone, Default)]
pub(crate) struct Backend {
    pub(crate) down: Arc<AtomicBool>,
}

impl ObjectFactory for Backend {
    type Object = ();
    type Error = io::Error;

    async fn create(&self) -> io::Result<()> {
        if self.down.load(Relaxed) {
            Err(io::ErrorKind::ConnectionRefused.into())
        } else {
            Ok(())
        }
    }
}

pub(crate) type Pool = AdaptivePool<Backend>;

/// Holds an object for `hold` milliseconds.
pub(crate) async fn query(pool: Pool, hold: u64) {
    let _object = pool.acquire().await;
    millis(hold).await;
}
