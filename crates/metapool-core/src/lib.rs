//! The contracts of metapool, and the [`ResourceManager`] that governs whatever implements them.
//!
//! Services use the `metapool` crate, which re-exports this one. Depend on this crate to write an
//! adapter: declare its [`settings!`](macro@settings), implement [`ManagedResource`] and the
//! capabilities that it really has, and return a [`Resource`] from its builder.
//!
//! ```
//! use metapool_core::{Hook, ResourceManager};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), metapool_core::Error> {
//! let manager = ResourceManager::new();
//! manager.register(
//!     Hook::builder("cache")
//!         .on_start(|_context| async { Ok(()) })
//!         .on_stop(|_deadline| async { Ok(()) })
//!         .build()?,
//! )?;
//! manager.start().await?;
//! assert!(manager.health().ready);
//! assert!(manager.shutdown().await.is_clean());
//! # Ok(())
//! # }
//! ```

#![forbid(unsafe_code)]

mod capability;
mod context;
mod error;
mod event;
mod factory;
mod health;
mod hook;
mod lifecycle;
mod manager;
pub mod metrics;
mod options;
mod resource;
pub mod settings;
mod tuning;

pub use async_trait::async_trait;
pub use bytesize::ByteSize;

pub use self::capability::*;
pub use self::context::Context;
pub use self::error::{
    BoxError, ConfigError, Error, Problem, SharedError, describe, one_line, panic_message,
};
pub use self::event::{Event, Events};
pub use self::factory::{Declaration, Origin, ResourceFactory};
pub use self::health::{Health, HealthReport, Status};
pub use self::hook::{Hook, HookBuilder};
pub use self::lifecycle::{Abandoned, Deadline, ManagedLifecycle, State, instant_after};
pub use self::manager::{
    Links, ManagerBuilder, ResourceManager, ResourceReport, ResourceView, ShutdownReport,
    WeakManager,
};
pub use self::metrics::{Distribution, Histogram, Metrics, MetricsSource, ResourceMetrics};
pub use self::options::{ManagerSettings, Options};
pub use self::resource::{AnyResource, ManagedResource, Resource, Tier};
pub use self::settings::{KeyInfo, Live, Secret, SettingError, Settings, Tunable, Value, Values};
pub use self::tuning::{
    Action, AuditEntry, Auto, Change, FileStatus, Outcome, Redeclared, Setting, TunableKey, Tune,
    TuneError, TuneErrorKind, Tuned, Whitelist,
};
