//! The settings and their builder.

use std::fmt;
use std::time::Duration;

use deadpool::managed::Manager;
use metapool_core::{
    ConfigError, Live, Options, Resource, ResourceFactory, SettingError, Settings,
};
use metapool_gate::{Engine, Governed, Identity, ObjectSettings, object_maker, object_settings};

use crate::Deadpool;
use crate::backend::Objects;
use crate::pool::Lender;

object_settings! {
    validate_after = Duration::ZERO;
    /// The settings of a [`Deadpool`]. All of them can be tuned.
    ///
    /// As in deadpool, `recycle` runs before each reuse. Raise `validate-after` only if it merely
    /// checks the object: one that resets a session would be skipped too.
    pub struct DeadpoolSettings {}
    setters[M: Manager] DeadpoolBuilder<M>;
}

/// Builds a [`Deadpool`]. Its methods are the file's keys.
#[must_use = "a builder does nothing until it is built"]
pub struct DeadpoolBuilder<M: Manager> {
    name: String,
    backend: Objects<M>,
    settings: DeadpoolSettings,
    options: Options,
}

impl<M: Manager + 'static> DeadpoolBuilder<M> {
    pub(crate) fn new(name: String, backend: Objects<M>) -> Self {
        Self {
            name,
            backend,
            settings: DeadpoolSettings::default(),
            options: Options::default(),
        }
    }

    /// Makes the resource. No object is created until it starts.
    ///
    /// # Errors
    ///
    /// A setting is out of range, `min-idle` exceeds `max-size`, or `max-size` exceeds the size of an
    /// adopted pool.
    pub fn build(self) -> Result<Resource<Deadpool<M>>, ConfigError> {
        let Self {
            name,
            backend,
            settings,
            options,
        } = self;
        let ceiling = backend
            .adopted()
            .map(|adopted| adopted.pool.status().max_size);
        let fits = move |settings: &DeadpoolSettings| match ceiling {
            Some(ceiling) if settings.max_size > ceiling => Err(SettingError::new(
                "max-size",
                format!("must be at most {ceiling}, the size of the adopted pool"),
            )),
            _ => Ok(()),
        };
        settings.validate(&name)?;
        fits(&settings).map_err(|error| error.within(&name))?;

        let engine = Engine::new(&name, Identity::OBJECT, backend, settings.config());
        let handle = Deadpool {
            engine: Lender(engine.clone()),
        };
        let tuned = engine.clone();
        let settings = Live::new(settings)
            .with_check(fits)
            .on_change(move |settings| tuned.configure(settings.config()));
        Resource::new(Governed::new(engine, settings), handle, options)
    }

    /// As [`Deadpool::maker`], for an adopted pool or a manager with its own error conversion. The name
    /// and every setting come from the declaration.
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

impl<M: Manager> fmt::Debug for DeadpoolBuilder<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeadpoolBuilder")
            .field("name", &self.name)
            .field("settings", &self.settings)
            .finish_non_exhaustive()
    }
}
