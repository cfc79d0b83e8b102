//! Stopping. The executors of one manager drain as a group, because their jobs may feed each other.
//!
//! The manager stops them one at a time. One that has run its own jobs *lingers*: it stays open to
//! the jobs of the others. The last to stop waits until all are quiet at once, and ends them all.

use std::pin::pin;
use std::sync::{Arc, Weak};

use metapool_core::{Abandoned, Deadline};
use parking_lot::Mutex;

use super::{Engine, unique_id};
use crate::ledger::Phase;

pub(super) struct Group {
    pub(super) id: u64,
    members: Mutex<Members>,
}

#[derive(Default)]
struct Members {
    serving: Vec<Weak<Engine>>,
    lingering: Vec<Arc<Engine>>,
}

impl Default for Group {
    fn default() -> Self {
        Self {
            id: unique_id(),
            members: Mutex::default(),
        }
    }
}

impl Group {
    pub(super) fn join(&self, engine: &Arc<Engine>) {
        self.members.lock().serving.push(Arc::downgrade(engine));
    }

    /// Those that linger, if `engine` is the only one left to stop.
    fn dependants(&self, engine: &Engine) -> Option<Vec<Arc<Engine>>> {
        let members = self.members.lock();
        let alone = members
            .serving
            .iter()
            .all(|other| std::ptr::eq(other.as_ptr(), engine));
        alone.then(|| members.lingering.clone())
    }

    /// Takes `engine` out of service, and returns the executors that are to end now.
    fn leave(&self, engine: &Arc<Engine>, linger: bool) -> Vec<Arc<Engine>> {
        let mut members = self.members.lock();
        members
            .serving
            .retain(|other| !std::ptr::eq(other.as_ptr(), &**engine));
        let mut ending = Vec::new();
        if linger {
            members.lingering.push(engine.clone());
        } else if !members
            .lingering
            .iter()
            .any(|other| Arc::ptr_eq(other, engine))
        {
            ending.push(engine.clone());
        }
        if members.serving.is_empty() {
            ending.append(&mut members.lingering);
        }
        ending
    }
}

impl Engine {
    /// Runs what was accepted, and its follow-up work, until `deadline`.
    pub(crate) async fn drain(self: &Arc<Self>, deadline: &Deadline) -> Vec<Abandoned> {
        let home = self.home();
        self.lock().close(Phase::Draining);
        self.shutdown.cancel();
        let mut awaited = home.group.dependants(self).unwrap_or_default();
        awaited.push(self.clone());
        let quiet = deadline.run(all_quiet(&awaited)).await.is_some();
        // An executor that is removed from a running manager has nobody to wait for.
        let ending = home
            .group
            .leave(self, quiet && home.context.is_shutting_down());
        let mut report = Vec::new();
        for engine in ending {
            let mut ledger = engine.lock();
            let mut left = ledger.unfinished();
            ledger.stop();
            if engine.id != self.id {
                left.iter_mut()
                    .for_each(|work| work.what += &format!(" of {:?}", engine.name));
            }
            report.append(&mut left);
        }
        report
    }

    /// Ends the executor now, unless it lingers for others that are still draining.
    pub(crate) fn force_close(self: &Arc<Self>) {
        match self.home.get() {
            Some(home) => home.group.leave(self, false).iter().for_each(Self::abandon),
            None => self.abandon(),
        }
    }

    pub(super) fn abandon(self: &Arc<Self>) {
        self.lock().stop();
        self.shutdown.cancel();
    }

    /// For an executor whose manager is gone: it finishes what it has, then lets its workers go.
    pub(crate) fn orphan(self: &Arc<Self>) {
        let ending = self.home.get().map(|home| home.group.leave(self, false));
        for engine in ending.iter().flatten().chain([self]) {
            engine.lock().close(Phase::Orphaned);
            engine.shutdown.cancel();
        }
    }

    /// Waits until the executor is empty, and returns how many jobs it had had by then.
    async fn quiet(self: &Arc<Self>) -> u64 {
        loop {
            let mut emptied = pin!(self.quiet.notified());
            emptied.as_mut().enable();
            if let Some(entered) = Some(self.lock())
                .filter(|ledger| ledger.is_empty())
                .map(|it| it.entered())
            {
                return entered;
            }
            emptied.await;
        }
    }
}

/// Each being quiet in turn proves nothing, as a job may hop to one that was looked at earlier.
/// Two such rounds with no new job between them do.
async fn all_quiet(engines: &[Arc<Engine>]) {
    let mut earlier = None;
    loop {
        let mut entered = 0;
        for engine in engines {
            entered += engine.quiet().await;
        }
        if earlier.replace(entered) == Some(entered) {
            return;
        }
    }
}
