//! One module for each suite.

#[cfg(feature = "admin")]
mod admin;
#[cfg(feature = "autopilot")]
mod autopilot;
#[cfg(feature = "buffers")]
mod buffers;
#[cfg(feature = "capabilities")]
mod capabilities;
#[cfg(feature = "concurrency")]
mod concurrency;
#[cfg(feature = "config")]
mod config;
#[cfg(feature = "executor")]
mod executor;
#[cfg(feature = "governor")]
mod governor;
#[cfg(feature = "lock")]
mod lock;
#[cfg(feature = "pools")]
mod pools;
#[cfg(feature = "redis")]
mod redis;
#[cfg(feature = "sqlx")]
mod sqlx;
#[cfg(feature = "timer")]
mod timer;
#[cfg(feature = "tower")]
mod tower;
#[cfg(feature = "wrapped")]
mod wrapped;

pub(crate) const ALL: &[metapool_bench::Suite] = &[
    #[cfg(feature = "admin")]
    ("admin", admin::run),
    #[cfg(feature = "autopilot")]
    ("autopilot", autopilot::run),
    #[cfg(feature = "buffers")]
    ("buffers", buffers::run),
    #[cfg(feature = "capabilities")]
    ("capabilities", capabilities::run),
    #[cfg(feature = "concurrency")]
    ("concurrency", concurrency::run),
    #[cfg(feature = "config")]
    ("config", config::run),
    #[cfg(feature = "executor")]
    ("executor", executor::run),
    #[cfg(feature = "governor")]
    ("governor", governor::run),
    #[cfg(feature = "lock")]
    ("lock", lock::run),
    #[cfg(feature = "pools")]
    ("pools", pools::run),
    #[cfg(feature = "redis")]
    ("redis", redis::run),
    #[cfg(feature = "sqlx")]
    ("sqlx", sqlx::run),
    #[cfg(feature = "timer")]
    ("timer", timer::run),
    #[cfg(feature = "tower")]
    ("tower", tower::run),
    #[cfg(feature = "wrapped")]
    ("wrapped", wrapped::run),
];
