//! Start and shutdown.
//!
//! One spawned task takes the manager through its whole life. `start` and `shutdown` only ask and
//! wait, which is what makes them idempotent, safe against each other and safe to cancel.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::{Entry, ResourceManager, ResourceReport, ShutdownReport};
use crate::{Error, State};

/// How long a resource has, past its deadline, to say what it left.
pub(super) const GRACE: Duration = Duration::from_millis(100);
/// How far all such graces together may overrun `shutdown-timeout`.
const OVERRUN: Duration = Duration::from_millis(180);

impl ResourceManager {
    /// Starts every resource, in order.
    ///
    /// If a required one fails, those that had started are stopped in reverse, and the error is its
    /// own. Later calls give the same result, or [`Error::ShutDown`] once shutdown has begun.
    /// Cancelling the call does not cancel the start.
    pub async fn start(&self) -> Result<(), Error> {
        if let Some(all) = self.begin_start()? {
            self.drive(Some(all));
        }
        outcome(&self.inner.started).await
    }

    /// The names of the resources in the order in which they start, or what prevents that. It does
    /// no I/O.
    pub fn start_order(&self) -> Result<Vec<String>, Error> {
        Ok(self
            .inner
            .registry
            .lock()
            .resolve()?
            .iter()
            .map(|entry| entry.name.to_string())
            .collect())
    }

    /// Shuts down, for good: readiness goes false, `drain-delay` passes, and resources drain in
    /// reverse under one `shutdown-timeout`.
    ///
    /// Each resource may use two thirds of the time that is left (or its `stop-timeout`, up to nine
    /// tenths), and the last may use all of it, so one that hangs leaves time for the others.
    /// Every call gives the same report. Cancelling the call does not cancel the shutdown.
    pub async fn shutdown(&self) -> ShutdownReport {
        self.begin_shutdown();
        self.stopped().await
    }

    /// Shuts down without waiting for anything, or cuts short a shutdown that is under way.
    pub async fn shutdown_now(&self) -> ShutdownReport {
        self.inner.force.cancel();
        self.shutdown().await
    }

    /// Waits until something else has shut the manager down. Safe to cancel.
    pub async fn stopped(&self) -> ShutdownReport {
        outcome(&self.inner.stopped).await
    }

    /// Gives what is to be started, to the first caller alone.
    fn begin_start(&self) -> Result<Option<Vec<Arc<Entry>>>, Error> {
        let mut registry = self.inner.registry.lock();
        match registry.state {
            State::Created => {
                let order = registry.resolve()?;
                registry.state = State::Starting;
                Ok(Some(
                    registry.services.iter().chain(&*order).cloned().collect(),
                ))
            }
            State::Draining | State::Stopped => Err(Error::ShutDown),
            State::Starting | State::Running | State::Failed => Ok(None),
        }
    }

    fn begin_shutdown(&self) {
        let mut registry = self.inner.registry.lock();
        let undriven = match registry.state {
            State::Created => true,
            State::Starting | State::Running => false,
            State::Draining | State::Stopped | State::Failed => return,
        };
        registry.state = State::Draining;
        drop(registry);
        self.inner.commons.shutdown.cancel();
        if undriven {
            self.drive(None);
        }
    }

    /// Not under the registry's lock: without a live runtime the driver is dropped here, and takes it.
    fn drive(&self, to_start: Option<Vec<Arc<Entry>>>) {
        tokio::spawn(Driver(self.clone()).run(to_start));
    }

    /// Moves on from `from`, unless a shutdown has already done so.
    fn advance(&self, from: State, to: State) -> bool {
        let mut registry = self.inner.registry.lock();
        let advances = registry.state == from;
        if advances {
            registry.state = to;
        }
        advances
    }
}

async fn outcome<T: Clone>(cell: &watch::Sender<Option<T>>) -> T {
    let mut receiver = cell.subscribe();
    loop {
        if let Some(value) = receiver.borrow_and_update().clone() {
            return value;
        }
        // It cannot fail while `cell` is borrowed.
        let _ = receiver.changed().await;
    }
}

fn settle<T>(cell: &watch::Sender<Option<T>>, value: impl FnOnce() -> T) {
    cell.send_modify(|current| {
        current.get_or_insert_with(value);
    });
}

struct Driver(ResourceManager);

impl Driver {
    async fn run(self, to_start: Option<Vec<Arc<Entry>>>) {
        let (manager, inner) = (&self.0, &self.0.inner);
        let monitor = AbortOnDropHandle::new(tokio::spawn(manager.clone().monitor()));
        let started = match to_start {
            Some(entries) => self.start_all(&entries).await,
            None => Err(Error::ShutDown),
        };
        if started.is_ok() {
            tracing::info!(resources = manager.entries().len(), "started");
            settle(&inner.started, || Ok(()));
            inner.commons.shutdown.cancelled().await;
            tracing::info!("shutting down");
            inner
                .force
                .run_until_cancelled(sleep(inner.settings.drain_delay))
                .await;
        } else {
            manager.advance(State::Starting, State::Failed);
            inner.commons.shutdown.cancel();
        }
        let report = self.stop_all().await;
        drop(monitor);
        if !report.is_clean() {
            tracing::warn!("{report}");
        }
        manager.advance(State::Draining, State::Stopped);
        settle(&inner.stopped, || report);
        settle(&inner.started, || started);
    }

    async fn start_all(&self, entries: &[Arc<Entry>]) -> Result<(), Error> {
        let shutdown = &self.0.inner.commons.shutdown;
        for entry in entries {
            let mut start = pin!(entry.start());
            if let Some(outcome) = shutdown.run_until_cancelled(&mut start).await {
                outcome?;
            } else {
                entry.leaving.cancel();
                return start.await.and(Err(Error::ShutDown));
            }
        }
        if self.0.advance(State::Starting, State::Running) {
            Ok(())
        } else {
            Err(Error::ShutDown)
        }
    }

    async fn stop_all(&self) -> ShutdownReport {
        let inner = &self.0.inner;
        let began = Instant::now();
        let end = began + inner.settings.shutdown_timeout;
        let entries = self.0.entries();
        let mut resources = Vec::with_capacity(entries.len());
        let mut forced_at = None;
        for (position, entry) in entries.iter().enumerate().rev() {
            let now = Instant::now();
            let end = if inner.force.is_cancelled() {
                end.min(*forced_at.get_or_insert(now))
            } else {
                end
            };
            let left = end.saturating_duration_since(now);
            let share = match (entry.resource.options.stop_timeout, position == 0) {
                (Some(own), true) => own.min(left),
                (Some(own), false) => own.min(left / 10 * 9),
                (None, true) => left,
                (None, false) => left / 3 * 2,
            };
            let grace = GRACE.min((end + OVERRUN).saturating_duration_since(now + share) / 2);
            resources.push(entry.stop(now + share, grace).await);
        }
        // The application's recorder gets the final counts, unless a hung resource is in the way.
        let _ = tokio::time::timeout(GRACE, self.0.metrics()).await;
        let services = inner.registry.lock().services.clone();
        for service in services.iter().rev() {
            // A scrape that is cut short is not lost work, so this is no part of the report.
            let report = service.stop(Instant::now() + GRACE, GRACE).await;
            if let Some(fault) = report.fault {
                tracing::warn!(service = &*service.name, fault, "did not stop");
            }
        }
        ShutdownReport {
            took: began.elapsed(),
            forced: inner.force.is_cancelled(),
            resources,
        }
    }
}

impl Drop for Driver {
    /// Answers those who wait from another runtime when the driver's own has gone.
    fn drop(&mut self) {
        for from in [State::Starting, State::Running, State::Draining] {
            self.0.advance(from, State::Stopped);
        }
        settle(&self.0.inner.started, || Err(Error::ShutDown));
        settle(&self.0.inner.stopped, || {
            let fault = Some("the runtime that it was started on has gone".to_owned());
            let lost = |entry: &Arc<Entry>| ResourceReport {
                fault: fault.clone(),
                ..ResourceReport::new(entry.name.clone())
            };
            ShutdownReport {
                took: Duration::ZERO,
                forced: true,
                resources: self.0.entries().iter().rev().map(lost).collect(),
            }
        });
    }
}
