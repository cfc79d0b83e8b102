//! A resource made from closures.

use std::fmt;

use async_trait::async_trait;
use futures_util::future::{BoxFuture, FutureExt};
use parking_lot::Mutex;

use crate::{
    Abandoned, BoxError, ConfigError, Context, Deadline, Health, ManagedLifecycle, ManagedResource,
    MetricsSource, Options, Resource, Tier, describe,
};

type Step = BoxFuture<'static, Result<(), BoxError>>;

/// A resource made from start and stop closures, for a service's own workers and hooks.
///
/// Its [`Tier`] is `Server` unless it is given another, so it starts after the declared resources
/// that it may use and stops before them.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Hook;

impl Hook {
    /// Begins a hook named `name`. Each of its closures is optional.
    pub fn builder(name: impl Into<String>) -> HookBuilder {
        let closures = Closures {
            name: name.into(),
            tier: Tier::Server,
            start: Mutex::new(Box::new(|_| async { Ok(()) }.boxed())),
            stop: Mutex::new(None),
            health: Box::new(Health::up),
        };
        HookBuilder {
            closures,
            options: Options::default(),
        }
    }
}

/// Builds a [`Hook`].
#[must_use]
pub struct HookBuilder {
    closures: Closures,
    options: Options,
}

impl HookBuilder {
    /// Runs at start. If the hook is not required, it runs again after a failure.
    pub fn on_start<F>(mut self, mut start: impl FnMut(Context) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        self.closures.start = Mutex::new(Box::new(move |context| start(context).boxed()));
        self
    }

    /// Runs at stop, if the hook had started. Its future is dropped at the deadline; that, or an
    /// error, makes the shutdown unclean.
    pub fn on_stop<F>(mut self, stop: impl FnOnce(Deadline) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        self.closures.stop = Mutex::new(Some(Box::new(move |deadline| stop(deadline).boxed())));
        self
    }

    /// Reports the hook's health, from memory.
    pub fn health(mut self, health: impl Fn() -> Health + Send + Sync + 'static) -> Self {
        self.closures.health = Box::new(health);
        self
    }

    /// Sets its place in the start order.
    pub fn tier(mut self, tier: Tier) -> Self {
        self.closures.tier = tier;
        self
    }

    crate::option_setters!();

    /// Builds the hook.
    pub fn build(self) -> Result<Resource<Hook>, ConfigError> {
        Resource::new(self.closures, Hook, self.options)
    }
}

impl fmt::Debug for HookBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HookBuilder")
            .field("name", &self.closures.name)
            .finish_non_exhaustive()
    }
}

type OnStart = Box<dyn FnMut(Context) -> Step + Send>;
type OnStop = Box<dyn FnOnce(Deadline) -> Step + Send>;

struct Closures {
    name: String,
    tier: Tier,
    start: Mutex<OnStart>,
    stop: Mutex<Option<OnStop>>,
    health: Box<dyn Fn() -> Health + Send + Sync>,
}

#[async_trait]
impl ManagedLifecycle for Closures {
    async fn start(&self, context: &Context) -> Result<(), BoxError> {
        let step = self.start.lock()(context.clone());
        step.await
    }

    async fn stop(&self, deadline: Deadline) -> Vec<Abandoned> {
        let Some(stop) = self.stop.lock().take() else {
            return Vec::new();
        };
        let what = match deadline.run(stop(deadline.clone())).await {
            Some(Ok(())) => return Vec::new(),
            Some(Err(error)) => format!("stop hook, which failed: {}", describe(&*error)),
            None => "stop hook, which ran out of time".to_owned(),
        };
        vec![Abandoned::new(what, 1)]
    }

    fn health(&self) -> Health {
        (self.health)()
    }
}

impl MetricsSource for Closures {}

impl ManagedResource for Closures {
    fn name(&self) -> &str {
        &self.name
    }

    fn resource_type(&self) -> &str {
        "hook"
    }

    fn tier(&self) -> Tier {
        self.tier
    }
}
