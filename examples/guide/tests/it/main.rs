//! The manual's examples, and metapool as a whole through its facade.

#![allow(clippy::unwrap_used)]

#[cfg(unix)]
mod adoption;
mod facade;
mod manual;
mod seats;
mod values;
