//! An async pool for anything that is costly to make, which sizes itself to demand.
//!
//! Say how to make an object, and the pool does the rest: fair waiting, creation in the background,
//! validation, expiry, leak reports, live resize and drain.
//!
//! ```
//! use metapool_adaptive::{AdaptivePool, ObjectFactory};
//! use metapool_core::ResourceManager;
//!
//! struct Scratch;
//!
//! impl ObjectFactory for Scratch {
//!     type Object = String;
//!     type Error = std::io::Error;
//!
//!     async fn create(&self) -> Result<String, Self::Error> {
//!         Ok(String::with_capacity(4096))
//!     }
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let manager = ResourceManager::new();
//! let pool = manager.register(AdaptivePool::builder("scratch", Scratch).max_size(16).build()?)?;
//! manager.start().await?;
//!
//! let mut text = pool.acquire().await?;
//! text.push_str("hello");
//! drop(text);
//!
//! assert!(manager.shutdown().await.is_clean());
//! # Ok(())
//! # }
//! ```

#![forbid(unsafe_code)]

mod backend;
mod factory;
mod pool;
mod settings;
mod sizing;

pub use factory::ObjectFactory;
pub use metapool_gate::{PoolStats, QueueOrder, Reason};
pub use pool::{AdaptivePool, Pooled};
pub use settings::{AdaptivePoolBuilder, AdaptiveSettings};
