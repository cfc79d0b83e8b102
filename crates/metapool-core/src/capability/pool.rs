use std::ops::DerefMut;
use std::time::Duration;

use crate::AcquireError;

/// Lends objects. Every pool's handle also has these as inherent methods.
///
/// Each call records its caller as the holder, and is safe to cancel: a dropped future gives up its
/// place and loses nothing.
pub trait Pool: Clone + Send + Sync + 'static {
    /// Owns a lent object, and gives it back when dropped.
    type Guard: DerefMut + Send + 'static;

    /// Borrows an object, waiting up to the pool's `acquire-timeout`.
    #[track_caller]
    fn acquire(&self) -> impl Future<Output = Result<Self::Guard, AcquireError>> + Send;

    /// Borrows an object, waiting up to `timeout`.
    #[track_caller]
    fn acquire_timeout(
        &self,
        timeout: Duration,
    ) -> impl Future<Output = Result<Self::Guard, AcquireError>> + Send;

    /// Borrows an object without queueing behind other callers.
    ///
    /// It is a future because the object may need checking first.
    #[track_caller]
    fn try_acquire(&self) -> impl Future<Output = Result<Self::Guard, AcquireError>> + Send;
}
