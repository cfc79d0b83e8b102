//! The names that most services need: `use metapool::prelude::*`.
//!
//! None of them clashes with one of sqlx's, so the [`Pool`](crate::Pool) trait comes without its name.

#[cfg(feature = "adaptive")]
pub use crate::adaptive::{AdaptivePool, ObjectFactory};
#[cfg(feature = "admin")]
pub use crate::admin::{Access, Admin};
#[cfg(feature = "bb8")]
pub use crate::bb8::Bb8Pool;
#[cfg(feature = "buffers")]
pub use crate::buffers::BufferPool;
#[cfg(feature = "concurrency")]
pub use crate::concurrency::ConcurrencyLimit;
#[cfg(feature = "deadpool")]
pub use crate::deadpool::Deadpool;
#[cfg(feature = "executor")]
pub use crate::executor::{AsyncExecutor, JobOptions, ThreadPool};
#[cfg(feature = "governor")]
pub use crate::governor::GovernorLimiter;
#[cfg(feature = "lock")]
pub use crate::lock::Lock;
#[cfg(feature = "redis")]
pub use crate::redis::{RedisClient, RedisLimiter};
#[cfg(any(feature = "postgres", feature = "mysql", feature = "sqlite"))]
pub use crate::sqlx::SqlxPool;
#[cfg(feature = "timer")]
pub use crate::timer::{Schedule, Timer};
#[cfg(feature = "tower")]
pub use crate::tower::{ConcurrencyLimitLayer, HttpServer, RateLimitLayer};
pub use crate::{
    AcquireError, AcquireErrorKind, BoxError, ByteSize, DistributedLock, Hook, LockError,
    LockHandle, LockOptions, ManagedExecutor, Pool as _, RateLimitError, RateLimiter,
    ResourceManager, ShutdownReport, TunableKey, Tune,
};
