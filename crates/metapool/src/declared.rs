//! Joins the loader to the resource types that are compiled in.

use std::path::PathBuf;

use crate::{Error, Loader, ResourceManager};

/// Validates a YAML or TOML file and builds what it declares. Nothing connects or spawns until
/// [`start`](ResourceManager::start).
///
/// It is short for `loader().file(path).load()`.
pub fn from_file(path: impl Into<PathBuf>) -> Result<ResourceManager, Error> {
    loader().file(path).load()
}

/// A [`Loader`] that knows every type whose feature is enabled. Give it sources, factories for your
/// own types, and the makers of declared object pools.
#[allow(
    clippy::let_and_return,
    reason = "which binding is the last depends on the features"
)]
pub fn loader() -> Loader {
    let loader = Loader::new();
    #[cfg(any(feature = "postgres", feature = "mysql", feature = "sqlite"))]
    let loader = loader.factory(crate::sqlx::DatasourceFactory);
    #[cfg(feature = "buffers")]
    let loader = loader.factory(crate::buffers::BufferFactory);
    #[cfg(feature = "redis")]
    let loader = loader.factory(crate::redis::RedisFactory);
    #[cfg(feature = "lock")]
    let loader = loader.factory(crate::lock::LockFactory);
    #[cfg(feature = "governor")]
    let loader = loader.factory(rate_limiters::LocalOrShared);
    #[cfg(feature = "concurrency")]
    let loader = loader.factory(crate::concurrency::ConcurrencyFactory);
    #[cfg(feature = "executor")]
    let loader = loader.factory(crate::executor::ExecutorFactory::new());
    #[cfg(feature = "timer")]
    let loader = loader.factory(crate::timer::TimerFactory);
    #[cfg(feature = "admin")]
    let loader = loader.section("admin", |settings, manager| {
        manager
            .attach(
                crate::admin::Admin::builder(manager)
                    .settings(settings)
                    .build()?,
            )
            .map(drop)
    });
    #[cfg(feature = "autopilot")]
    let loader = loader.service(|manager| crate::autopilot::attach(manager).map(drop));
    loader
}

#[cfg(feature = "governor")]
mod rate_limiters {
    use crate::governor::GovernorFactory;
    use crate::{AnyResource, ConfigError, Declaration, KeyInfo, ResourceFactory};

    /// Builds a rate limiter in Redis if it names one, and otherwise in this process.
    pub(super) struct LocalOrShared;

    #[cfg(feature = "redis")]
    fn shared() -> Option<Box<dyn ResourceFactory>> {
        Some(Box::new(crate::redis::RedisLimiterFactory::new(
            crate::governor::fallback,
        )))
    }

    #[cfg(not(feature = "redis"))]
    fn shared() -> Option<Box<dyn ResourceFactory>> {
        None
    }

    fn keys_only_when_shared() -> Vec<KeyInfo> {
        let local = GovernorFactory.keys();
        let mut keys = shared().map(|factory| factory.keys()).unwrap_or_default();
        keys.retain(|key| local.iter().all(|other| other.name != key.name));
        keys
    }

    impl ResourceFactory for LocalOrShared {
        fn resource_type(&self) -> &str {
            GovernorFactory.resource_type()
        }

        fn keys(&self) -> Vec<KeyInfo> {
            [GovernorFactory.keys(), keys_only_when_shared()].concat()
        }

        fn build(&self, declaration: &Declaration) -> Result<AnyResource, ConfigError> {
            let refuse = |key, message| ConfigError::new(declaration.name(), key, message);
            if declaration.get("redis").is_some() {
                let factory =
                    shared().ok_or_else(|| refuse("redis", "needs metapool's `redis` feature"))?;
                return factory.build(declaration);
            }
            match keys_only_when_shared()
                .iter()
                .find(|key| declaration.get(&key.name).is_some())
            {
                Some(key) => Err(ConfigError::new(
                    declaration.name(),
                    &key.name,
                    "applies only to a shared limiter; name its `redis` too",
                )),
                None => GovernorFactory.build(declaration),
            }
        }
    }
}
