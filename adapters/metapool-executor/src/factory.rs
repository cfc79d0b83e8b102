use metapool_core::settings::{KeyInfo, SettingValue};
use metapool_core::{
    AnyResource, ConfigError, ContextHook, Declaration, Problem, ResourceFactory, Settings,
};

use crate::resource::TYPE;
use crate::{AsyncExecutorSettings, ExecutorBuilder, ExecutorKind, ThreadPoolSettings};

/// Builds the executors that a file declares. Their handle is an
/// [`AsyncExecutor`](crate::AsyncExecutor) or, for `kind: threads`, a [`ThreadPool`](crate::ThreadPool).
#[derive(Clone, Debug, Default)]
pub struct ExecutorFactory {
    hooks: Vec<ContextHook>,
}

impl ExecutorFactory {
    /// A factory whose executors carry only the `tracing` span into their jobs.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives every declared executor this hook.
    #[must_use]
    pub fn context_hook(mut self, hook: ContextHook) -> Self {
        self.hooks.push(hook);
        self
    }

    fn builder<S: Settings>(
        &self,
        declaration: &Declaration,
    ) -> Result<ExecutorBuilder<S>, ConfigError> {
        let (settings, options) = declaration.parse()?;
        Ok(ExecutorBuilder {
            name: declaration.name().to_owned(),
            settings,
            options,
            hooks: self.hooks.clone(),
        })
    }
}

/// The keys of a thread pool that mean nothing to an async executor.
fn thread_keys() -> impl Iterator<Item = &'static KeyInfo> {
    let shared = |key: &KeyInfo| {
        AsyncExecutorSettings::keys()
            .iter()
            .any(|other| other.name == key.name)
    };
    ThreadPoolSettings::keys()
        .iter()
        .filter(move |key| !shared(key))
}

impl ResourceFactory for ExecutorFactory {
    fn resource_type(&self) -> &str {
        TYPE
    }

    fn keys(&self) -> Vec<KeyInfo> {
        AsyncExecutorSettings::keys()
            .iter()
            .chain(thread_keys())
            .cloned()
            .collect()
    }

    fn build(&self, declaration: &Declaration) -> Result<AnyResource, ConfigError> {
        let name = declaration.name();
        let kind = declaration
            .get("kind")
            .map_or(Ok(ExecutorKind::Async), ExecutorKind::parse);
        match kind.map_err(|message| ConfigError::new(name, "kind", message))? {
            ExecutorKind::Threads => Ok(self
                .builder::<ThreadPoolSettings>(declaration)?
                .build()?
                .into()),
            ExecutorKind::Async => {
                let misplaced = thread_keys().filter(|key| declaration.get(&key.name).is_some());
                ConfigError::check(
                    misplaced
                        .map(|key| Problem::new([name, &key.name], "is only for `kind: threads`")),
                )?;
                Ok(self
                    .builder::<AsyncExecutorSettings>(declaration)?
                    .build()?
                    .into())
            }
        }
    }
}
