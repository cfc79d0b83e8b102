//! Any deadpool [`Manager`](deadpool::managed::Manager), or a pool that is already built, as a
//! governed pool.
//!
//! The manager creates, recycles and detaches as it does under deadpool. The pool adds exact live
//! resize, finite waits, holders by call site, drain, `min-idle`, idle and lifetime limits, and
//! errors that carry the backend's cause.
//!
//! ```no_run
//! use deadpool_postgres::Manager;
//! use deadpool_postgres::tokio_postgres::NoTls;
//! use metapool_core::ResourceManager;
//! use metapool_deadpool::Deadpool;
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let postgres = Manager::new("postgres://app@localhost/app".parse()?, NoTls);
//! let manager = ResourceManager::new();
//! let pool = manager.register(Deadpool::builder("main", postgres).max_size(16).build()?)?;
//! manager.start().await?;
//!
//! let row = pool.acquire().await?.query_one("select 1", &[]).await?;
//! # Ok(())
//! # }
//! ```

#![forbid(unsafe_code)]

mod adopted;
mod backend;
mod object;
mod pool;
mod settings;

pub use metapool_gate::{PoolStats, QueueOrder, Reason};
pub use object::DeadpoolObject;
pub use pool::Deadpool;
pub use settings::{DeadpoolBuilder, DeadpoolSettings};
