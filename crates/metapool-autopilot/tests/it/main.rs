//! The autopilot and the diagnosis, through a real manager.

#![allow(clippy::unwrap_used)]

mod diagnosis;
mod load;
mod postgres;
mod simulation;
mod soft_knee;
mod steering;
