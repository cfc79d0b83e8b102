//! Any bb8 [`ManageConnection`](bb8::ManageConnection), as a governed pool.
//!
//! The manager connects and checks as it does under bb8. The pool adds exact live resize, fair
//! waiting, holders by call site, drain, and errors that carry the backend's cause. It takes the
//! manager rather than a `bb8::Pool`, because a built one can be neither closed nor shrunk.
//!
//! ```no_run
//! use bb8_redis::RedisConnectionManager;
//! use bb8_redis::redis::AsyncCommands;
//! use metapool_bb8::Bb8Pool;
//! use metapool_core::ResourceManager;
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let redis = RedisConnectionManager::new("redis://localhost")?;
//! let manager = ResourceManager::new();
//! let pool = manager.register(Bb8Pool::builder("cache", redis).max_size(16).build()?)?;
//! manager.start().await?;
//!
//! let visits: u64 = pool.acquire().await?.incr("visits", 1).await?;
//! # Ok(())
//! # }
//! ```

#![forbid(unsafe_code)]

mod backend;
mod pool;
mod settings;

pub use metapool_gate::{PoolStats, QueueOrder, Reason};
pub use pool::{Bb8Connection, Bb8Pool};
pub use settings::{Bb8PoolBuilder, Bb8Settings};
