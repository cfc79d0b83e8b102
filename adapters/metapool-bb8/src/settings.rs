//! The settings and their builder.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bb8::{CustomizeConnection, ManageConnection};
use metapool_core::{ConfigError, Options, Resource, ResourceFactory};
use metapool_gate::{object_maker, object_pool, object_settings};

use crate::Bb8Pool;
use crate::backend::Connections;

object_settings! {
    validate_after = Duration::ZERO;
    /// The settings of a [`Bb8Pool`]. All of them can be tuned.
    ///
    /// As in bb8, `is_valid` runs before each reuse. Raise `validate-after` to save that round trip.
    pub struct Bb8Settings {}
    setters[M: ManageConnection] Bb8PoolBuilder<M>;
}

/// Builds a [`Bb8Pool`]. Its methods are the file's keys.
#[must_use = "a builder does nothing until it is built"]
pub struct Bb8PoolBuilder<M: ManageConnection> {
    name: String,
    backend: Connections<M>,
    settings: Bb8Settings,
    options: Options,
}

impl<M: ManageConnection> Bb8PoolBuilder<M> {
    pub(crate) fn new(name: String, backend: Connections<M>) -> Self {
        Self {
            name,
            backend,
            settings: Bb8Settings::default(),
            options: Options::default(),
        }
    }

    /// Runs bb8's hook on each new connection. Its failure is a failure to connect.
    pub fn connection_customizer(
        mut self,
        customizer: Box<dyn CustomizeConnection<M::Connection, M::Error>>,
    ) -> Self {
        self.backend.customizer = Some(Arc::from(customizer));
        self
    }

    /// Makes the resource. Nothing connects until it starts.
    ///
    /// # Errors
    ///
    /// A setting is out of range, or `min-idle` exceeds `max-size`.
    pub fn build(self) -> Result<Resource<Bb8Pool<M>>, ConfigError> {
        object_pool(
            &self.name,
            self.backend,
            self.settings,
            self.options,
            |engine| Bb8Pool { engine },
        )
    }

    /// As [`Bb8Pool::maker`], keeping the customizer and the error conversion. The name and every
    /// setting come from the declaration.
    pub fn into_maker(self) -> impl ResourceFactory {
        let backend = self.backend;
        object_maker(move |name, settings, options| {
            Self {
                name: name.to_owned(),
                backend: backend.clone(),
                settings,
                options,
            }
            .build()
        })
    }
}

impl<M: ManageConnection> fmt::Debug for Bb8PoolBuilder<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bb8PoolBuilder")
            .field("name", &self.name)
            .field("settings", &self.settings)
            .finish_non_exhaustive()
    }
}
