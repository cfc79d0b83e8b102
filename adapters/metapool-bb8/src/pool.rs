//! The handle and its guard.

use std::sync::Arc;

use bb8::ManageConnection;
use metapool_core::{BoxError, ResourceFactory};
use metapool_gate::{Engine, Lease, pool_handle};

use crate::Bb8PoolBuilder;
use crate::backend::Connections;

/// A pool of the connections that `M` makes. Clones share the pool.
pub struct Bb8Pool<M: ManageConnection> {
    pub(crate) engine: Engine<Connections<M>>,
}

/// A connection on loan from a [`Bb8Pool`]. It derefs to the connection, and gives it back on drop.
pub type Bb8Connection<M> = Lease<Connections<M>>;

pool_handle!([M: ManageConnection] Bb8Pool<M>, Bb8Connection<M>);

impl<M: ManageConnection> Bb8Pool<M> {
    /// Begins a pool named `name`.
    pub fn builder(name: impl Into<String>, manager: M) -> Bb8PoolBuilder<M>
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
    ) -> Bb8PoolBuilder<M> {
        Bb8PoolBuilder::new(
            name.into(),
            Connections {
                manager: Arc::new(manager),
                customizer: None,
                into_error,
            },
        )
    }

    /// Supplies the manager of a pool whose settings are declared under `objects`.
    pub fn maker(manager: M) -> impl ResourceFactory
    where
        M::Error: Into<BoxError>,
    {
        Self::builder("", manager).into_maker()
    }

    /// The bb8 manager.
    pub fn manager(&self) -> &M {
        &self.engine.backend().manager
    }
}
