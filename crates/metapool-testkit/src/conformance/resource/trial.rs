//! A resource under a real manager, which the rules can also reach directly.

use std::future::poll_fn;
use std::panic::Location;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use metapool_core::{
    Abandoned, AnyResource, BoxError, Context, Deadline, Error, Health, Links, ManagedLifecycle,
    ManagedResource, MetricsSource, Options, Resource, ResourceManager, ResourceReport, Slot,
    Usage, async_trait,
};

use super::ResourceSuite;

pub(super) struct Trial {
    manager: ResourceManager,
    resource: Arc<AnyResource>,
}

/// How a trial departs from an ordinary life.
#[derive(Clone, Copy, Default)]
pub(super) struct Twist {
    pub(super) cancel_first_start: bool,
    pub(super) stop_timeout: Option<Duration>,
}

impl Trial {
    pub(super) fn new(suite: &ResourceSuite, twist: Twist) -> Self {
        let manager = ResourceManager::new();
        for build in &suite.dependencies {
            manager
                .register_any(build())
                .expect("a dependency must register");
        }
        let resource = Arc::new((suite.build)());
        let mut options = Options::default();
        options.stop_timeout = twist.stop_timeout;
        let relay = Resource::new(Relay(resource.clone(), twist), (), options)
            .expect("it was valid when built");
        manager.register(relay).expect("it must register");
        Self { manager, resource }
    }

    pub(super) async fn running(suite: &ResourceSuite) -> Self {
        Self::new(suite, Twist::default()).start().await
    }

    pub(super) async fn start(self) -> Self {
        self.manager.start().await.expect("it must start");
        self
    }

    pub(super) fn managed(&self) -> &dyn ManagedResource {
        self.resource.managed()
    }

    /// All zeros if it has no capacity.
    pub(super) fn usage(&self) -> Usage {
        self.managed()
            .capacity()
            .map(|capacity| capacity.usage())
            .unwrap_or_default()
    }

    #[track_caller]
    pub(super) fn occupy(&self) -> impl Future<Output = Result<Slot, BoxError>> + Send + use<> {
        let (resource, caller) = (self.resource.clone(), Location::caller());
        async move {
            resource
                .managed()
                .occupy()
                .ok_or("it has no slots")?
                .occupy(caller)
                .await
        }
    }

    pub(super) async fn stop(&self) -> ResourceReport {
        let report = self.manager.shutdown().await;
        report
            .get(self.managed().name())
            .expect("the report lists every resource")
            .clone()
    }

    pub(super) async fn stop_clean(&self) {
        let report = self.stop().await;
        assert!(
            report.is_clean(),
            "with nothing held, the stop must be clean: {report:?}"
        );
    }
}

/// Passes on the calls that only a manager can make.
struct Relay(Arc<AnyResource>, Twist);

#[async_trait]
impl ManagedLifecycle for Relay {
    async fn start(&self, context: &Context) -> Result<(), BoxError> {
        if self.1.cancel_first_start {
            let mut first = self.0.managed().start(context);
            if let Poll::Ready(outcome) = poll_fn(|cx| Poll::Ready(first.as_mut().poll(cx))).await {
                return outcome;
            }
        }
        self.0.managed().start(context).await
    }

    async fn stop(&self, deadline: Deadline) -> Vec<Abandoned> {
        self.0.managed().stop(deadline).await
    }

    fn force_close(&self) {
        self.0.managed().force_close();
    }

    fn health(&self) -> Health {
        self.0.managed().health()
    }
}

impl MetricsSource for Relay {}

impl ManagedResource for Relay {
    fn name(&self) -> &str {
        self.0.managed().name()
    }

    fn resource_type(&self) -> &str {
        self.0.managed().resource_type()
    }

    fn link(&self, links: &mut Links<'_>) -> Result<(), Error> {
        self.0.managed().link(links)
    }
}
