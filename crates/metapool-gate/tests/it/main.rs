//! The gate and the engine, through their public API. The loom models are the crate's unit tests.

#![allow(clippy::unwrap_used)]

mod admission;
mod allocation;
mod engine;
mod holders;
mod model;
mod outage;
mod overload;
mod stalls;
mod support;
