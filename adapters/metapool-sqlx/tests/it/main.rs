//! The datasource against real servers.

#![allow(clippy::unwrap_used)]

mod adopted;
mod building;
mod cancellation;
mod conformance;
mod credentials;
mod governing;
mod isolation;
mod mysql;
mod native;
mod outages;
mod postgres;
mod rig;
mod sqlite;
mod using;
