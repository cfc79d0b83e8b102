//! The client, the lock store and the shared limiter, against real servers.

#![allow(clippy::unwrap_used)]

mod client;
mod conformance;
#[cfg(unix)]
mod fleet;
mod limiter;
mod lock_faults;
mod locks;
mod recovery;
mod settings;
mod support;
