//! The control-plane service that keeps looking.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use metapool_core::{
    Abandoned, BoxError, Context, Deadline, Error, Finding, ManagedLifecycle, ManagedResource,
    MetricsSource, Options, Resource, ResourceManager, State, WeakManager, async_trait,
};
use parking_lot::Mutex;
use tokio::task::JoinSet;

use crate::tracker::Tracker;
use crate::{Advice, diagnosis};

const NAME: &str = "autopilot";
const TICK: Duration = Duration::from_millis(100);
const LIMITER_TICK: Duration = Duration::from_secs(1);

/// Gives `manager` the autopilot and the diagnosis, unless it has them already.
///
/// # Errors
///
/// The manager has started without them.
pub fn attach(manager: &ResourceManager) -> Result<Autopilot, Error> {
    if let Some(attached) = manager.service(NAME) {
        return Ok(attached);
    }
    let tracker = Arc::<Tracker>::default();
    let service = Service {
        tracker: tracker.clone(),
        manager: manager.downgrade(),
        tasks: Mutex::default(),
    };
    manager.attach(Resource::new(
        service,
        Autopilot(tracker),
        Options::default(),
    )?)
}

/// A view of what the autopilot makes of each limit.
#[derive(Clone)]
pub struct Autopilot(Arc<Tracker>);

impl Autopilot {
    /// Its present choice for each key with `auto`, in start order.
    pub fn advice(&self) -> Vec<Advice> {
        self.0
            .snapshot()
            .into_iter()
            .filter_map(|seen| seen.advice)
            .collect()
    }
}

impl fmt::Debug for Autopilot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Autopilot").finish_non_exhaustive()
    }
}

struct Service {
    tracker: Arc<Tracker>,
    manager: WeakManager,
    tasks: Mutex<JoinSet<()>>,
}

/// Waits for `period`, then gives the manager, unless it is on its way down.
async fn after(period: Duration, context: &Context) -> Option<ResourceManager> {
    tokio::time::sleep(period).await;
    context.manager().filter(|_| !context.is_shutting_down())
}

#[async_trait]
impl ManagedLifecycle for Service {
    async fn start(&self, context: &Context) -> Result<(), BoxError> {
        let mut tasks = self.tasks.lock();
        let (tracker, ours) = (self.tracker.clone(), context.clone());
        tasks.spawn(async move {
            while let Some(manager) = after(TICK, &ours).await {
                tracker.tick(&manager).await;
            }
        });
        // Apart, because a slow `collect` must not hold up the steering.
        let (tracker, ours) = (self.tracker.clone(), context.clone());
        tasks.spawn(async move {
            while let Some(manager) = after(LIMITER_TICK, &ours).await {
                tracker.count_permits(&manager).await;
            }
        });
        Ok(())
    }

    async fn stop(&self, _: Deadline) -> Vec<Abandoned> {
        Vec::new()
    }

    fn force_close(&self) {
        self.tasks.lock().abort_all();
    }
}

impl MetricsSource for Service {}

impl ManagedResource for Service {
    fn name(&self) -> &str {
        NAME
    }

    fn resource_type(&self) -> &str {
        NAME
    }

    fn steers(&self) -> bool {
        true
    }

    fn findings(&self) -> Vec<Finding> {
        let running = self
            .manager
            .upgrade()
            .filter(|manager| manager.state() == State::Running);
        running
            .map(|manager| diagnosis::findings(&manager, self.tracker.snapshot()))
            .unwrap_or_default()
    }
}
