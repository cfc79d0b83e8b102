//! The rules that every adapter must keep, as tests that run in a few lines.
//!
//! - [`resource`] checks the lifecycle, metrics and tuning of any resource, on its real backend.
//! - [`pool`] checks an object pool on a [`FakeBackend`](crate::FakeBackend), through every fault.
//!
//! Each rule gets a new resource, thread and runtime, so call these from a plain `#[test]`.
//!
//! ```
//! use metapool_core::Hook;
//! use metapool_testkit::conformance;
//!
//! conformance::resource(|| Hook::builder("mine").build()).run();
//! ```

mod pool;
mod resource;
mod runner;

pub use self::pool::{PoolSuite, pool};
pub use self::resource::{ResourceSuite, resource};
pub use self::runner::{Failure, Report};
