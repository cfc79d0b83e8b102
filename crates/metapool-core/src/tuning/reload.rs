//! New declared values, from an edited file.

use std::collections::BTreeMap;

use serde::Serialize;

use super::apply::Edit;
use super::{Action, AuditEntry, Outcome, TuneError, Tuned};
use crate::settings::canonical_key;
use crate::{Origin, ResourceManager, Value};

/// A key whose declared value has changed.
#[derive(Clone)]
#[allow(missing_debug_implementations, reason = "the value could be a secret")]
pub struct Redeclared {
    /// The resource's name.
    pub resource: String,
    /// The key.
    pub key: String,
    /// The new declared value.
    pub value: Value,
    /// Where it comes from: [`Origin::Default`] if the key was deleted.
    pub origin: Origin,
}

/// How the running service stands against its file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct FileStatus {
    /// Why the last reload changed nothing, if it was refused.
    pub error: Option<String>,
    /// The paths of the edits that only a restart can apply.
    pub pending: Vec<String>,
}

impl ResourceManager {
    /// Changes declared values, through the whitelist and the audit, all or nothing across resources.
    ///
    /// Each of these keys loses any tuned value. Other keys keep theirs.
    pub fn redeclare(&self, changes: &[Redeclared], actor: &str) -> Result<Vec<Tuned>, TuneError> {
        let record = |name: &str| AuditEntry::new(Action::Reload, name, actor, None);
        // Sorted by name, so that two reloads take their locks in the same order.
        let mut by_resource: BTreeMap<&str, BTreeMap<String, &Redeclared>> = BTreeMap::new();
        for change in changes {
            by_resource
                .entry(&change.resource)
                .or_default()
                .insert(canonical_key(&change.key), change);
        }
        let entries = by_resource.keys().map(|name| {
            self.entry(name)
                .map_err(|error| self.refuse(record(name), error.into()))
        });
        let entries: Vec<_> = entries.collect::<Result<_, _>>()?;

        let mut judged = Vec::new();
        for (entry, keys) in entries.iter().zip(by_resource.values()) {
            let edit = Edit::lock(entry);
            let refuse = |error| {
                let set: Vec<_> = keys
                    .iter()
                    .map(|(key, change)| (key.clone(), change.value.clone()))
                    .collect();
                self.refuse(
                    AuditEntry {
                        changes: edit.attempted(&set),
                        ..record(&entry.name)
                    },
                    error,
                )
            };
            let values = edit
                .admit(keys.iter().map(|(key, change)| (&**key, &change.value)))
                .map_err(refuse)?;
            let mut draft = edit.ledger.draft(|key, _| keys.contains_key(key));
            for (key, stack) in &mut draft.0 {
                stack.declared = (values[key].clone(), keys[key].origin);
                stack.layers.clear();
            }
            let changes = edit.judge(&draft).map_err(refuse)?;
            judged.push((entry, edit, draft, changes));
        }

        let mut done: Vec<(Edit<'_>, _, _)> = Vec::new();
        for (entry, mut edit, draft, changes) in judged {
            match edit.commit(draft) {
                Ok(before) => done.push((edit, before, changes)),
                Err(error) => {
                    // These values were in force a moment ago; `error` is the one worth reporting.
                    done.into_iter()
                        .for_each(|(mut edit, before, _)| drop(edit.commit(before)));
                    return Err(self.refuse(record(&entry.name), error));
                }
            }
        }
        let results = done.into_iter().map(|(edit, _, changes)| {
            let tuned = edit.result(changes, false);
            self.record(
                AuditEntry {
                    changes: tuned.changes.clone(),
                    ..record(&tuned.resource)
                },
                Outcome::Applied,
            );
            tuned
        });
        Ok(results.collect())
    }

    /// How the service stood against its file at the last reload.
    pub fn file_status(&self) -> FileStatus {
        self.inner.file_status.lock().clone()
    }

    /// Records the result of a reload, for tools to show.
    pub fn set_file_status(&self, status: FileStatus) {
        *self.inner.file_status.lock() = status;
    }
}
