//! The test kit's own tests.

#![allow(clippy::unwrap_used)]

mod proxy;
#[cfg(unix)]
mod servers;
