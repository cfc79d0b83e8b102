//! A [`PoolConfig`] in a form that is read without a lock.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use crate::PoolConfig;
use crate::admission::clock::{Nanos, nanos, nanos_or_forever};

macro_rules! rules {
    (|$config:ident| $($name:ident = $value:expr,)*) => {
        #[derive(Default)]
        #[repr(C)]
        pub(super) struct Rules {
            $($name: AtomicU64,)*
            reclaim_leaks: AtomicBool,
        }

        impl Rules {
            pub(super) fn set(&self, $config: &PoolConfig) {
                $(self.$name.store($value, Relaxed);)*
                self.reclaim_leaks.store($config.reclaim_leaks, Relaxed);
            }

            $(
                #[inline]
                pub(super) fn $name(&self) -> u64 {
                    self.$name.load(Relaxed)
                }
            )*
        }
    };
}

rules! {
    |config|
    validate_after = nanos(config.validate_after),
    max_lifetime = nanos_or_forever(config.max_lifetime),
    // The cast turns NaN into 0.
    jitter = (nanos(config.max_lifetime) as f64 * config.lifetime_jitter.clamp(0.0, 1.0)) as u64,
    min_size = config.min_size as u64,
    idle_timeout = nanos_or_forever(config.idle_timeout),
    validation_timeout = nanos(config.validation_timeout),
    create_timeout = nanos(config.create_timeout),
    create_concurrency = config.create_concurrency.max(1) as u64,
    cleanup_timeout = nanos(config.cleanup_timeout),
    check_interval = nanos_or_forever(config.check_interval),
    fail_fast_after = nanos(config.fail_fast_after),
}

impl Rules {
    #[inline]
    pub(super) fn lifetime(&self, luck: f64) -> Nanos {
        self.max_lifetime()
            .saturating_sub((self.jitter() as f64 * luck) as u64)
    }

    pub(super) fn reclaim_leaks(&self) -> bool {
        self.reclaim_leaks.load(Relaxed)
    }
}
