use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use metapool_core::{ConfigError, Live, Options, Resource, Settings, settings};

use crate::Timer;
use crate::resource::Managed;
use crate::timer::Shared;

settings! {
    /// The settings of a [`Timer`].
    pub struct TimerSettings {
        /// The name of the executor that runs the jobs.
        executor: String = String::new() => required;
        /// How many timers may be pending at once.
        max_pending: usize = 10_000_000 => live, min(1), max(1_000_000_000);
    }
    setters[] TimerBuilder;
}

/// Builds a [`Timer`]. Its methods are the file's keys in snake_case.
#[derive(Debug)]
#[must_use]
pub struct TimerBuilder {
    pub(crate) name: String,
    pub(crate) settings: TimerSettings,
    pub(crate) options: Options,
}

impl TimerBuilder {
    pub(crate) fn new(name: String) -> Self {
        Self {
            name,
            settings: TimerSettings::default(),
            options: Options::default(),
        }
    }

    /// Validates the settings. The executor is looked up when the manager starts.
    pub fn build(self) -> Result<Resource<Timer>, ConfigError> {
        self.settings.validate(&self.name)?;
        let max_pending = self.settings.max_pending.into();
        let shared = Arc::new(Shared {
            name: self.name.into(),
            max_pending,
            driver: OnceLock::new(),
        });
        let tuned = shared.clone();
        let live = Live::new(self.settings)
            .on_change(move |it| tuned.max_pending.store(it.max_pending, Relaxed));
        Resource::new(
            Managed::new(shared.clone(), live),
            Timer::new(shared),
            self.options,
        )
    }
}
