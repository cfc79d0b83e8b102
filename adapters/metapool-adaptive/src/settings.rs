//! The settings and their builder.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use metapool_core::{ConfigError, Live, Options, Resource, Settings};
use metapool_gate::{Engine, Governed, Identity, ObjectSettings, PoolConfig, object_settings};

use crate::backend::Objects;
use crate::{AdaptivePool, ObjectFactory};

object_settings! {
    validate_after = PoolConfig::new(0).validate_after;
    /// The settings of an [`AdaptivePool`]. All of them can be tuned.
    pub struct AdaptiveSettings {
        /// The pool keeps this many objects for each caller that was holding or waiting, on average,
        /// over the last 12 sampling periods.
        demand_factor: f64 = 2.0 => live, min(1.0), max(1000.0);
        /// The length of one sampling period.
        sample_period: Duration = Duration::from_secs(5) => live, min(Duration::from_millis(100));
    }
    setters[F: ObjectFactory] AdaptivePoolBuilder<F>;
}

/// Builds an [`AdaptivePool`]. Its methods are the file's keys.
#[must_use = "a builder does nothing until it is built"]
pub struct AdaptivePoolBuilder<F> {
    pub(crate) name: String,
    pub(crate) factory: Arc<F>,
    pub(crate) settings: AdaptiveSettings,
    pub(crate) options: Options,
}

impl<F: ObjectFactory> AdaptivePoolBuilder<F> {
    /// Makes the resource. No object is created until it starts.
    ///
    /// # Errors
    ///
    /// A setting is out of range, or `min-idle` exceeds `max-size`.
    pub fn build(self) -> Result<Resource<AdaptivePool<F>>, ConfigError> {
        let Self {
            name,
            factory,
            settings,
            options,
        } = self;
        settings.validate(&name)?;
        let objects = Objects {
            factory,
            sizing: Mutex::default(),
        };
        objects.sizing().configure(&settings);
        let engine = Engine::new(&name, Identity::OBJECT, objects, settings.config());
        let tuned = engine.clone();
        let settings = Live::new(settings).on_change(move |settings| {
            tuned.backend().sizing().configure(settings);
            tuned.configure(settings.config());
        });
        Resource::new(
            Governed::new(engine.clone(), settings),
            AdaptivePool { engine },
            options,
        )
    }
}

impl<F> fmt::Debug for AdaptivePoolBuilder<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AdaptivePoolBuilder")
            .field("name", &self.name)
            .field("settings", &self.settings)
            .finish_non_exhaustive()
    }
}
