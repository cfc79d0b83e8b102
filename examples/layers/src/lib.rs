//! The same two layers in three places. Each module stands alone.

pub mod client;
pub mod grpc;
pub mod web;
