//! The guard of a lent object.

use std::fmt::{self, Display};
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use super::{Backend, Engine, Pooled, Reason, returns};

/// An object on loan from a pool. It derefs to the object, and dropping it gives the object back.
///
/// It can be sent to, and dropped on, any thread. If it is dropped by a panic the object may be half
/// used, so that one is destroyed.
#[must_use = "dropping a lease gives the object back"]
pub struct Lease<B: Backend>(pub(super) Option<Pooled<B>>);

const HELD: &str = "a lease has its object until it ends";

impl<B: Backend> Lease<B> {
    #[inline]
    fn entry(&self) -> &Pooled<B> {
        self.0.as_ref().expect(HELD)
    }

    #[inline]
    fn entry_mut(&mut self) -> &mut Pooled<B> {
        self.0.as_mut().expect(HELD)
    }

    fn end(mut self) -> Pooled<B> {
        let mut entry = self.0.take().expect(HELD);
        entry.end();
        entry
    }

    /// Destroys the object instead of giving it back. The pool makes another when it needs one.
    pub fn discard(self) {
        Self::note_failure(&self);
        returns::retire(self.end(), Reason::Discarded);
    }

    /// Takes the object out of the pool for good, and frees its slot.
    pub fn detach(self) -> B::Object {
        let mut entry = self.end();
        let pool = &entry.seat.core.layer;
        pool.count_exit(Reason::Detached);
        pool.backend.on_detach(&mut entry.item.object);
        entry.item.object
    }

    /// Says that the object will be held for long, so that this is not reported as a leak.
    pub fn mark_long_running(&mut self) {
        self.entry_mut().mark_long_running();
    }

    /// Shows `detail` and the current span among the holders. It is rendered only when someone looks.
    ///
    /// This is not a method, so that it cannot hide one of the object's.
    pub fn describe(lease: &mut Self, detail: Arc<dyn Display + Send + Sync>) {
        lease.entry_mut().describe(detail);
    }

    /// Counts this use as one that ended badly.
    pub fn note_failure(lease: &Self) {
        lease.entry().seat.core.note_failure();
    }
}

impl<B: Backend> Engine<B> {
    /// The engine that `lease` came from. This handle does not keep it open.
    pub fn of(lease: &Lease<B>) -> Self {
        Self::view(&lease.entry().seat.core)
    }

    /// The backend that `lease` came from.
    #[inline]
    pub fn backend_of(lease: &Lease<B>) -> &B {
        &lease.entry().seat.core.layer.backend
    }
}

impl<B: Backend> Deref for Lease<B> {
    type Target = B::Object;

    #[inline]
    fn deref(&self) -> &B::Object {
        &self.entry().item.object
    }
}

impl<B: Backend> DerefMut for Lease<B> {
    #[inline]
    fn deref_mut(&mut self) -> &mut B::Object {
        &mut self.entry_mut().item.object
    }
}

impl<B: Backend> Drop for Lease<B> {
    #[inline]
    fn drop(&mut self) {
        if let Some(mut entry) = self.0.take() {
            let now = entry.end();
            if std::thread::panicking() {
                returns::retire(entry, Reason::Panicked);
            } else {
                returns::give_back(entry, now);
            }
        }
    }
}

impl<B: Backend> fmt::Debug for Lease<B> {
    /// Leaves out the object, which may hold a secret.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lease")
            .field("pool", &self.entry().seat.core.name)
            .finish_non_exhaustive()
    }
}
