//! The test kit's own tests.

#![allow(clippy::unwrap_used)]

mod broken_pools;
mod broken_resources;
mod proxy;
#[cfg(unix)]
mod servers;
