//! Watching by reading. Unlike file-system events, that sees renames, swapped links and network
//! file systems alike.

use std::sync::Arc;
use std::time::Duration;

use metapool_core::{
    Abandoned, BoxError, Context, Deadline, ManagedLifecycle, ManagedResource, MetricsSource,
    State, async_trait,
};
use parking_lot::Mutex;
use tokio::task::JoinHandle;

use super::{NAME, Reloader};

/// An edit is applied once two readings this far apart agree, so that a write in progress is not.
const PERIOD: Duration = Duration::from_millis(400);

pub(super) struct Watcher {
    reloader: Arc<Reloader>,
    enabled: bool,
    task: Mutex<Option<JoinHandle<()>>>,
}

impl Watcher {
    pub(super) fn new(reloader: Arc<Reloader>, enabled: bool) -> Self {
        Self {
            reloader,
            enabled,
            task: Mutex::new(None),
        }
    }
}

async fn watch(reloader: Arc<Reloader>, context: Context) {
    let mut earlier = Vec::new();
    loop {
        tokio::time::sleep(PERIOD).await;
        let Some(manager) = context
            .manager()
            .filter(|it| matches!(it.state(), State::Starting | State::Running))
        else {
            return;
        };
        let reloader = reloader.clone();
        let reading = tokio::task::spawn_blocking(move || reloader.if_settled(&manager, &earlier));
        // After a factory's panic, the next edit still gets its turn.
        earlier = reading.await.unwrap_or_default();
    }
}

#[async_trait]
impl ManagedLifecycle for Watcher {
    async fn start(&self, context: &Context) -> Result<(), BoxError> {
        if self.enabled {
            *self.task.lock() = Some(tokio::spawn(watch(self.reloader.clone(), context.clone())));
        }
        Ok(())
    }

    async fn stop(&self, _: Deadline) -> Vec<Abandoned> {
        Vec::new()
    }

    fn force_close(&self) {
        if let Some(task) = self.task.lock().take() {
            task.abort();
        }
    }
}

impl MetricsSource for Watcher {}

impl ManagedResource for Watcher {
    fn name(&self) -> &str {
        NAME
    }

    fn resource_type(&self) -> &str {
        NAME
    }
}
