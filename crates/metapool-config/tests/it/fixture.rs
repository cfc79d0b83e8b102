//! A resource type that only remembers its settings, standing in for every real one.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use metapool_config::{Format, Loader};
use metapool_core::*;
use tokio::sync::watch;

settings! {
    /// The settings of a fake.
    pub(crate) struct FakeSettings {
        /// Where it connects.
        url: String = String::new();
        /// What it logs in with.
        password: Option<Secret> = None;
        /// Its size.
        max_size: usize = 10 => live, size, min(1);
        /// How long callers wait.
        acquire_timeout: Duration = Duration::from_secs(30) => live;
    }
}

pub(crate) type Handle = watch::Receiver<Arc<FakeSettings>>;

#[derive(Clone, Copy)]
pub(crate) struct Factory(pub(crate) &'static str, pub(crate) Tier);

struct Fake {
    name: String,
    factory: Factory,
    live: Live<FakeSettings>,
}

impl ResourceFactory for Factory {
    fn resource_type(&self) -> &str {
        self.0
    }

    fn keys(&self) -> Vec<KeyInfo> {
        FakeSettings::keys().to_vec()
    }

    fn build(&self, declaration: &Declaration) -> Result<AnyResource, ConfigError> {
        let (settings, options) = declaration.parse()?;
        let live = Live::new(settings);
        let handle: Handle = live.subscribe();
        let fake = Fake {
            name: declaration.name().to_owned(),
            factory: *self,
            live,
        };
        Ok(Resource::new(fake, handle, options)?.into())
    }
}

impl ManagedResource for Fake {
    fn name(&self) -> &str {
        &self.name
    }

    fn resource_type(&self) -> &str {
        self.factory.0
    }

    fn tier(&self) -> Tier {
        self.factory.1
    }

    fn tunable(&self) -> Option<&dyn Tunable> {
        Some(&self.live)
    }

    fn capacity(&self) -> Option<&dyn Capacity> {
        Some(self)
    }
}

impl Capacity for Fake {
    fn key(&self) -> &'static str {
        "max-size"
    }

    fn usage(&self) -> Usage {
        Usage::default()
    }

    fn holders(&self) -> Vec<Holder> {
        Vec::new()
    }
}

impl MetricsSource for Fake {}

#[async_trait]
impl ManagedLifecycle for Fake {
    async fn start(&self, _: &Context) -> Result<(), BoxError> {
        Ok(())
    }

    async fn stop(&self, _: Deadline) -> Vec<Abandoned> {
        Vec::new()
    }
}

/// A loader with three types and an empty environment.
pub(crate) fn loader() -> Loader {
    Loader::new()
        .environment::<&str, &str>([])
        .factory(Factory("datasource", Tier::Backend))
        .factory(Factory("rate-limiter", Tier::Limiter))
        .factory(Factory("my-type", Tier::Backend))
}

pub(crate) fn yaml(text: &str) -> Loader {
    loader().text(Format::Yaml, text)
}

/// A file whose datasource `main` has these keys, one on each line.
pub(crate) fn main_with(keys: &[&str]) -> String {
    let keys: String = keys.iter().map(|key| format!("      {key}\n")).collect();
    format!("metapool:\n  datasources:\n    main:\n{keys}")
}

pub(crate) fn settings(manager: &ResourceManager, name: &str) -> Arc<FakeSettings> {
    manager.get::<Handle>(name).unwrap().borrow().clone()
}

pub(crate) fn main_of(loader: Loader) -> Arc<FakeSettings> {
    settings(&loader.load().unwrap(), "main")
}

pub(crate) fn password(loader: Loader) -> String {
    main_of(loader)
        .password
        .as_ref()
        .unwrap()
        .expose()
        .to_owned()
}

/// Asserts that loading fails with a message that has each of `parts`, and returns the message.
#[track_caller]
pub(crate) fn refused(loader: Loader, parts: &[&str]) -> String {
    let message = loader
        .load()
        .expect_err("the configuration is wrong")
        .to_string();
    for part in parts {
        assert!(
            message.contains(part),
            "{part:?} is missing from: {message}"
        );
    }
    message
}

pub(crate) struct Folder(pub(crate) tempfile::TempDir);

impl Folder {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.0.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, contents).unwrap();
        path
    }
}
