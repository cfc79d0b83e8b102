//! The user's side of the pool.

use metapool_core::BoxError;
use metapool_gate::NoHook;

/// Makes and looks after the objects of an [`AdaptivePool`](crate::AdaptivePool).
///
/// Only `create` is required. Write any hook as an `async fn`; one that is left out costs nothing.
///
/// | An object that is | Goes through |
/// |---|---|
/// | new for a caller | `create`, `activate` |
/// | warmed ahead of demand | `create`, `validate`, `passivate` |
/// | reused | `validate` unless it was used within `validate-after`, `activate` |
/// | returned | `is_broken`, `passivate` |
/// | retired | `destroy` |
///
/// An object on which a hook fails, panics or runs out of time is destroyed, and the caller is given
/// another. Errors are shown in health and in callers' errors, so they must hold no secret.
pub trait ObjectFactory: Send + Sync + 'static {
    /// What the pool lends.
    type Object: Send + 'static;

    /// Why a hook failed.
    type Error: Into<BoxError> + Send + 'static;

    /// Makes an object, in the background and within `create-timeout`.
    fn create(&self) -> impl Future<Output = Result<Self::Object, Self::Error>> + Send;

    /// Checks that an idle object still works, within `validation-timeout`.
    fn validate(
        &self,
        object: &mut Self::Object,
    ) -> impl Future<Output = Result<(), Self::Error>> + Send {
        let _ = object;
        NoHook::new()
    }

    /// Readies an object for its next holder, within `validation-timeout`.
    ///
    /// If it fails on a new object, the caller gets that error.
    fn activate(
        &self,
        object: &mut Self::Object,
    ) -> impl Future<Output = Result<(), Self::Error>> + Send {
        let _ = object;
        NoHook::new()
    }

    /// A cheap check as an object comes back. A broken one is destroyed, and the others are validated.
    fn is_broken(&self, object: &mut Self::Object) -> bool {
        let _ = object;
        false
    }

    /// Clears what a holder left behind, within `cleanup-timeout`.
    ///
    /// It starts where the guard is dropped, and carries on in a task if it has to wait.
    fn passivate(
        &self,
        object: &mut Self::Object,
    ) -> impl Future<Output = Result<(), Self::Error>> + Send {
        let _ = object;
        NoHook::new()
    }

    /// Ends an object, within `cleanup-timeout`. It counts against `max-size` until then.
    fn destroy(&self, object: Self::Object) -> impl Future<Output = ()> + Send {
        async { drop(object) }
    }
}
