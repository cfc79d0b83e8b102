//! Judging a change and making it. Tunes, resets, undoing and reloads all end up in [`Edit`].

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use parking_lot::MutexGuard;
use tokio::time::timeout;

use super::TuneErrorKind::{BadValue, Conflict, Failed, NotWhitelisted};
use super::ledger::{Draft, Layer};
use super::{Action, AuditEntry, Change, Ledger, Outcome, Tune, TuneError, Tuned};
use crate::manager::{Entry, contain};
use crate::settings::unknown_key;
use crate::{
    Error, ManagedResource, Origin, ResourceManager, SettingError, State, Tunable, Value, Values,
    instant_after, panic_message,
};

/// The most tunes of one key that can be waiting to be undone.
const MOST_LAYERS: usize = 64;

impl ResourceManager {
    /// Changes whitelisted settings of the resource named `name`, all or nothing.
    ///
    /// The change is judged on the settings that would result. Shrinking revokes nothing: it takes
    /// effect as holders return. Every attempt is audited. The future does its work on its first
    /// poll, so it cannot be cancelled halfway.
    pub async fn tune(&self, name: &str, tune: Tune) -> Result<Tuned, TuneError> {
        let action = if tune.reset {
            Action::Reset
        } else {
            Action::Tune
        };
        let mut record = AuditEntry::new(action, name, &tune.actor, tune.reason.as_deref());
        (record.ttl, record.guard, record.origin) = (tune.ttl, tune.guard, tune.origin);
        let entry = self
            .entry(name)
            .map_err(|error| self.refuse(record.clone(), error.into()))?;
        let mut edit = Edit::lock(&entry);
        let changes = match edit.tune(&tune) {
            Ok(changes) => changes,
            Err(error) => {
                record.changes = edit.attempted(&tune.set);
                return Err(self.refuse(record, error));
            }
        };
        let tuned = edit.result(changes, tune.dry_run);
        record.changes.clone_from(&tuned.changes);
        // While the resource is still locked, so that the audit is in the order of the changes.
        self.record(
            record,
            if tune.dry_run {
                Outcome::DryRun
            } else {
                Outcome::Applied
            },
        );
        if !tune.dry_run {
            self.undo_later(&entry, tuned.version, &tune);
        }
        Ok(tuned)
    }

    /// Returns the resource named `name` to its declared values; short for a [`Tune::reset`].
    pub async fn reset(&self, name: &str) -> Result<Tuned, TuneError> {
        self.tune(name, Tune::reset()).await
    }

    /// Replaces the connections of the resource named `name` without failing a caller, and audits
    /// that as done by `actor`. Cancelling the call does not cancel the refresh.
    pub async fn refresh(&self, name: &str, actor: &str) -> Result<(), TuneError> {
        self.refresh_with_reason(name, actor, None).await
    }

    /// A [`refresh`](Self::refresh) that also tells the audit why.
    pub async fn refresh_with_reason(
        &self,
        name: &str,
        actor: &str,
        reason: Option<&str>,
    ) -> Result<(), TuneError> {
        let record = AuditEntry::new(Action::Refresh, name, actor, reason);
        let (manager, entry) = (self.clone(), self.entry(name));
        let task = tokio::spawn(async move {
            refresh(entry)
                .await
                .map_err(|error| manager.refuse(record.clone(), error.into()))?;
            manager.record(record, Outcome::Applied);
            Ok(())
        });
        task.await.unwrap_or_else(|_| Err(Error::ShutDown.into()))
    }
}

async fn refresh(entry: Result<Arc<Entry>, Error>) -> Result<(), Error> {
    let entry = entry?;
    let capability = entry.resource.capability(
        "something with connections to replace",
        ManagedResource::refresh,
    )?;
    if entry.state() != State::Running {
        return Err(Error::WrongState(
            "only a running resource can be refreshed",
        ));
    }
    let refresh = AssertUnwindSafe(async { capability.refresh().await }).catch_unwind();
    let outcome = match timeout(entry.resource.options.start_timeout, refresh).await {
        Ok(Ok(outcome)) => outcome,
        Ok(Err(panic)) => Err(format!("panicked: {}", panic_message(&*panic)).into()),
        Err(elapsed) => Err(elapsed.into()),
    };
    outcome.map_err(|cause| Error::Failed {
        name: entry.name.to_string(),
        action: "refresh",
        cause: cause.into(),
    })
}

/// The right to change one resource: no other change, and no stop, happens while it is held.
pub(super) struct Edit<'a> {
    entry: &'a Entry,
    pub(super) ledger: MutexGuard<'a, Ledger>,
}

impl<'a> Edit<'a> {
    pub(super) fn lock(entry: &'a Entry) -> Self {
        Self {
            entry,
            ledger: entry.ledger.lock(),
        }
    }

    fn tune(&mut self, tune: &Tune) -> Result<Vec<Change>, TuneError> {
        let name = &*self.entry.name;
        tune.check_form(name)?;
        let values = self.admit(tune.set.iter().map(|(key, value)| (&**key, value)))?;
        if let Some(expected) = tune
            .if_version
            .filter(|expected| *expected != self.ledger.version)
        {
            let message = format!(
                "its settings are at version {}, not {expected}",
                self.ledger.version
            );
            return Err(TuneError::new(Conflict, name, message));
        }
        let mut draft = self
            .ledger
            .draft(|key, stack| values.contains_key(key) || tune.reset && !stack.layers.is_empty());
        for (key, stack) in &mut draft.0 {
            let Some(value) = values.get(key) else {
                stack.layers.clear();
                continue;
            };
            let conflict = |message| {
                Err(TuneError::about_key(
                    Conflict,
                    name,
                    SettingError::new(key, message),
                ))
            };
            if tune.origin == Origin::Autopilot && stack.top().1 == Origin::Operator {
                return conflict("an operator's value is in force");
            }
            stack.layers.push(Layer {
                id: self.ledger.version + 1,
                value: value.clone(),
                origin: tune.origin,
                expires: tune.ttl.map(instant_after),
                guarded: tune.guard.is_some(),
            });
            stack.compact();
            if stack.layers.len() > MOST_LAYERS {
                return conflict("too many tunes are waiting to be undone; reset it first");
            }
        }
        let changes = self.judge(&draft)?;
        if !tune.dry_run {
            self.commit(draft)?;
        }
        Ok(changes)
    }

    /// Holds `values` against the whitelist and its bounds, and returns them in standard form.
    pub(super) fn admit<'v>(
        &self,
        values: impl Iterator<Item = (&'v str, &'v Value)>,
    ) -> Result<Values, TuneError> {
        let (name, whitelist) = (&*self.entry.name, &self.entry.resource.options.tunable);
        let keys = self.entry.resource.keys();
        let listed = values.map(|(key, value)| {
            match (
                keys.iter().find(|info| info.name == key),
                whitelist.get(key),
            ) {
                (Some(info), Some(bounds)) => Ok((info, bounds, value)),
                (Some(_), None) => {
                    let allowed: Vec<_> = whitelist.iter().map(|entry| &*entry.key).collect();
                    Err(SettingError::new(
                        key,
                        format!("is not whitelisted; `tunable` is [{}]", allowed.join(", ")),
                    ))
                }
                (None, _) => Err(unknown_key(key, keys.iter().map(|info| &*info.name))),
            }
        });
        let listed: Vec<_> = listed
            .collect::<Result<_, _>>()
            .map_err(|error| TuneError::about_key(NotWhitelisted, name, error))?;
        let admitted = listed.into_iter().map(|(info, bounds, value)| {
            let value = info.normalize(value)?;
            bounds.admit(info, &value)?;
            Ok((info.name.clone(), value))
        });
        admitted
            .collect::<Result<_, _>>()
            .map_err(|error| TuneError::about_key(BadValue, name, error))
    }

    /// Asks the resource whether it would take `draft`, and returns what would change.
    pub(super) fn judge(&self, draft: &Draft) -> Result<Vec<Change>, TuneError> {
        let state = self.entry.state();
        if matches!(state, State::Draining | State::Stopped | State::Failed) {
            return Err(TuneError::new(
                Conflict,
                &self.entry.name,
                format!("it is {state}"),
            ));
        }
        let values = draft.values();
        self.call(|tunable| tunable.validate(&values))?;
        Ok(values
            .into_iter()
            .map(|(key, new)| Change {
                old: self.current(&key),
                key,
                new,
            })
            .collect())
    }

    /// Makes a judged draft real, and returns the draft that would take it back.
    pub(super) fn commit(&mut self, draft: Draft) -> Result<Draft, TuneError> {
        let before = self.ledger.draft(|key, _| draft.0.contains_key(key));
        if draft.0.is_empty() {
            return Ok(before);
        }
        if let Err(error) = self.call(|tunable| tunable.apply(&draft.values())) {
            // A panic may have left it halfway. If this fails too, the first error says why.
            let _ = self.call(|tunable| tunable.apply(&before.values()));
            return Err(error);
        }
        self.ledger.keys.extend(draft.0);
        self.ledger.version += 1;
        Ok(before)
    }

    pub(super) fn result(&self, changes: Vec<Change>, dry_run: bool) -> Tuned {
        Tuned {
            resource: self.entry.name.to_string(),
            version: self.ledger.version,
            changes,
            dry_run,
        }
    }

    /// What a refused request asked for. A value is repeated only if it is a valid amount of a
    /// known key: anything else could be a secret.
    pub(super) fn attempted(&self, set: &[(String, Value)]) -> Vec<Change> {
        let keys = self.entry.resource.keys();
        let changes = set.iter().take(16).map(|(key, value)| {
            let info = keys
                .iter()
                .find(|info| info.name == *key && info.magnitude(value).is_some());
            let new = info
                .and_then(|info| info.normalize(value).ok())
                .unwrap_or_else(|| "(not shown)".into());
            Change {
                key: key.chars().take(64).collect(),
                old: self.current(key),
                new,
            }
        });
        changes.collect()
    }

    fn current(&self, key: &str) -> Value {
        self.ledger
            .keys
            .get(key)
            .map(|stack| stack.top().0.clone())
            .unwrap_or_default()
    }

    fn call(
        &self,
        call: impl FnOnce(&dyn Tunable) -> Result<(), SettingError>,
    ) -> Result<(), TuneError> {
        let name = &*self.entry.name;
        contain(|| self.entry.resource.managed.tunable().map_or(Ok(()), call))
            .map_err(|fault| TuneError::new(Failed, name, format!("it {fault}")))?
            .map_err(|error| TuneError::about_key(BadValue, name, error))
    }
}
