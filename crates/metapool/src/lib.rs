//! One control plane for a service's pools, limiters, locks and executors.
//!
//! A [`ResourceManager`] starts them in order, drains them in reverse, and gives them one health
//! view, one set of metrics and whitelisted live tuning. It governs them and leaves their use
//! alone: sqlx users still write sqlx.
//!
//! ```
//! # #[cfg(all(feature = "governor", feature = "executor"))]
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! use std::time::Duration;
//! use metapool::prelude::*;
//!
//! let manager = ResourceManager::new();
//! let limit = manager.register(
//!     GovernorLimiter::builder("api")
//!         .limit_for_period(100)
//!         .refill_period(Duration::from_secs(1))
//!         .tunable(["limit-for-period"])
//!         .build()?,
//! )?;
//! let workers = manager.register(ThreadPool::builder("workers").build()?)?;
//! manager.start().await?;
//!
//! limit.check()?;
//! let job = workers.submit(|| 2 + 2).await?;
//! assert_eq!(job.await?, 4);
//!
//! manager.tune("api", Tune::set("limit-for-period", 500).reason("sale")).await?;
//! assert!(manager.shutdown().await.is_clean());
//! # Ok(())
//! # }
//! # #[cfg(not(all(feature = "governor", feature = "executor")))]
//! # fn main() {}
//! ```
//!
//! To declare resources in YAML or TOML instead, call `from_file`.
//!
//! # Features
//!
//! Each feature adds the module of its name, and compiles no other backend.
//!
//! | Feature | Adds |
//! |---|---|
//! | `postgres`, `mysql`, `sqlite` | `SqlxPool`, in the module `sqlx` |
//! | `adaptive`, `deadpool`, `bb8` | Object pools: our own, and those two governed |
//! | `buffers` | Byte buffers under a budget |
//! | `governor`, `concurrency` | Rate limits and concurrency limits |
//! | `redis` | A client. With `lock`, shared locks; with `governor`, shared rate limits |
//! | `lock` | Locks with leases and fencing tokens |
//! | `executor`, `timer` | Async executors, thread pools and timers |
//! | `config` (default) | `from_file`, `loader` and reload |
//! | `admin` | Probes, `/metrics`, tuning and the console over HTTP |
//! | `tower` | An HTTP server that drains, and layers for the limiters |
//! | `autopilot` | Limits that tune themselves, and the diagnosis |
//! | `full` | All of the above |
//! | `tls-rustls`, `tls-rustls-ring-native-roots` | TLS; databases trust bundled roots, or the system's |

#![forbid(unsafe_code)]

#[cfg(feature = "config")]
mod declared;
pub mod prelude;

#[cfg(feature = "config")]
pub use declared::{from_file, loader};
#[cfg(feature = "config")]
pub use metapool_config::Loader;
pub use metapool_core::*;

macro_rules! modules {
    ($($name:ident = $krate:ident if $($feature:literal)|+;)*) => {$(
        #[cfg(any($(feature = $feature),+))]
        #[doc(inline)]
        pub use $krate as $name;
    )*};
}
modules! {
    adaptive = metapool_adaptive if "adaptive";
    admin = metapool_admin if "admin";
    autopilot = metapool_autopilot if "autopilot";
    bb8 = metapool_bb8 if "bb8";
    buffers = metapool_buffers if "buffers";
    concurrency = metapool_concurrency if "concurrency";
    config = metapool_config if "config";
    deadpool = metapool_deadpool if "deadpool";
    executor = metapool_executor if "executor";
    governor = metapool_governor if "governor";
    lock = metapool_lock if "lock";
    redis = metapool_redis if "redis";
    sqlx = metapool_sqlx if "postgres" | "mysql" | "sqlite";
    timer = metapool_timer if "timer";
    tower = metapool_tower if "tower";
}
