//! The keys and the handle methods that adapters share.

/// [`settings!`](macro@metapool_core::settings) with the gate's keys appended: `acquire-timeout`,
/// `max-waiters`, `leak-threshold` and `queue-order`.
///
/// The struct gets `fn gate_config(&self, limit: u64) -> GateConfig`.
#[macro_export]
macro_rules! gate_settings {
    ($(#[$meta:meta])* $vis:vis struct $name:ident { $($fields:tt)* } $($rest:tt)*) => {
        $crate::__core::settings! {
            $(#[$meta])*
            $vis struct $name {
                $($fields)*
                /// How long a caller waits to be admitted.
                acquire_timeout: ::std::time::Duration = $crate::GateConfig::new(0).acquire_timeout => live;
                /// How many callers may wait. Further ones are refused at once.
                max_waiters: usize = $crate::GateConfig::new(0).max_waiters => live, max(100_000_000);
                /// A hold that lasts this long is reported as a leak, with its call site. 0 turns that off.
                leak_threshold: ::std::time::Duration = $crate::GateConfig::new(0).leak_threshold => live;
                /// `adaptive` serves the oldest waiter first, but the newest while waiters keep giving
                /// up in the queue. `fifo` always serves the oldest.
                queue_order: $crate::QueueOrder = $crate::GateConfig::new(0).queue_order => live;
            }
            $($rest)*
        }

        impl $name {
            pub(crate) fn gate_config(&self, limit: u64) -> $crate::GateConfig {
                let mut config = $crate::GateConfig::new(limit);
                config.acquire_timeout = self.acquire_timeout;
                config.max_waiters = self.max_waiters;
                config.leak_threshold = self.leak_threshold;
                config.queue_order = self.queue_order;
                config
            }
        }
    };
}

/// [`gate_settings!`] with the engine's keys appended, for a pool that has its own names for its sizes.
///
/// It starts with the two defaults that differ between backends: `validate_after = ..;` and
/// `create_timeout = ..;`. The struct gets `fn pool_config(&self, max: usize, min: usize) -> PoolConfig`.
#[macro_export]
macro_rules! pool_settings {
    (
        validate_after = $validate_after:expr;
        create_timeout = $create_timeout:expr;
        $(#[$meta:meta])* $vis:vis struct $name:ident { $($fields:tt)* } $($rest:tt)*
    ) => {
        $crate::gate_settings! {
            $(#[$meta])*
            $vis struct $name {
                $($fields)*
                /// What has been idle this long is closed, down to the pool's minimum. 0 turns that off.
                idle_timeout: ::std::time::Duration = $crate::PoolConfig::new(0).idle_timeout => live;
                /// What has lived this long is replaced, once it is idle. 0 turns that off.
                max_lifetime: ::std::time::Duration = $crate::PoolConfig::new(0).max_lifetime => live;
                /// Each life is cut by a random share of `max-lifetime` up to this, so that what was
                /// created together does not expire together.
                lifetime_jitter: f64 = $crate::PoolConfig::new(0).lifetime_jitter => live, min(0.0), max(0.9);
                /// What has been idle this long is validated before it is lent. 0 means always.
                validate_after: ::std::time::Duration = $validate_after => live;
                /// How long a validation may take.
                validation_timeout: ::std::time::Duration = $crate::PoolConfig::new(0).validation_timeout
                    => live, min(::std::time::Duration::from_millis(1));
                /// How long one attempt to create or connect may take.
                create_timeout: ::std::time::Duration = $create_timeout
                    => live, min(::std::time::Duration::from_millis(1));
                /// How many creations may run at once.
                create_concurrency: usize = $crate::PoolConfig::new(0).create_concurrency => live, min(1), max(1024);
                /// How long the cleanup after a use, or a close, may take.
                cleanup_timeout: ::std::time::Duration = $crate::PoolConfig::new(0).cleanup_timeout
                    => live, min(::std::time::Duration::from_millis(1));
                /// How often the backend is checked in the background. 0 turns that off.
                check_interval: ::std::time::Duration = $crate::PoolConfig::new(0).check_interval => live;
                /// Callers wait out an outage this long. After that they fail at once, with the cause.
                fail_fast_after: ::std::time::Duration = $crate::PoolConfig::new(0).fail_fast_after => live;
            }
            $($rest)*
        }

        impl $name {
            pub(crate) fn pool_config(&self, max: usize, min: usize) -> $crate::PoolConfig {
                let mut config = $crate::PoolConfig::new(0);
                config.gate = self.gate_config(max as u64);
                config.min_size = min;
                config.idle_timeout = self.idle_timeout;
                config.max_lifetime = self.max_lifetime;
                config.lifetime_jitter = self.lifetime_jitter;
                config.validate_after = self.validate_after;
                config.validation_timeout = self.validation_timeout;
                config.create_timeout = self.create_timeout;
                config.create_concurrency = self.create_concurrency;
                config.cleanup_timeout = self.cleanup_timeout;
                config.check_interval = self.check_interval;
                config.fail_fast_after = self.fail_fast_after;
                config
            }
        }
    };
}

/// [`pool_settings!`] with an object pool's keys: `max-size`, `min-idle` and `reclaim-leaks`.
///
/// It starts with the default `validate_after = ..;`, and may end with `setters` lines. The struct
/// implements [`ObjectSettings`](crate::ObjectSettings), for [`object_pool`](crate::object_pool).
#[macro_export]
macro_rules! object_settings {
    (
        validate_after = $validate_after:expr;
        $(#[$meta:meta])* $vis:vis struct $name:ident { $($fields:tt)* } $($setters:tt)*
    ) => {
        $crate::pool_settings! {
            validate_after = $validate_after;
            create_timeout = $crate::PoolConfig::new(0).create_timeout;
            $(#[$meta])*
            $vis struct $name {
                /// The most objects that exist at once.
                max_size: usize = 10 => live, size, min(1), max(1_000_000);
                /// The fewest objects that are kept, lent or idle.
                min_idle: usize = 0 => live, size, max(1_000_000);
                $($fields)*
                /// Gives the slot of a leaked object to a replacement. The leaked one stays with its
                /// holder, and is destroyed if it comes back.
                reclaim_leaks: bool = false => live;
            }
            check = |settings| {
                if settings.min_idle > settings.max_size {
                    return Err($crate::__core::SettingError::new("min-idle", "must not exceed `max-size`"));
                }
                Ok(())
            };
            $($setters)*
        }

        impl $crate::ObjectSettings for $name {
            fn config(&self) -> $crate::PoolConfig {
                let mut config = self.pool_config(self.max_size, self.min_idle);
                config.reclaim_leaks = self.reclaim_leaks;
                config
            }
        }
    };
}

/// Gives a pool's handle its acquire methods, `Clone`, `Debug` and [`Pool`](metapool_core::Pool).
///
/// The handle is a struct with the one field `engine`:
/// `pool_handle!([M: Manager] MyPool<M>, Lease<MyBackend<M>>)`.
#[macro_export]
macro_rules! pool_handle {
    ([$($generics:tt)*] $handle:ty, $guard:ty) => {
        impl<$($generics)*> $handle {
            /// Borrows an object, waiting up to `acquire-timeout`.
            ///
            /// Waiters are served in the pool's `queue-order`. Cancelling gives up the place in the
            /// queue and loses nothing: an object on its way goes to the next caller.
            #[track_caller]
            #[inline]
            pub fn acquire(&self) -> impl Future<Output = Result<$guard, $crate::__core::AcquireError>> + Send {
                self.engine.acquire($crate::Request::new())
            }

            /// As [`acquire`](Self::acquire), but waits up to `timeout`.
            #[track_caller]
            #[inline]
            pub fn acquire_timeout(
                &self,
                timeout: ::std::time::Duration,
            ) -> impl Future<Output = Result<$guard, $crate::__core::AcquireError>> + Send {
                self.engine.acquire($crate::Request::new().timeout(timeout))
            }

            /// As [`acquire`](Self::acquire), but fails at once if it would have to wait for another
            /// caller. It does wait for an object to be created or validated.
            #[track_caller]
            #[inline]
            pub fn try_acquire(&self) -> impl Future<Output = Result<$guard, $crate::__core::AcquireError>> + Send {
                self.engine.acquire($crate::Request::new().unless_full())
            }

            /// As [`acquire`](Self::acquire), in the same queue, for a plain thread. It blocks, so
            /// async code must not call it.
            #[track_caller]
            pub fn acquire_blocking(&self) -> Result<$guard, $crate::__core::AcquireError> {
                self.engine.acquire_blocking($crate::Request::new())
            }

            /// As [`acquire_blocking`](Self::acquire_blocking), but waits up to `timeout`.
            #[track_caller]
            pub fn acquire_blocking_timeout(
                &self,
                timeout: ::std::time::Duration,
            ) -> Result<$guard, $crate::__core::AcquireError> {
                self.engine.acquire_blocking($crate::Request::new().timeout(timeout))
            }

            /// The pool's sizes and counts.
            pub fn stats(&self) -> $crate::PoolStats {
                self.engine.stats()
            }
        }

        impl<$($generics)*> $crate::__core::Pool for $handle {
            type Guard = $guard;

            fn acquire(&self) -> impl Future<Output = Result<$guard, $crate::__core::AcquireError>> + Send {
                Self::acquire(self)
            }

            fn acquire_timeout(
                &self,
                timeout: ::std::time::Duration,
            ) -> impl Future<Output = Result<$guard, $crate::__core::AcquireError>> + Send {
                Self::acquire_timeout(self, timeout)
            }

            fn try_acquire(&self) -> impl Future<Output = Result<$guard, $crate::__core::AcquireError>> + Send {
                Self::try_acquire(self)
            }
        }

        impl<$($generics)*> Clone for $handle {
            fn clone(&self) -> Self {
                Self { engine: self.engine.clone() }
            }
        }

        impl<$($generics)*> ::std::fmt::Debug for $handle {
            fn fmt(&self, f: &mut ::std::fmt::Formatter<'_>) -> ::std::fmt::Result {
                ::std::fmt::Debug::fmt(&self.engine, f)
            }
        }
    };
}
