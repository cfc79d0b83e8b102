//! A resource as tools see it.

use std::fmt;
use std::panic::Location;
use std::sync::Arc;

use super::{Entry, ResourceManager, contain};
use crate::{
    BoxError, Error, Health, Holder, ManagedResource, Options, Setting, Slot, State, Tier, Usage,
};

impl ResourceManager {
    /// Every resource, in start order.
    pub fn resources(&self) -> Vec<ResourceView> {
        self.entries().iter().cloned().map(ResourceView).collect()
    }

    /// The resource named `name`.
    pub fn resource(&self, name: &str) -> Result<ResourceView, Error> {
        self.entry(name).map(ResourceView)
    }
}

/// A live view of one resource, whatever its type. It cannot stop or tune it.
///
/// Two views are equal if they show the same resource, and not merely one of the same name.
#[derive(Clone)]
pub struct ResourceView(Arc<Entry>);

impl ResourceView {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Its type: `datasource`, `executor`.
    pub fn resource_type(&self) -> &str {
        &self.0.resource_type
    }

    /// Its place in the start order.
    pub fn tier(&self) -> Tier {
        self.0.tier
    }

    /// Its state.
    pub fn state(&self) -> State {
        self.0.state()
    }

    /// Its health, as last sampled.
    pub fn health(&self) -> Health {
        self.0.health()
    }

    /// Its whitelist, and the other keys that every resource takes.
    pub fn options(&self) -> &Options {
        &self.0.resource.options
    }

    /// The resources that it depends on: by `depends-on`, and by naming them in its settings.
    pub fn dependencies(&self) -> Vec<Arc<str>> {
        self.0.dependencies.lock().clone()
    }

    /// How many times its settings have changed; what [`Tune::if_version`](crate::Tune::if_version) compares.
    pub fn version(&self) -> u64 {
        self.0.ledger.lock().version
    }

    /// Each of its settings, with secrets masked.
    pub fn settings(&self) -> Vec<Setting> {
        self.0.ledger.lock().settings(&self.0.resource)
    }

    /// The setting `key`.
    pub fn setting(&self, key: &str) -> Option<Setting> {
        self.settings()
            .into_iter()
            .find(|setting| setting.key == key)
    }

    /// The key that limits its capacity, if it has one.
    pub fn capacity_key(&self) -> Option<&'static str> {
        self.0
            .resource
            .managed
            .capacity()
            .map(|capacity| capacity.key())
    }

    /// The use of its capacity, if it has one.
    pub fn usage(&self) -> Option<Usage> {
        contain(|| {
            self.0
                .resource
                .managed
                .capacity()
                .map(|capacity| capacity.usage())
        })
        .ok()?
    }

    /// Who holds a part of it, oldest first.
    pub fn holders(&self) -> Vec<Holder> {
        self.0.holders()
    }

    /// Whether [`ResourceManager::refresh`] works on it.
    pub fn can_refresh(&self) -> bool {
        self.0.resource.managed.refresh().is_some()
    }

    /// Whether [`occupy`](Self::occupy) works on it.
    pub fn can_occupy(&self) -> bool {
        self.0.resource.managed.occupy().is_some()
    }

    /// Takes one slot, waiting as any caller would. Safe to cancel.
    #[track_caller]
    pub fn occupy(&self) -> impl Future<Output = Result<Slot, BoxError>> + Send + 'static + use<> {
        let (entry, caller) = (self.0.clone(), Location::caller());
        async move {
            entry
                .resource
                .capability("something with slots", ManagedResource::occupy)?
                .occupy(caller)
                .await
        }
    }
}

impl PartialEq for ResourceView {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Debug for ResourceView {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResourceView")
            .field("name", &self.name())
            .field("type", &self.resource_type())
            .field("state", &self.state())
            .finish_non_exhaustive()
    }
}
