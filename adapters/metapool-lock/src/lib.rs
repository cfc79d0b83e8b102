//! Locks that know when they are lost.
//!
//! A [`Lock`] gives each key to one holder at a time, under a lease that renews while the handle
//! lives. The keys are kept by a `redis` resource, for a whole fleet, or in this process if that
//! is asked for by name.
//!
//! ```
//! use metapool_core::{LockError, ResourceManager};
//! use metapool_lock::{Lock, Scope};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let manager = ResourceManager::new();
//! let locks = manager.register(Lock::builder("jobs").scope(Scope::Process).build()?)?;
//! manager.start().await?;
//!
//! let handle = locks.acquire("invoice:42").await?;
//! assert!(matches!(locks.try_acquire("invoice:42").await, Err(LockError::Held { .. })));
//! let first = handle.fencing_token();
//! handle.release().await?;
//!
//! // The future is dropped if the lock is lost.
//! let second = locks.run("invoice:42", |fencing_token| async move { fencing_token }).await?;
//! assert!(second > first);
//! # Ok(())
//! # }
//! ```

#![forbid(unsafe_code)]

mod acquire;
mod factory;
mod lease;
mod ledger;
mod lines;
mod lock;
mod process;
mod resource;
mod settings;

pub use factory::LockFactory;
pub use lock::Lock;
pub use settings::{LockBuilder, LockSettings, Scope};
