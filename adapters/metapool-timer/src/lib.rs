//! Timers under a `ResourceManager`. A [`Timer`] only schedules: its jobs run on the executor that
//! it names, under that executor's limits and drain.
//!
//! ```
//! use std::time::Duration;
//!
//! use metapool_core::ResourceManager;
//! use metapool_executor::AsyncExecutor;
//! use metapool_timer::{Schedule, Timer};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let manager = ResourceManager::new();
//! manager.register(AsyncExecutor::builder("workers").build()?)?;
//! let timer = manager.register(Timer::builder("timer").executor("workers").build()?)?;
//! manager.start().await?;
//!
//! let minute = Duration::from_secs(60);
//! timer.repeat(Schedule::fixed_rate(minute), || async { println!("sweeping") })?;
//! let expiry = timer.replace("cart-7").once(30 * minute, async { println!("expired") })?;
//! assert!(expiry.cancel());
//! assert!(manager.shutdown().await.is_clean());
//! # Ok(())
//! # }
//! ```

#![forbid(unsafe_code)]

mod driver;
mod entry;
mod factory;
mod handle;
mod outcome;
mod resource;
mod run;
mod schedule;
mod settings;
mod timer;
mod wheel;

pub use factory::TimerFactory;
pub use handle::TimerHandle;
pub use outcome::{Outcome, RunError, RunResult};
pub use schedule::{Missed, Schedule};
pub use settings::{TimerBuilder, TimerSettings};
pub use timer::Timer;
