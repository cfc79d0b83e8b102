//! deadpool's manager, as the engine calls it.

use std::sync::Arc;
use std::time::Instant;

use deadpool::managed::{Manager, Metrics, Object, RecycleError};
use metapool_core::BoxError;
use metapool_gate::{Backend, Engine};

use crate::adopted::Adopted;

pub(crate) struct Objects<M: Manager> {
    pub(crate) source: Source<M>,
    pub(crate) into_error: fn(M::Error) -> BoxError,
}

pub(crate) enum Source<M: Manager> {
    Manager(Arc<M>),
    Pool(Adopted<M>),
}

/// What the engine keeps in a slot.
pub(crate) enum Item<M: Manager> {
    Made(M::Type, Metrics),
    Borrowed(Object<M>),
    /// It went back to the adopted pool, and nothing came in its place. This is never lent.
    Gone,
}

impl<M: Manager> Objects<M> {
    pub(crate) fn manager(&self) -> &M {
        match &self.source {
            Source::Manager(manager) => manager,
            Source::Pool(adopted) => adopted.pool.manager(),
        }
    }

    pub(crate) fn adopted(&self) -> Option<&Adopted<M>> {
        match &self.source {
            Source::Manager(_) => None,
            Source::Pool(adopted) => Some(adopted),
        }
    }
}

impl<M: Manager + 'static> Backend for Objects<M> {
    type Object = Item<M>;
    type Error = BoxError;

    async fn create(&self) -> Result<Item<M>, BoxError> {
        match &self.source {
            Source::Manager(manager) => {
                let object = manager.create().await.map_err(self.into_error)?;
                Ok(Item::Made(object, Metrics::default()))
            }
            Source::Pool(adopted) => adopted.borrow(self.into_error).await.map(Item::Borrowed),
        }
    }

    async fn validate(&self, item: &mut Item<M>) -> Result<(), BoxError> {
        if let Item::Made(object, metrics) = item {
            self.manager()
                .recycle(object, metrics)
                .await
                .map_err(|error| match error {
                    RecycleError::Message(message) => message.into(),
                    RecycleError::Backend(error) => (self.into_error)(error),
                })?;
            metrics.recycle_count += 1;
            metrics.recycled = Some(Instant::now());
        } else if let (Some(adopted), Item::Borrowed(object)) =
            (self.adopted(), std::mem::replace(item, Item::Gone))
        {
            *item = Item::Borrowed(adopted.recycle(object, self.into_error).await?);
        }
        Ok(())
    }

    async fn destroy(&self, mut item: Item<M>) {
        // It went to a clone's caller, who is about to take it out of the pool.
        if matches!(item, Item::Gone) {
            return;
        }
        self.on_detach(&mut item);
        if let Some(adopted) = self.adopted() {
            adopted.close_idle();
        }
    }

    /// Leaves a [`Item::Made`], which no longer belongs to any pool.
    fn on_detach(&self, item: &mut Item<M>) {
        if let Item::Made(object, _) = item {
            self.manager().detach(object);
        } else if let Item::Borrowed(object) = std::mem::replace(item, Item::Gone) {
            *item = Item::Made(Object::take(object), Metrics::default());
        }
    }

    fn on_tick(&self, engine: &Engine<Self>) {
        // Validating an idle object passes it through the adopted pool, where the waiter gets it.
        if self.adopted().is_some_and(Adopted::is_starved) {
            engine.doubt();
        }
    }

    fn on_refresh(&self) {
        if let Some(adopted) = self.adopted() {
            adopted.close_idle();
        }
    }

    fn on_close(&self) {
        if let Some(adopted) = self.adopted() {
            adopted.close();
        }
    }
}

impl<M: Manager> Clone for Objects<M> {
    fn clone(&self) -> Self {
        let source = match &self.source {
            Source::Manager(manager) => Source::Manager(manager.clone()),
            Source::Pool(adopted) => Source::Pool(Adopted::new(&adopted.pool)),
        };
        Self {
            source,
            into_error: self.into_error,
        }
    }
}
