use std::sync::Arc;

use metapool_core::{
    AnyResource, ConfigError, Declaration, FallbackLimiter, Quota, ResourceFactory, Settings,
    settings::KeyInfo,
};

use crate::{
    GovernorBuilder,
    engine::{Clock, Engine},
    resource::TYPE,
    settings::GovernorSettings,
};

/// Builds a [`GovernorLimiter`](crate::GovernorLimiter) from a `rate-limiters` declaration.
#[derive(Clone, Copy, Debug, Default)]
pub struct GovernorFactory;

impl ResourceFactory for GovernorFactory {
    fn resource_type(&self) -> &str {
        TYPE
    }

    fn keys(&self) -> Vec<KeyInfo> {
        GovernorSettings::keys().to_vec()
    }

    fn build(&self, declaration: &Declaration) -> Result<AnyResource, ConfigError> {
        let (settings, options) = declaration.parse()?;
        Ok(
            GovernorBuilder::new(declaration.name().to_owned(), settings, options)
                .build()?
                .into(),
        )
    }
}

/// Makes the limiter that a shared one falls back on. It is a
/// [`MakeFallbackLimiter`](metapool_core::MakeFallbackLimiter).
pub fn fallback(quota: Quota, max_keys: usize) -> Arc<dyn FallbackLimiter> {
    let engine = Engine::new(
        quota,
        max_keys,
        GovernorSettings::default().max_waiters,
        Clock::monotonic(),
    );
    engine.open();
    Arc::new(Fallback { engine })
}

#[derive(Debug)]
pub(crate) struct Fallback {
    pub(crate) engine: Engine,
}

impl FallbackLimiter for Fallback {
    fn retune(&self, quota: Quota, max_keys: usize) {
        self.engine.retune(quota, max_keys);
    }

    fn sweep(&self) {
        self.engine.sweep();
    }
}
