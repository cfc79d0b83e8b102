//! The manager's rules, tested on a fake resource.

#![allow(clippy::unwrap_used)]

mod fake;
mod health;
mod isolation;
mod lifecycle;
mod membership;
mod metrics;
mod order;
mod settings;
mod tuning;
mod undo;
