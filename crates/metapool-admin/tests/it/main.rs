//! The admin endpoint, over real sockets.

#![allow(clippy::unwrap_used)]

mod access;
mod browser;
mod changes;
mod console;
mod limits;
mod metrics;
mod reads;
mod service;
