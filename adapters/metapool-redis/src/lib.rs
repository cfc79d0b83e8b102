//! Redis for a fleet: a governed client, the store behind distributed locks, and shared rate limits.
//!
//! - [`RedisClient`] is one multiplexed connection that heals itself. It takes the [`redis`] crate's
//!   own commands, pipelines and scripts.
//! - A lock resource that names a client as its `redis` keeps its locks there.
//! - [`RedisLimiter`] is a rate limit that every process draws on.
//!
//! ```no_run
//! use metapool_core::ResourceManager;
//! use metapool_redis::{RedisClient, redis::AsyncTypedCommands};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let manager = ResourceManager::new();
//! let mut cache = manager.register(RedisClient::builder("cache").url("redis://localhost").build()?)?;
//! manager.start().await?;
//!
//! cache.set("greeting", "hello").await?;
//! assert_eq!(cache.get("greeting").await?.as_deref(), Some("hello"));
//! # Ok(())
//! # }
//! ```
//!
//! The `tls` feature adds `rediss://`, through rustls.

#![forbid(unsafe_code)]

mod client;
mod connection;
mod limiter;
mod lock_store;
mod script;

pub use client::{RedisBuilder, RedisClient, RedisFactory, RedisSettings};
pub use limiter::{
    Algorithm, OnBackendError, RedisLimiter, RedisLimiterBuilder, RedisLimiterFactory,
    RedisLimiterSettings,
};
pub use redis;
