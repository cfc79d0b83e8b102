//! The handle.

use std::fmt;
use std::sync::Arc;

use deadpool::managed::{Manager, Object, Pool};
use metapool_core::{AcquireError, BoxError, ResourceFactory};
use metapool_gate::{Engine, PoolStats, Request, pool_handle};

use crate::adopted::Adopted;
use crate::backend::{Objects, Source};
use crate::{DeadpoolBuilder, DeadpoolObject};

/// A pool of the objects that `M` makes. Clones share the pool.
pub struct Deadpool<M: Manager + 'static> {
    pub(crate) engine: Lender<M>,
}

pool_handle!([M: Manager + 'static] Deadpool<M>, DeadpoolObject<M>);

impl<M: Manager> Deadpool<M> {
    /// Begins a pool named `name`.
    pub fn builder(name: impl Into<String>, manager: M) -> DeadpoolBuilder<M>
    where
        M::Error: Into<BoxError>,
    {
        Self::builder_with(name, manager, Into::into)
    }

    /// As [`builder`](Self::builder), for a manager whose error is not a standard one.
    pub fn builder_with(
        name: impl Into<String>,
        manager: M,
        into_error: fn(M::Error) -> BoxError,
    ) -> DeadpoolBuilder<M> {
        DeadpoolBuilder::new(
            name.into(),
            Objects {
                source: Source::Manager(Arc::new(manager)),
                into_error,
            },
        )
    }

    /// Governs a pool that is already built, and closes it at stop.
    ///
    /// Its hooks and its `create` and `recycle` timeouts keep working. Its size is the default and the
    /// ceiling of `max-size`, and its `wait` timeout is the default of `acquire-timeout`. Clones of it
    /// still work and share its size, but their use is neither counted nor waited for.
    pub fn adopt<W: From<Object<M>>>(
        name: impl Into<String>,
        pool: Pool<M, W>,
    ) -> DeadpoolBuilder<M>
    where
        M::Error: Into<BoxError>,
    {
        let source = Source::Pool(Adopted::new(&pool));
        let builder = DeadpoolBuilder::new(
            name.into(),
            Objects {
                source,
                into_error: Into::into,
            },
        );
        let builder = builder.max_size(pool.status().max_size);
        match pool.timeouts().wait {
            Some(wait) => builder.acquire_timeout(wait),
            None => builder,
        }
    }

    /// Supplies the manager of a pool whose settings are declared under `objects`.
    pub fn maker(manager: M) -> impl ResourceFactory
    where
        M::Error: Into<BoxError>,
    {
        Self::builder("", manager).into_maker()
    }

    /// The deadpool manager.
    pub fn manager(&self) -> &M {
        self.engine.0.backend().manager()
    }
}

/// The engine, lending guards that deref straight to the manager's type.
pub(crate) struct Lender<M: Manager + 'static>(pub(crate) Engine<Objects<M>>);

impl<M: Manager> Lender<M> {
    #[inline]
    async fn acquire(&self, request: Request) -> Result<DeadpoolObject<M>, AcquireError> {
        self.0.acquire(request).await.map(DeadpoolObject)
    }

    fn acquire_blocking(&self, request: Request) -> Result<DeadpoolObject<M>, AcquireError> {
        self.0.acquire_blocking(request).map(DeadpoolObject)
    }

    fn stats(&self) -> PoolStats {
        self.0.stats()
    }
}

impl<M: Manager> Clone for Lender<M> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<M: Manager> fmt::Debug for Lender<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
