//! The primitives that decide who gets a slot. The unit tests swap in loom's, so the models check
//! the code that ships. Statistics use `std` directly: no decision rests on their order.

use std::sync::PoisonError;

#[cfg(test)]
use loom::sync as imp;
#[cfg(not(test))]
use std::sync as imp;

pub(crate) use imp::MutexGuard;
pub(crate) use imp::atomic::AtomicPtr;

/// A mutex without poisoning. No user code runs under it.
pub(crate) struct Mutex<T>(imp::Mutex<T>);

impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(imp::Mutex::new(value))
    }

    #[inline]
    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
macro_rules! per_thread {
    (static $name:ident: $type:ty = $init:expr;) => {
        loom::thread_local!(static $name: $type = $init);
    };
}
#[cfg(not(test))]
macro_rules! per_thread {
    (static $name:ident: $type:ty = $init:expr;) => {
        std::thread_local!(static $name: $type = const { $init });
    };
}
pub(crate) use per_thread;
