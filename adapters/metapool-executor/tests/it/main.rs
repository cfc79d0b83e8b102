//! The executors, through their public API and a manager.

#![allow(clippy::unwrap_used)]

mod batches;
mod conformance;
mod context;
mod drain;
mod keys;
mod nesting;
mod policies;
mod reservations;
mod support;
mod threads;
