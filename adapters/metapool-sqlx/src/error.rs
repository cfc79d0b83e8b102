//! The pool's refusals, inside sqlx's error type.

use std::io;

use metapool_core::{AcquireError, AcquireErrorKind};

/// The pool's own diagnosis, if `error` says that no connection could be had.
///
/// `sqlx::Error::PoolTimedOut` has no room for one, so a [`SqlxPool`](crate::SqlxPool) never returns
/// it: the diagnosis travels in `sqlx::Error::Io`. When this returns `Some`, nothing was sent to the
/// database. A pool that is draining or stopped answers `sqlx::Error::PoolClosed`, as sqlx's does.
///
/// ```no_run
/// use metapool_core::AcquireErrorKind::{Busy, QueueFull};
///
/// fn status(error: &sqlx::Error) -> u16 {
///     match metapool_sqlx::acquire_error(error).map(|refusal| refusal.kind()) {
///         Some(Busy | QueueFull) => 429,
///         Some(_) => 503,
///         None => 500,
///     }
/// }
/// ```
pub fn acquire_error(error: &sqlx::Error) -> Option<&AcquireError> {
    match error {
        sqlx::Error::Io(error) => error.get_ref()?.downcast_ref(),
        _ => None,
    }
}

pub(crate) fn to_sqlx(error: AcquireError) -> sqlx::Error {
    let kind = match error.kind() {
        AcquireErrorKind::Closed => return sqlx::Error::PoolClosed,
        AcquireErrorKind::Busy | AcquireErrorKind::Unresponsive => io::ErrorKind::TimedOut,
        AcquireErrorKind::QueueFull => io::ErrorKind::ResourceBusy,
        _ => io::ErrorKind::NotConnected,
    };
    sqlx::Error::Io(io::Error::new(kind, error))
}
