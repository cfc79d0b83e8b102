//! The conformance suite, then what is particular to the adaptive pool.

#![allow(clippy::unwrap_used)]

mod conformance;
mod hooks;
mod sizing;
mod support;
mod usage;
