//! Finding a resource by name: as its handle, or as one of its capabilities.

use std::fmt;
use std::sync::Arc;

use super::{Entry, Registry, ResourceManager};
use crate::{
    ConcurrencyLimiter, DistributedLock, Error, LockBackend, ManagedExecutor, ManagedResource,
    RateLimiter,
};

/// The other resources of the manager, as [`ManagedResource::link`] sees them.
pub struct Links<'a> {
    pub(super) registry: &'a Registry,
    pub(super) found: Vec<Arc<str>>,
}

impl Links<'_> {
    /// The handle of the resource named `name`.
    pub fn get<H: Clone + 'static>(&mut self, name: &str) -> Result<H, Error> {
        self.find(name)?.resource.handle()
    }

    /// The resource named `name`, as a place to keep locks.
    pub fn lock_backend(&mut self, name: &str) -> Result<Arc<dyn LockBackend>, Error> {
        self.find(name)?
            .resource
            .capability("a store for locks", ManagedResource::lock_backend)
    }

    pub(super) fn find(&mut self, name: &str) -> Result<&Entry, Error> {
        let entry = self.registry.get(name)?;
        if entry.is_leaving() {
            return Err(Error::WrongState(
                "the resource that it names is being removed",
            ));
        }
        self.found.push(entry.name.clone());
        Ok(entry)
    }
}

impl fmt::Debug for Links<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Links")
            .field("found", &self.found)
            .finish_non_exhaustive()
    }
}

impl ResourceManager {
    /// The handle of the resource named `name`. Look it up once and keep it: it is cheap to clone.
    pub fn get<H: Clone + 'static>(&self, name: &str) -> Result<H, Error> {
        self.entry(name)?.resource.handle()
    }

    pub(crate) fn entry(&self, name: &str) -> Result<Arc<Entry>, Error> {
        self.inner.registry.lock().get(name).cloned()
    }

    pub(crate) fn entries(&self) -> Arc<[Arc<Entry>]> {
        self.inner.registry.lock().order()
    }
}

macro_rules! by_capability {
    ($($method:ident: $capability:ident, $what:literal;)*) => {
        impl ResourceManager {$(
            #[doc = concat!("The resource named `name` as ", $what, ", whatever its type.")]
            pub fn $method(&self, name: &str) -> Result<Arc<dyn $capability>, Error> {
                self.entry(name)?.resource.capability($what, ManagedResource::$method)
            }
        )*}

        impl Links<'_> {$(
            #[doc = concat!("The resource named `name` as ", $what, ", whatever its type.")]
            pub fn $method(&mut self, name: &str) -> Result<Arc<dyn $capability>, Error> {
                self.find(name)?.resource.capability($what, ManagedResource::$method)
            }
        )*}
    };
}
by_capability! {
    rate_limiter: RateLimiter, "a rate limiter";
    concurrency_limiter: ConcurrencyLimiter, "a concurrency limiter";
    lock: DistributedLock, "a lock";
    executor: ManagedExecutor, "an executor";
}
