//! An [`ObjectFactory`] in the engine's terms.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use metapool_gate::{Backend, Engine, Fitness, Reason, Returned, try_now};

use crate::ObjectFactory;
use crate::sizing::Sizing;

/// The backend behind [`Pooled`](crate::Pooled).
#[derive(Debug)]
pub struct Objects<F> {
    pub(crate) factory: Arc<F>,
    pub(crate) sizing: Mutex<Sizing>,
}

impl<F> Objects<F> {
    pub(crate) fn sizing(&self) -> MutexGuard<'_, Sizing> {
        self.sizing.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

// The hooks return the factory's own futures, so that the engine can see when one is absent.
impl<F: ObjectFactory> Backend for Objects<F> {
    type Object = F::Object;
    type Error = F::Error;

    fn create(&self) -> impl Future<Output = Result<F::Object, F::Error>> + Send {
        self.factory.create()
    }

    async fn warm(&self, object: &mut F::Object) -> Result<(), F::Error> {
        self.factory.validate(object).await?;
        self.factory.passivate(object).await
    }

    #[inline]
    fn validate(
        &self,
        object: &mut F::Object,
    ) -> impl Future<Output = Result<(), F::Error>> + Send {
        self.factory.validate(object)
    }

    #[inline]
    fn activate(
        &self,
        object: &mut F::Object,
    ) -> impl Future<Output = Result<(), F::Error>> + Send {
        self.factory.activate(object)
    }

    #[inline]
    fn on_return(&self, object: &mut F::Object) -> Returned {
        if self.factory.is_broken(object) {
            return Returned::Discard(Reason::Broken);
        }
        match try_now(|| self.factory.passivate(object)) {
            Some(Ok(())) => Returned::Keep,
            Some(Err(_)) => Returned::Discard(Reason::Unclean),
            None => Returned::Clean,
        }
    }

    async fn cleanup(&self, object: &mut F::Object) -> Result<Fitness, F::Error> {
        self.factory.passivate(object).await.map(|()| Fitness::Fit)
    }

    fn destroy(&self, object: F::Object) -> impl Future<Output = ()> + Send {
        self.factory.destroy(object)
    }

    fn on_tick(&self, engine: &Engine<Self>) {
        let target = self.sizing().sample(|| engine.demand());
        if let Some((size, grace)) = target {
            engine.set_target(size, grace);
        }
    }
}
