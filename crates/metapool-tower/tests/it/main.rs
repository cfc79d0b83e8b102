//! The server and the layers, through their public API.

#![allow(clippy::unwrap_used)]

mod client;
mod concurrency;
mod drain;
mod keys;
mod rate;
mod serving;
mod shared;

use std::time::Duration;

use metapool_core::{Resource, ResourceManager};

const SECOND: Duration = Duration::from_secs(1);

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

async fn started<H: Clone + Send + Sync + 'static>(resource: Resource<H>) -> (ResourceManager, H) {
    let manager = ResourceManager::new();
    let handle = manager.register(resource).unwrap();
    manager.start().await.unwrap();
    (manager, handle)
}
