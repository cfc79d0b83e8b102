//! Executors under a `ResourceManager`: bounded, visible, tunable while they run, and drained at
//! shutdown.
//!
//! An [`AsyncExecutor`] runs futures on tokio, a limited number at a time. A [`ThreadPool`] runs
//! blocking closures on threads of its own, and finds out how many it needs. They have the same
//! methods, which are those of [`Executor`].
//!
//! ```
//! use metapool_core::ResourceManager;
//! use metapool_executor::{JobOptions, ThreadPool};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let manager = ResourceManager::new();
//! let workers = manager.register(ThreadPool::builder("workers").maximum_pool_size(8).build()?)?;
//! manager.start().await?;
//!
//! let job = workers.submit(|| 2 + 2).await?; // accepted
//! assert_eq!(job.await?, 4); // finished
//!
//! // One at a time for each account, and run even though the handle is dropped.
//! workers.submit_with(JobOptions::new().serial("account-7"), || println!("paid")).await?;
//! assert!(manager.shutdown().await.is_clean());
//! # Ok(())
//! # }
//! ```

#![forbid(unsafe_code)]

mod batch;
mod builder;
mod engine;
mod executor;
mod factory;
mod job;
mod kind;
mod ledger;
mod options;
mod reservation;
mod resource;
mod settings;
mod sizing;

pub use batch::{AllFailed, Failure};
pub use builder::{AsyncExecutorBuilder, ExecutorBuilder, ThreadPoolBuilder};
pub use executor::{AsyncExecutor, Executor, ThreadPool};
pub use factory::ExecutorFactory;
pub use job::JobHandle;
pub use kind::{Runs, Tasks, Threads};
pub use metapool_core::{ContextHook, JobError, Rejected, SubmitError, SubmitErrorKind};
pub use options::JobOptions;
pub use reservation::Reservation;
pub use settings::{AsyncExecutorSettings, ExecutorKind, RejectionPolicy, ThreadPoolSettings};
