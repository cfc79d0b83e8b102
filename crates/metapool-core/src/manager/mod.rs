//! The [`ResourceManager`].

mod driver;
mod entry;
mod isolation;
mod lookup;
mod membership;
mod monitor;
mod order;
mod registry;
mod report;
mod sampler;
mod signal;
mod view;
mod vitals;

use std::fmt;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

pub(crate) use self::entry::Entry;
pub(crate) use self::isolation::contain;
pub use self::lookup::Links;
use self::registry::Registry;
pub use self::report::{ResourceReport, ShutdownReport};
use self::sampler::Sampler;
pub use self::view::ResourceView;
use crate::context::Commons;
use crate::tuning::Audit;
use crate::{ConfigError, Error, Events, FileStatus, ManagerSettings, Settings, State};

/// Governs a service's resources: ordered start, reverse drain, one health view, one set of metrics
/// and whitelisted tuning.
///
/// Clones share the same manager. Once started it runs until [`shutdown`](Self::shutdown), even if
/// every clone is dropped.
#[derive(Clone, Default)]
pub struct ResourceManager {
    pub(crate) inner: Arc<Inner>,
}

#[derive(Default)]
pub(crate) struct Inner {
    settings: ManagerSettings,
    registry: Mutex<Registry>,
    sampler: Sampler,
    /// Ends `drain-delay` and every drain at once.
    force: CancellationToken,
    started: watch::Sender<Option<Result<(), Error>>>,
    stopped: watch::Sender<Option<ShutdownReport>>,
    pub(crate) commons: Arc<Commons>,
    pub(crate) audit: Mutex<Audit>,
    pub(crate) file_status: Mutex<FileStatus>,
}

impl ResourceManager {
    /// A manager with no resources, a shutdown timeout of 30 seconds and no drain delay.
    pub fn new() -> Self {
        Self::default()
    }

    /// Begins a manager with other settings.
    pub fn builder() -> ManagerBuilder {
        ManagerBuilder::default()
    }

    /// A manager with settings that were read from a file.
    pub fn with_settings(settings: ManagerSettings) -> Result<Self, ConfigError> {
        settings.validate("metapool")?;
        Ok(Self {
            inner: Arc::new(Inner {
                settings,
                ..Inner::default()
            }),
        })
    }

    /// The manager's own settings.
    pub fn settings(&self) -> &ManagerSettings {
        &self.inner.settings
    }

    /// The state of the service as a whole.
    pub fn state(&self) -> State {
        self.inner.registry.lock().state
    }

    /// Subscribes to changes of state and health, tunes and leaks, from now on.
    pub fn subscribe(&self) -> Events {
        self.inner.commons.events.subscribe()
    }

    /// A reference that does not keep the manager alive, for something that the manager owns.
    pub fn downgrade(&self) -> WeakManager {
        WeakManager(Arc::downgrade(&self.inner))
    }
}

impl fmt::Debug for ResourceManager {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResourceManager")
            .field("state", &self.state())
            .field("resources", &self.resources())
            .finish()
    }
}

/// Builds a [`ResourceManager`].
#[derive(Debug, Default)]
#[must_use]
pub struct ManagerBuilder(ManagerSettings);

impl ManagerBuilder {
    /// How long all resources together may take to drain.
    pub fn shutdown_timeout(mut self, timeout: std::time::Duration) -> Self {
        self.0.shutdown_timeout = timeout;
        self
    }

    /// How long the service keeps serving after readiness goes false, so that load balancers notice.
    pub fn drain_delay(mut self, delay: std::time::Duration) -> Self {
        self.0.drain_delay = delay;
        self
    }

    /// Builds the manager.
    pub fn build(self) -> Result<ResourceManager, ConfigError> {
        ResourceManager::with_settings(self.0)
    }
}

/// A [`ResourceManager`] that may be gone.
#[derive(Clone, Debug)]
pub struct WeakManager(Weak<Inner>);

impl WeakManager {
    /// The manager, unless it has been dropped.
    pub fn upgrade(&self) -> Option<ResourceManager> {
        self.0.upgrade().map(|inner| ResourceManager { inner })
    }
}
