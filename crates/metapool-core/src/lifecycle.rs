//! How a resource starts and stops.

use std::fmt;
use std::time::Duration;

use async_trait::async_trait;
use serde::Serialize;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::{BoxError, Context, Health, Holder};

crate::choice! {
    /// Where a resource, or the manager, is in its life.
    #[derive(Serialize)]
    #[serde(rename_all = "lowercase")]
    pub enum State {
        /// Built. Nothing has connected or been spawned.
        Created = "created",
        /// Starting; for a resource that is not required, possibly not for the first time.
        Starting = "starting",
        /// Started.
        Running = "running",
        /// Refusing new work and finishing what it has.
        Draining = "draining",
        /// Stopped, for good.
        Stopped = "stopped",
        /// It did not start.
        Failed = "failed",
    }
}

/// Start, stop and health. Only the manager calls these.
///
/// A panic or a hang in any of them affects this resource alone.
#[async_trait]
pub trait ManagedLifecycle: Send + Sync {
    /// Connects, spawns, and proves that the backend answers. The error should be the real cause.
    ///
    /// The future is dropped at `start-timeout` or at shutdown. A resource that is not required is
    /// started again after a failure, so a failed or cancelled attempt must leave it able to start.
    async fn start(&self, context: &Context) -> Result<(), BoxError>;

    /// Refuses new work, waits for what is in progress until `deadline`, and returns what was left.
    ///
    /// It is called at most once, and only after a successful start. The future is dropped if it
    /// outlasts the deadline by more than 100 ms.
    async fn stop(&self, deadline: Deadline) -> Vec<Abandoned>;

    /// Lets go of everything at once, without blocking.
    ///
    /// It is always the last call, whether `stop` returned, hung or panicked, and also when the
    /// resource never started.
    fn force_close(&self) {}

    /// The health right now, from memory: no I/O and no waiting behind traffic.
    ///
    /// The manager samples it four times a second from a thread of its own, and ignores short spikes.
    fn health(&self) -> Health {
        Health::up()
    }
}

/// The moment by which a drain must end. A forced shutdown brings it forward to now.
#[derive(Clone, Debug)]
pub struct Deadline {
    at: Instant,
    force: CancellationToken,
}

impl Deadline {
    /// A deadline `timeout` from now.
    pub fn after(timeout: Duration) -> Self {
        Self::new(instant_after(timeout), CancellationToken::new())
    }

    pub(crate) fn new(at: Instant, force: CancellationToken) -> Self {
        Self { at, force }
    }

    /// The time that is left, unless the shutdown is forced first.
    pub fn remaining(&self) -> Duration {
        if self.force.is_cancelled() {
            Duration::ZERO
        } else {
            self.at.saturating_duration_since(Instant::now())
        }
    }

    /// Waits until the time is up or the shutdown is forced. Safe to cancel.
    pub async fn expired(&self) {
        self.force
            .run_until_cancelled(tokio::time::sleep_until(self.at))
            .await;
    }

    /// Runs `future` until the deadline, and drops it then. A future that is ready always wins.
    pub async fn run<F: Future>(&self, future: F) -> Option<F::Output> {
        tokio::select! {
            biased;
            output = future => Some(output),
            () = self.expired() => None,
        }
    }
}

/// The instant `timeout` from now, which stops at thirty years instead of overflowing.
pub fn instant_after(timeout: Duration) -> Instant {
    Instant::now() + timeout.min(Duration::from_secs(30 * 365 * 86_400))
}

/// Work of one kind that a drain left unfinished.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Abandoned {
    /// What it is, in the singular: `connection`, `queued job`.
    pub what: String,
    /// How many.
    pub count: usize,
    /// Where they came from, as far as that is known.
    pub holders: Vec<Holder>,
}

impl Abandoned {
    /// `count` things without call sites. The manager leaves a count of zero out of its report.
    pub fn new(what: impl Into<String>, count: usize) -> Self {
        Self {
            what: what.into(),
            count,
            holders: Vec::new(),
        }
    }

    /// One thing for each of `holders`.
    pub fn held(what: impl Into<String>, holders: Vec<Holder>) -> Self {
        Self {
            what: what.into(),
            count: holders.len(),
            holders,
        }
    }
}

impl fmt::Display for Abandoned {
    /// Gives the count, then a line for each call site.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "abandoned {} x {}", self.count, self.what)?;
        let mut sites = std::collections::BTreeMap::new();
        for holder in &self.holders {
            let (count, oldest) = sites.entry(holder.site()).or_insert((0, holder));
            *count += 1;
            if holder.age > oldest.age {
                *oldest = holder;
            }
        }
        sites
            .values()
            .try_for_each(|(count, oldest)| write!(f, "\n      {count} from {oldest}"))
    }
}
