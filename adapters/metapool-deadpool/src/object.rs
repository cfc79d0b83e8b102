//! The guard.

use std::fmt;
use std::ops::{Deref, DerefMut};

use deadpool::managed::Manager;
use metapool_gate::Lease;

use crate::backend::{Item, Objects};

/// An object on loan from a [`Deadpool`](crate::Deadpool). It derefs to the object, and gives it back
/// on drop.
///
/// If it is dropped by a panic the object may be half used, so that one is destroyed.
#[must_use = "dropping the guard gives the object back"]
pub struct DeadpoolObject<M: Manager + 'static>(pub(crate) Lease<Objects<M>>);

const NEVER_LENT: &str = "a slot that lost its object is retired, not lent";

impl<M: Manager> DeadpoolObject<M> {
    /// Destroys the object instead of giving it back. The pool makes another when it needs one.
    pub fn discard(self) {
        self.0.discard();
    }

    /// Takes the object out of the pool for good, and frees its slot, as deadpool's `Object::take` does.
    pub fn detach(self) -> M::Type {
        match self.0.detach() {
            Item::Made(object, _) => object,
            Item::Borrowed(_) | Item::Gone => unreachable!("detaching leaves a plain object"),
        }
    }

    /// Says that the object will be held for long, so that this is not reported as a leak.
    pub fn mark_long_running(&mut self) {
        self.0.mark_long_running();
    }
}

impl<M: Manager> Deref for DeadpoolObject<M> {
    type Target = M::Type;

    fn deref(&self) -> &M::Type {
        match &*self.0 {
            Item::Made(object, _) => object,
            Item::Borrowed(object) => object,
            Item::Gone => unreachable!("{NEVER_LENT}"),
        }
    }
}

impl<M: Manager> DerefMut for DeadpoolObject<M> {
    fn deref_mut(&mut self) -> &mut M::Type {
        match &mut *self.0 {
            Item::Made(object, _) => object,
            Item::Borrowed(object) => object,
            Item::Gone => unreachable!("{NEVER_LENT}"),
        }
    }
}

impl<M: Manager> fmt::Debug for DeadpoolObject<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
