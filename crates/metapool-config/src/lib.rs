//! Declares metapool resources in YAML, TOML or the environment, and reloads them.
//!
//! A [`Loader`] knows no resource type by itself. `metapool::loader()` is one that has been given
//! the built-in types, and `metapool::from_file` is short for loading one file with it.
//!
//! ```
//! use metapool_config::{Format, Loader};
//!
//! let file = "metapool: { shutdown-timeout: '${GRACE:-10s}' }";
//! let manager = Loader::new().text(Format::Yaml, file).load()?;
//! assert_eq!(manager.settings().shutdown_timeout.as_secs(), 10);
//! # Ok::<(), metapool_core::Error>(())
//! ```

#![forbid(unsafe_code)]

mod check;
mod document;
mod layer;
mod loader;
mod plan;
mod problem;
mod registry;
mod reload;
mod shape;
mod source;
mod syntax;
mod variables;

pub use figment;

pub use self::check::{Checked, Unchecked};
pub use self::loader::Loader;
pub use self::reload::{ReloadError, Reloaded, reload};
pub use self::syntax::Format;
