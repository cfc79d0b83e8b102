//! A gate or an engine, as the manager sees it.

use std::fmt;
use std::marker::PhantomData;

use async_trait::async_trait;
use metapool_core::settings::KeyInfo;
use metapool_core::{
    Abandoned, AnyResource, BoxError, Capacity, ConfigError, Context, Deadline, Declaration,
    Health, Live, ManagedLifecycle, ManagedResource, Metrics, MetricsSource, Occupy, Options,
    Refresh, Resource, ResourceFactory, Settings, Tier, Tunable,
};

use crate::{Backend, Engine, Gate, Identity, PoolConfig};

/// A complete [`ManagedResource`] made of a [`Gate`] or an [`Engine`] and its live settings.
///
/// An adapter that has more to start or stop writes its own, and delegates to the same traits.
pub struct Governed<T, S> {
    inner: T,
    settings: Live<S>,
    metrics: Box<dyn Fn(&mut Metrics) + Send + Sync>,
}

impl<T, S> Governed<T, S> {
    /// `settings` should call `configure` on a clone of `inner` when they change.
    pub fn new(inner: T, settings: Live<S>) -> Self {
        Self {
            inner,
            settings,
            metrics: Box::new(|_| ()),
        }
    }

    /// Adds the adapter's own figures.
    #[must_use]
    pub fn with_metrics(mut self, collect: impl Fn(&mut Metrics) + Send + Sync + 'static) -> Self {
        self.metrics = Box::new(collect);
        self
    }
}

#[async_trait]
impl<T: ManagedLifecycle, S: Settings> ManagedLifecycle for Governed<T, S> {
    async fn start(&self, context: &Context) -> Result<(), BoxError> {
        self.inner.start(context).await
    }

    async fn stop(&self, deadline: Deadline) -> Vec<Abandoned> {
        self.inner.stop(deadline).await
    }

    fn force_close(&self) {
        self.inner.force_close();
    }

    fn health(&self) -> Health {
        self.inner.health()
    }
}

impl<T: MetricsSource, S: Settings> MetricsSource for Governed<T, S> {
    fn collect(&self, metrics: &mut Metrics) {
        self.inner.collect(metrics);
        (self.metrics)(metrics);
    }
}

macro_rules! shared_capabilities {
    () => {
        fn name(&self) -> &str {
            self.inner.name()
        }

        fn resource_type(&self) -> &str {
            self.inner.identity().resource_type
        }

        fn tier(&self) -> Tier {
            self.inner.identity().tier
        }

        fn tunable(&self) -> Option<&dyn Tunable> {
            Some(&self.settings)
        }

        fn capacity(&self) -> Option<&dyn Capacity> {
            Some(&self.inner)
        }

        fn occupy(&self) -> Option<&dyn Occupy> {
            Some(&self.inner)
        }
    };
}

impl<S: Settings> ManagedResource for Governed<Gate, S> {
    shared_capabilities!();
}

impl<B: Backend, S: Settings> ManagedResource for Governed<Engine<B>, S> {
    shared_capabilities!();

    fn refresh(&self) -> Option<&dyn Refresh> {
        Some(&self.inner)
    }
}

impl<T: fmt::Debug, S> fmt::Debug for Governed<T, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}

/// The settings of an object pool. Declare them with [`object_settings!`](crate::object_settings).
pub trait ObjectSettings: Settings {
    /// What they tell the engine.
    fn config(&self) -> PoolConfig;
}

/// All of an object pool's `build`. `handle` wraps the engine in the type that users see.
///
/// # Errors
///
/// A setting or an option is not valid.
pub fn object_pool<B: Backend, S: ObjectSettings, H: Clone + Send + Sync + 'static>(
    name: &str,
    backend: B,
    settings: S,
    options: Options,
    handle: impl FnOnce(Engine<B>) -> H,
) -> Result<Resource<H>, ConfigError> {
    settings.validate(name)?;
    let engine = Engine::new(name, Identity::OBJECT, backend, settings.config());
    let tuned = engine.clone();
    let settings =
        Live::new(settings).on_change(move |settings| tuned.configure(settings.config()));
    Resource::new(
        Governed::new(engine.clone(), settings),
        handle(engine),
        options,
    )
}

/// Makes a declared object pool: `build` gets its name, its settings and its options.
pub fn object_maker<S: ObjectSettings, H: 'static>(
    build: impl Fn(&str, S, Options) -> Result<Resource<H>, ConfigError> + Send + Sync + 'static,
) -> impl ResourceFactory {
    Maker(
        move |name: &str, settings, options| build(name, settings, options).map(AnyResource::from),
        PhantomData,
    )
}

struct Maker<F, S>(F, PhantomData<fn(S)>);

impl<F, S: Settings> ResourceFactory for Maker<F, S>
where
    F: Fn(&str, S, Options) -> Result<AnyResource, ConfigError> + Send + Sync + 'static,
{
    fn resource_type(&self) -> &str {
        Identity::OBJECT.resource_type
    }

    fn keys(&self) -> Vec<KeyInfo> {
        S::keys().to_vec()
    }

    fn build(&self, declaration: &Declaration) -> Result<AnyResource, ConfigError> {
        let (settings, options) = declaration.parse()?;
        (self.0)(declaration.name(), settings, options)
    }
}
