//! A limit on calls in progress: a total, and a share of it for each key.
//!
//! A key that has used its share waits in a line of its own, so it never delays another key.
//!
//! ```
//! use metapool_concurrency::ConcurrencyLimit;
//! use metapool_core::ResourceManager;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let manager = ResourceManager::new();
//! let calls = manager.register(ConcurrencyLimit::builder("outgoing").max_concurrent(64).max_per_key(1).build()?)?;
//! manager.start().await?;
//!
//! let _slow = calls.key("slow.example").acquire().await?;
//! assert!(calls.key("slow.example").try_acquire().is_err());
//! assert!(calls.key("other.example").try_acquire().is_ok());
//! # Ok(())
//! # }
//! ```

#![forbid(unsafe_code)]

mod dispatch;
mod factory;
mod keys;
mod limit;
mod resource;
mod settings;

pub use factory::ConcurrencyFactory;
pub use limit::{ConcurrencyLimit, KeyedLimit, Permit};
pub use metapool_core::{AcquireError, AcquireErrorKind};
pub use settings::ConcurrencyBuilder;
