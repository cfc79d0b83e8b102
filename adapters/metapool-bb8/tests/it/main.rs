//! The conformance suite, then what is particular to bb8.

#![allow(clippy::unwrap_used)]

mod fake;
mod redis;

use bb8::ManageConnection;
use metapool_bb8::{Bb8Pool, Bb8PoolBuilder};
use metapool_core::ResourceManager;

async fn start<M: ManageConnection>(builder: Bb8PoolBuilder<M>) -> (ResourceManager, Bb8Pool<M>) {
    let manager = ResourceManager::new();
    let pool = manager.register(builder.build().unwrap()).unwrap();
    manager.start().await.unwrap();
    (manager, pool)
}
