//! The endpoint as a control-plane service, whose lifecycle is its listener's.

use metapool_core::{
    Abandoned, AnyResource, BoxError, Context, Deadline, ManagedLifecycle, ManagedResource,
    MetricsSource, async_trait,
};

pub(crate) const NAME: &str = "admin";

pub(crate) struct Service {
    /// `None` for an endpoint that is only mounted.
    pub(crate) listener: Option<AnyResource>,
}

impl ManagedResource for Service {
    fn name(&self) -> &str {
        NAME
    }

    fn resource_type(&self) -> &str {
        NAME
    }
}

#[async_trait]
impl ManagedLifecycle for Service {
    async fn start(&self, context: &Context) -> Result<(), BoxError> {
        let Some(listener) = &self.listener else {
            return Ok(());
        };
        listener.managed().start(context).await
    }

    async fn stop(&self, deadline: Deadline) -> Vec<Abandoned> {
        if let Some(listener) = &self.listener {
            // A scrape that is cut off is not lost work, and must not fail the service's exit.
            listener.managed().stop(deadline).await;
        }
        Vec::new()
    }

    fn force_close(&self) {
        if let Some(listener) = &self.listener {
            listener.managed().force_close();
        }
    }
}

impl MetricsSource for Service {}
