//! The handle and its guard.

use std::sync::Arc;

use metapool_core::{Options, ResourceFactory};
use metapool_gate::{Engine, Lease, object_maker, pool_handle};

use crate::backend::Objects;
use crate::{AdaptivePoolBuilder, AdaptiveSettings, ObjectFactory};

/// A pool of the objects that `F` makes. Clones share the pool.
pub struct AdaptivePool<F: ObjectFactory> {
    pub(crate) engine: Engine<Objects<F>>,
}

/// An object on loan from an [`AdaptivePool`]. It derefs to the object, and gives it back on drop.
pub type Pooled<F> = Lease<Objects<F>>;

pool_handle!([F: ObjectFactory] AdaptivePool<F>, Pooled<F>);

impl<F: ObjectFactory> AdaptivePool<F> {
    /// Begins a pool named `name`.
    pub fn builder(name: impl Into<String>, factory: F) -> AdaptivePoolBuilder<F> {
        let (settings, options) = (AdaptiveSettings::default(), Options::default());
        AdaptivePoolBuilder {
            name: name.into(),
            factory: Arc::new(factory),
            settings,
            options,
        }
    }

    /// Supplies the factory of a pool whose settings are declared under `objects`.
    pub fn maker(factory: F) -> impl ResourceFactory {
        let factory = Arc::new(factory);
        object_maker(move |name, settings, options| {
            AdaptivePoolBuilder {
                name: name.to_owned(),
                factory: factory.clone(),
                settings,
                options,
            }
            .build()
        })
    }

    /// The factory.
    pub fn factory(&self) -> &F {
        &self.engine.backend().factory
    }
}
