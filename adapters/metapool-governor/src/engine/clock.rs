use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use tokio::time::Instant;

use super::rate::nanos;

/// Nanoseconds from some fixed moment. It never goes back.
pub(crate) enum Clock {
    /// The system's monotonic clock, which tokio can pause in tests. governor's default reads the
    /// processor's counter instead, which steps back on some machines.
    Monotonic(std::time::Instant),
    Custom {
        read: Box<dyn Fn() -> Duration + Send + Sync>,
        latest: AtomicU64,
    },
}

impl Clock {
    pub(crate) fn monotonic() -> Self {
        Self::Monotonic(Instant::now().into_std())
    }

    pub(crate) fn custom(read: impl Fn() -> Duration + Send + Sync + 'static) -> Self {
        Self::Custom {
            read: Box::new(read),
            latest: AtomicU64::new(0),
        }
    }

    #[inline]
    pub(super) fn now(&self) -> u64 {
        match self {
            // A process does not run for the 584 years that would overflow this.
            Self::Monotonic(start) => {
                Instant::now().into_std().duration_since(*start).as_nanos() as u64
            }
            Self::Custom { read, latest } => {
                let now = nanos(read());
                latest.fetch_max(now, Relaxed).max(now)
            }
        }
    }
}
