//! The loader, through its public interface.

#![allow(clippy::unwrap_used)]

mod environment;
mod files;
mod fixture;
mod loader;
mod reload;
