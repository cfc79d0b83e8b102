//! A subscription to what happens to resources.

use std::sync::Arc;

use tokio::sync::broadcast;

use crate::{AuditEntry, Health, Holder, State};

/// How far a subscriber may fall behind.
const BACKLOG: usize = 1024;

/// Something that happened to a resource.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// It moved to another state.
    State {
        /// Its name.
        resource: Arc<str>,
        /// The new state.
        state: State,
    },
    /// Its health changed status while it was running.
    Health {
        /// Its name.
        resource: Arc<str>,
        /// The new health.
        health: Health,
    },
    /// Its settings changed: by a tune, a reset, a reload, or the undoing of a tune.
    Tuned(Arc<AuditEntry>),
    /// A hold on it outlasted the leak threshold.
    Leak {
        /// Its name.
        resource: Arc<str>,
        /// The hold.
        holder: Holder,
    },
    /// The subscriber fell behind, and this many events were dropped.
    Missed(u64),
}

/// A subscription. A slow subscriber misses events; it never slows the service.
#[derive(Debug)]
pub struct Events(broadcast::Receiver<Event>);

impl Events {
    /// The next event, or `None` once the manager and its resources are gone. Safe to cancel.
    pub async fn next(&mut self) -> Option<Event> {
        match self.0.recv().await {
            Ok(event) => Some(event),
            Err(broadcast::error::RecvError::Lagged(missed)) => Some(Event::Missed(missed)),
            Err(broadcast::error::RecvError::Closed) => None,
        }
    }
}

pub(crate) struct Bus(broadcast::Sender<Event>);

impl Default for Bus {
    fn default() -> Self {
        Self(broadcast::Sender::new(BACKLOG))
    }
}

impl Bus {
    pub(crate) fn send(&self, event: impl FnOnce() -> Event) {
        if self.0.receiver_count() > 0 {
            // It fails only if the last subscriber has just left.
            let _ = self.0.send(event());
        }
    }

    pub(crate) fn subscribe(&self) -> Events {
        Events(self.0.subscribe())
    }
}
