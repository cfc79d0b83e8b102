use metapool_core::{ConfigError, ContextHook, Live, Options, Resource, Settings};

use crate::engine::Engine;
use crate::resource::Managed;
use crate::{
    AsyncExecutor, AsyncExecutorSettings, Executor, ThreadPool, ThreadPoolSettings, sizing,
};

/// Builds an executor. Its methods are the file's keys in snake_case.
#[derive(Debug)]
#[must_use]
pub struct ExecutorBuilder<S> {
    pub(crate) name: String,
    pub(crate) settings: S,
    pub(crate) options: Options,
    pub(crate) hooks: Vec<ContextHook>,
}

/// Builds an [`AsyncExecutor`].
pub type AsyncExecutorBuilder = ExecutorBuilder<AsyncExecutorSettings>;

/// Builds a [`ThreadPool`].
pub type ThreadPoolBuilder = ExecutorBuilder<ThreadPoolSettings>;

impl AsyncExecutor {
    /// Begins an async executor named `name`.
    pub fn builder(name: impl Into<String>) -> AsyncExecutorBuilder {
        ExecutorBuilder::new(name.into())
    }
}

impl ThreadPool {
    /// Begins a thread pool named `name`. Its threads are named after it.
    pub fn builder(name: impl Into<String>) -> ThreadPoolBuilder {
        ExecutorBuilder::new(name.into())
    }
}

impl<S: Settings> ExecutorBuilder<S> {
    fn new(name: String) -> Self {
        Self {
            name,
            settings: S::default(),
            options: Options::default(),
            hooks: Vec::new(),
        }
    }

    /// Carries some context from submitters to their jobs, beside the `tracing` span.
    pub fn context_hook(mut self, hook: ContextHook) -> Self {
        self.hooks.push(hook);
        self
    }
}

impl AsyncExecutorBuilder {
    /// Validates the settings. Nothing is spawned until the manager starts.
    pub fn build(self) -> Result<Resource<AsyncExecutor>, ConfigError> {
        self.settings.validate(&self.name)?;
        let engine = Engine::new(
            &self.name,
            self.settings.kind,
            self.settings.limits(),
            self.hooks,
        );
        let tuned = engine.clone();
        let live = Live::new(self.settings)
            .on_change(move |settings| tuned.lock().configure(settings.limits()));
        Resource::new(
            Managed::new(engine.clone(), live, None),
            Executor::new(engine),
            self.options,
        )
    }
}

impl ThreadPoolBuilder {
    /// Validates the settings. No thread is started until the manager starts.
    pub fn build(self) -> Result<Resource<ThreadPool>, ConfigError> {
        self.settings.validate(&self.name)?;
        let cores = sizing::cores();
        let engine = Engine::new(
            &self.name,
            self.settings.kind,
            self.settings.limits(cores),
            self.hooks,
        );
        let tuned = engine.clone();
        let live = Live::new(self.settings)
            .on_change(move |settings| tuned.lock().configure(settings.limits(cores)));
        let sizing = live.subscribe();
        Resource::new(
            Managed::new(engine.clone(), live, Some(sizing)),
            Executor::new(engine),
            self.options,
        )
    }
}
