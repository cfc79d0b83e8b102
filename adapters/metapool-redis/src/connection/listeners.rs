//! Passing published messages on to those in this process who asked for them.

use std::{
    fmt,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use redis::{PushInfo, PushKind, Value};

/// Hears from the connection. Its methods run on the connection's tasks, and must not block.
pub(crate) trait Listener: Send + Sync {
    /// A message on any channel that the link is subscribed to.
    fn message(&self, channel: &[u8], payload: &[u8]);

    /// A link came or went, and its subscriptions with it.
    fn link_changed(&self);
}

#[derive(Default)]
pub(crate) struct Listeners(Mutex<Vec<Weak<dyn Listener>>>);

impl Listeners {
    pub(crate) fn add(&self, listener: Weak<dyn Listener>) {
        let mut all = self.0.lock();
        all.retain(|listener| listener.strong_count() > 0);
        all.push(listener);
    }

    pub(super) fn deliver(&self, push: PushInfo) {
        if push.kind == PushKind::Message
            && let [Value::BulkString(channel), Value::BulkString(payload)] = &*push.data
        {
            self.live()
                .iter()
                .for_each(|listener| listener.message(channel, payload));
        }
    }

    pub(super) fn link_changed(&self) {
        self.live()
            .iter()
            .for_each(|listener| listener.link_changed());
    }

    fn live(&self) -> Vec<Arc<dyn Listener>> {
        self.0.lock().iter().filter_map(Weak::upgrade).collect()
    }
}

impl fmt::Debug for Listeners {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Listeners").finish_non_exhaustive()
    }
}
