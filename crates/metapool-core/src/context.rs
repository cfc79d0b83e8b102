use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::event::Bus;
use crate::{Event, Holder, ResourceManager, WeakManager};

/// What the resources of one manager have in common.
#[derive(Default)]
pub(crate) struct Commons {
    pub(crate) events: Bus,
    pub(crate) shutdown: CancellationToken,
    values: Mutex<HashMap<TypeId, Arc<dyn Any + Send + Sync>>>,
}

/// What a resource is given when it starts. It is cheap to clone, and does not keep the manager alive.
#[derive(Clone)]
pub struct Context {
    pub(crate) name: Arc<str>,
    pub(crate) manager: WeakManager,
    pub(crate) commons: Arc<Commons>,
}

impl Context {
    /// The resource's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The manager, for a control-plane service. It is there until shutdown has ended.
    pub fn manager(&self) -> Option<ResourceManager> {
        self.manager.upgrade()
    }

    /// Whether shutdown has begun, which is before `drain-delay` and before this resource's `stop`.
    pub fn is_shutting_down(&self) -> bool {
        self.commons.shutdown.is_cancelled()
    }

    /// Waits until shutdown has begun. Safe to cancel.
    pub fn shutdown_begun(&self) -> impl Future<Output = ()> + Send + 'static + use<> {
        self.commons.shutdown.clone().cancelled_owned()
    }

    /// Logs a hold that has outlasted the leak threshold, and tells subscribers. Call it once a hold.
    pub fn report_leak(&self, holder: &Holder) {
        tracing::warn!(resource = &*self.name, %holder, "possible leak");
        self.commons.events.send(|| Event::Leak {
            resource: self.name.clone(),
            holder: holder.clone(),
        });
    }

    /// The manager's one value of type `T`, through which resources of a kind can cooperate.
    pub fn shared<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        let mut values = self.commons.values.lock();
        let value = values
            .entry(TypeId::of::<T>())
            .or_insert_with(|| Arc::new(T::default()));
        value
            .clone()
            .downcast()
            .expect("values are stored under their own type")
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context")
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}
