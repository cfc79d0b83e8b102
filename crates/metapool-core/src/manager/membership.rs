//! Giving the manager resources, and taking them away.

use std::sync::Arc;

use super::driver::GRACE;
use super::{Entry, Registry, ResourceManager, ResourceReport};
use crate::{AnyResource, Error, Resource, State, instant_after};

impl ResourceManager {
    /// Registers a resource before start, and returns its handle.
    ///
    /// Resources start in the order of registration, adjusted by `depends-on`.
    pub fn register<H>(&self, resource: Resource<H>) -> Result<H, Error> {
        self.register_any(resource.any).map(|()| resource.handle)
    }

    /// Registers a resource whose handle type is not known, as a factory builds it.
    pub fn register_any(&self, resource: AnyResource) -> Result<(), Error> {
        let entry = Entry::new(self, resource, false);
        self.before_start(|registry| registry.insert(entry))
    }

    /// Attaches a control-plane service before start: an admin listener, a file watcher.
    ///
    /// Services are first up and last down. They are not listed, and their names are their own.
    pub fn attach<H>(&self, service: Resource<H>) -> Result<H, Error> {
        self.attach_any(service.any).map(|()| service.handle)
    }

    /// Attaches a service whose handle type is not known.
    pub fn attach_any(&self, service: AnyResource) -> Result<(), Error> {
        let entry = Entry::new(self, service, false);
        self.before_start(|registry| {
            if registry
                .services
                .iter()
                .any(|other| other.name == entry.name)
            {
                return Err(Error::Duplicate(entry.name.to_string()));
            }
            registry.services.push(entry);
            Ok(())
        })
    }

    /// The handle of the attached service named `name`, if there is one of that type.
    pub fn service<H: Clone + 'static>(&self, name: &str) -> Option<H> {
        let registry = self.inner.registry.lock();
        registry
            .services
            .iter()
            .find(|service| *service.name == *name)?
            .resource
            .handle()
            .ok()
    }

    /// Starts a resource on a running manager, and returns its handle.
    ///
    /// It takes its place by tier, so it drains after the work that uses it. It does not affect
    /// readiness while it starts, and if it fails the manager is left as it was. It is refused while
    /// a required resource that it depends on is still being added. Cancelling the call does not
    /// cancel the start.
    pub async fn add<H>(&self, resource: Resource<H>) -> Result<H, Error> {
        self.add_any(resource.any).await.map(|()| resource.handle)
    }

    /// Adds a resource whose handle type is not known, as a factory builds it.
    pub async fn add_any(&self, resource: AnyResource) -> Result<(), Error> {
        let entry = Entry::new(self, resource, true);
        self.while_running(|registry| {
            registry.link(&entry)?;
            registry.check_dependencies_started(&entry)?;
            registry.insert(entry.clone())
        })?;
        let manager = self.clone();
        let task = tokio::spawn(async move {
            let started = entry.start().await;
            if started.is_err() {
                manager.expel(&entry).await;
            }
            started
        });
        task.await.unwrap_or(Err(Error::ShutDown))
    }

    /// Drains one resource of a running manager and forgets it.
    ///
    /// The drain has the resource's `stop-timeout`, or else `shutdown-timeout`. Cancelling the call
    /// does not cancel it.
    pub async fn remove(&self, name: &str) -> Result<ResourceReport, Error> {
        let entry = self.while_running(|registry| {
            let entry = registry.get(name)?.clone();
            if let Some(dependant) = registry
                .entries()
                .find(|other| other.dependencies.lock().contains(&entry.name))
            {
                return Err(Error::InUse {
                    name: name.to_owned(),
                    dependant: dependant.name.to_string(),
                });
            }
            // Under the registry's lock, so that nothing comes to depend on it from now on.
            entry.leaving.cancel();
            Ok(entry)
        })?;
        let manager = self.clone();
        tokio::spawn(async move { manager.expel(&entry).await })
            .await
            .map_err(|_| Error::ShutDown)
    }

    async fn expel(&self, entry: &Arc<Entry>) -> ResourceReport {
        let limit = entry
            .resource
            .options
            .stop_timeout
            .unwrap_or(self.inner.settings.shutdown_timeout);
        let report = entry.stop(instant_after(limit), GRACE).await;
        self.inner.registry.lock().remove(entry);
        report
    }

    fn before_start(
        &self,
        change: impl FnOnce(&mut Registry) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut registry = self.inner.registry.lock();
        match registry.state {
            State::Created => change(&mut registry),
            State::Starting | State::Running => Err(Error::WrongState(
                "the manager has started; use `add` instead",
            )),
            State::Draining | State::Stopped | State::Failed => Err(Error::ShutDown),
        }
    }

    fn while_running<T>(
        &self,
        change: impl FnOnce(&mut Registry) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut registry = self.inner.registry.lock();
        match registry.state {
            State::Running => change(&mut registry),
            State::Created | State::Starting => Err(Error::WrongState(
                "the manager is not running yet; before start, use `register`",
            )),
            State::Draining | State::Stopped | State::Failed => Err(Error::ShutDown),
        }
    }
}
