//! An in-process rate limiter, on the `governor` crate's algorithm.
//!
//! It adds what governor leaves to its users: a quota that can be tuned live without a free burst,
//! waiting in arrival order with a deadline, a peek at what is left, and keys in bounded memory.
//!
//! ```
//! use std::time::Duration;
//!
//! use metapool_core::ResourceManager;
//! use metapool_governor::GovernorLimiter;
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let manager = ResourceManager::new();
//! let limit = manager.register(
//!     GovernorLimiter::builder("api").limit_for_period(5).refill_period(Duration::from_secs(1)).build()?,
//! )?;
//! manager.start().await?;
//!
//! limit.check_n(5)?;
//! assert_eq!(limit.check().unwrap_err().retry_after(), Some(Duration::from_millis(200)));
//! limit.wait(Duration::from_secs(1)).await?;
//!
//! // Each key has the whole quota to itself.
//! assert_eq!(limit.key("alice").available(), 5);
//! # Ok(())
//! # }
//! ```

#![forbid(unsafe_code)]

mod engine;
mod factory;
mod limiter;
mod resource;
mod settings;

pub use factory::{GovernorFactory, fallback};
pub use limiter::{GovernorLimiter, KeyedLimit};
pub use metapool_core::{Quota, RateLimitError};
pub use settings::GovernorBuilder;
