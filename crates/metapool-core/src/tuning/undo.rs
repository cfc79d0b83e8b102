//! Tunes that undo themselves: when their `ttl` ends, or when health gets worse under their `guard`.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep_until, timeout_at};

use super::apply::Edit;
use super::ledger::Stack;
use super::{Action, AuditEntry, Outcome, Tune, TuneError};
use crate::manager::Entry;
use crate::{Event, Events, ResourceManager, Status, WeakManager, instant_after};

/// How often a pending undo looks whether a later change has made it pointless.
const RECHECK: Duration = Duration::from_secs(60);

impl ResourceManager {
    /// Watches over the tune that produced version `id`, if it asked for that.
    pub(super) fn undo_later(&self, entry: &Arc<Entry>, id: u64, tune: &Tune) {
        if tune.ttl.or(tune.guard).is_none() {
            return;
        }
        let guard = tune.guard.map(|period| Guard {
            until: instant_after(period.min(tune.ttl.unwrap_or(period))),
            // Subscribed first, so that no change falls between the two.
            events: self.subscribe(),
            before: self
                .entries()
                .iter()
                .map(|entry| (entry.name.clone(), entry.health().status))
                .collect(),
        });
        let pending = Pending {
            manager: self.downgrade(),
            entry: entry.clone(),
            id,
        };
        let expires = tune.ttl.map(instant_after);
        tokio::spawn(async move {
            tokio::select! {
                () = pending.watch(guard, expires) => {}
                () = pending.superseded() => {}
                () = pending.entry.leaving.cancelled() => {}
            }
        });
    }
}

struct Guard {
    until: Instant,
    events: Events,
    before: HashMap<Arc<str>, Status>,
}

impl Guard {
    /// Says what got worse, or nothing if the period passes first.
    async fn harm(mut self, manager: &WeakManager) -> Option<String> {
        loop {
            let now = match timeout_at(self.until, self.events.next()).await.ok()?? {
                Event::Health { resource, health } => vec![(resource, health)],
                Event::Missed(_) => manager.upgrade()?.health().resources,
                _ => continue,
            };
            let worse = now.iter().find(|(name, health)| {
                self.before
                    .get(name)
                    .is_some_and(|was| health.status > *was)
            });
            if let Some((name, health)) = worse {
                return Some(format!("{name} became {health}"));
            }
        }
    }
}

struct Pending {
    manager: WeakManager,
    entry: Arc<Entry>,
    id: u64,
}

impl Pending {
    async fn watch(&self, guard: Option<Guard>, expires: Option<Instant>) {
        if let Some(guard) = guard {
            if let Some(harm) = guard.harm(&self.manager).await {
                return self.undo(Action::Guard, &harm).await;
            }
            self.unguard();
        }
        if let Some(at) = expires {
            sleep_until(at).await;
            self.undo(Action::Expire, "its time to live ended").await;
        }
    }

    async fn superseded(&self) {
        while self
            .entry
            .ledger
            .lock()
            .keys
            .values()
            .flat_map(|stack| &stack.layers)
            .any(|layer| layer.id == self.id)
        {
            tokio::time::sleep(RECHECK).await;
        }
    }

    fn unguard(&self) {
        for stack in self.entry.ledger.lock().keys.values_mut() {
            stack
                .layers
                .iter_mut()
                .filter(|layer| layer.id == self.id)
                .for_each(|layer| layer.guarded = false);
            stack.compact();
        }
    }

    /// A later change to another key may rest on this one, as a floor does on a raised limit. Then
    /// the undo is refused, which is audited once, and it is tried again after every change.
    async fn undo(&self, action: Action, reason: &str) {
        let record = || AuditEntry::new(action, &self.entry.name, "metapool", Some(reason));
        let Some(manager) = self.manager.upgrade() else {
            return;
        };
        let mut events = manager.subscribe();
        let Err(error) = self.try_undo(&manager, record()) else {
            return;
        };
        manager.refuse(record(), error);
        drop(manager);
        while let Some(event) = events.next().await {
            if matches!(event, Event::Tuned(_) | Event::Missed(_))
                && let Some(manager) = self.manager.upgrade()
                && self.try_undo(&manager, record()).is_ok()
            {
                return;
            }
        }
    }

    fn try_undo(&self, manager: &ResourceManager, mut record: AuditEntry) -> Result<(), TuneError> {
        let mut edit = Edit::lock(&self.entry);
        let on_top = |stack: &Stack| stack.layers.last().is_some_and(|layer| layer.id == self.id);
        // Under a later change, the layer just goes: nothing that is in force moves.
        for stack in edit.ledger.keys.values_mut().filter(|stack| !on_top(stack)) {
            stack.layers.retain(|layer| layer.id != self.id);
        }
        let mut draft = edit.ledger.draft(|_, stack| on_top(stack));
        if draft.0.is_empty() {
            return Ok(());
        }
        draft
            .0
            .values_mut()
            .for_each(|stack| drop(stack.layers.pop()));
        record.changes = edit.judge(&draft)?;
        edit.commit(draft)?;
        manager.record(record, Outcome::Applied);
        Ok(())
    }
}
