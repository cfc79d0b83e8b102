//! Limits that find their own value, and a diagnosis of the bottleneck.
//!
//! [`attach`] gives a manager both. The diagnosis covers every resource, and is read with
//! [`ResourceManager::diagnosis`](metapool_core::ResourceManager::diagnosis). The autopilot steers only
//! a capacity key that is whitelisted with both bounds and an [`Auto`](metapool_core::Auto) mode. Both
//! work through the contracts alone, so a third party's resource gets them too.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), metapool_core::Error> {
//! let manager = metapool_core::ResourceManager::new();
//! metapool_autopilot::attach(&manager)?;
//! manager.start().await?;
//! for finding in manager.diagnosis().await {
//!     println!("{}: {} {}", finding.resource, finding.summary, finding.fix);
//! }
//! # Ok(())
//! # }
//! ```

#![forbid(unsafe_code)]

mod advice;
mod diagnosis;
mod history;
mod measure;
mod pilot;
mod search;
mod service;
mod tracker;

pub use self::advice::Advice;
pub use self::service::{Autopilot, attach};
