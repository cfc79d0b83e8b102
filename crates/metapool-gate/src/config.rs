//! What a gate and an engine are told. The settings macros fill these in.

use std::time::Duration;

use metapool_core::Tier;

metapool_core::choice! {
    /// Which waiter is served next.
    pub enum QueueOrder {
        /// The oldest, except while a real share of waiters keep giving up in the queue: then the
        /// newest, who can still use the answer.
        Adaptive = "adaptive",
        /// Always the oldest.
        Fifo = "fifo",
    }
}

/// How a gate or an engine describes itself to the manager.
#[derive(Clone, Copy, Debug)]
pub struct Identity {
    /// The resource's type, such as `datasource`.
    pub resource_type: &'static str,
    /// The setting that is its limit, such as `max-connections`.
    pub limit_key: &'static str,
    /// What a shutdown report calls one hold, such as `connection`.
    pub unit: &'static str,
    /// Its place in the start order.
    pub tier: Tier,
}

impl Identity {
    /// An object pool.
    pub const OBJECT: Self = Self {
        resource_type: "object",
        limit_key: "max-size",
        unit: "object",
        tier: Tier::Backend,
    };
}

/// The rules of admission. [`gate_settings!`](crate::gate_settings) documents the matching keys.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GateConfig {
    /// The total weight that may be held.
    pub limit: u64,
    /// The wait of a [`Request`](crate::Request) that names none.
    pub acquire_timeout: Duration,
    /// The length of the queue.
    pub max_waiters: usize,
    /// The age at which a hold is reported, or zero for never.
    pub leak_threshold: Duration,
    /// Who is served next.
    pub queue_order: QueueOrder,
}

impl GateConfig {
    /// The defaults, with this limit.
    pub const fn new(limit: u64) -> Self {
        Self {
            limit,
            acquire_timeout: Duration::from_secs(30),
            max_waiters: 100_000,
            leak_threshold: Duration::from_secs(60),
            queue_order: QueueOrder::Adaptive,
        }
    }
}

/// The rules of a pool. [`pool_settings!`](crate::pool_settings) documents the matching keys.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PoolConfig {
    /// Admission. Its limit counts every object, also those being created, cleaned or destroyed.
    pub gate: GateConfig,
    /// How many objects are kept, lent or idle.
    pub min_size: usize,
    /// How long an object may be idle, or zero for ever.
    pub idle_timeout: Duration,
    /// How long an object may live, or zero for ever.
    pub max_lifetime: Duration,
    /// The share of `max_lifetime` by which a life may be shorter.
    pub lifetime_jitter: f64,
    /// How long after its last use an object is trusted, or zero for never.
    pub validate_after: Duration,
    /// The time limit of a validation or a probe.
    pub validation_timeout: Duration,
    /// The time limit of a creation.
    pub create_timeout: Duration,
    /// How many creations may run at once.
    pub create_concurrency: usize,
    /// The time limit of a cleanup or a destruction.
    pub cleanup_timeout: Duration,
    /// How often the backend is checked in the background, or zero for never.
    pub check_interval: Duration,
    /// How long an outage lasts before callers stop waiting.
    pub fail_fast_after: Duration,
    /// Whether a leaked object's slot goes to a replacement.
    pub reclaim_leaks: bool,
}

impl PoolConfig {
    /// The defaults, with this limit.
    pub const fn new(limit: u64) -> Self {
        Self {
            gate: GateConfig::new(limit),
            min_size: 0,
            idle_timeout: Duration::from_secs(10 * 60),
            max_lifetime: Duration::from_secs(30 * 60),
            lifetime_jitter: 0.25,
            validate_after: Duration::from_millis(500),
            validation_timeout: Duration::from_secs(2),
            create_timeout: Duration::from_secs(30),
            create_concurrency: 4,
            cleanup_timeout: Duration::from_secs(5),
            check_interval: Duration::from_secs(1),
            fail_fast_after: Duration::from_secs(5),
            reclaim_leaks: false,
        }
    }
}
