//! The record of every attempt to change something.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Serialize, Serializer};

use super::TuneError;
use super::request::LONGEST_REASON;
use crate::settings::{format_duration, plain};
use crate::{Event, Origin, ResourceManager, Value, one_line};

/// How many entries are kept of people's changes, of the autopilot's, and of attempts that changed
/// nothing. Each has its own room, so a flood of one kind cannot push another out.
const KEPT: [usize; 3] = [1000, 100, 200];

crate::choice! {
    /// What was attempted.
    #[derive(Serialize)]
    #[serde(rename_all = "lowercase")]
    #[non_exhaustive]
    pub enum Action {
        /// A tune.
        Tune = "tune",
        /// A return to the declared values.
        Reset = "reset",
        /// The undoing of a tune whose `ttl` ended.
        Expire = "expire",
        /// The undoing of a tune by its `guard`.
        Guard = "guard",
        /// The reload of an edited file.
        Reload = "reload",
        /// The replacement of a resource's connections.
        Refresh = "refresh",
    }
}

crate::choice! {
    /// How an attempt ended.
    #[derive(Serialize)]
    #[serde(rename_all = "kebab-case")]
    pub enum Outcome {
        /// It was done.
        Applied = "applied",
        /// It would have been done.
        DryRun = "dry-run",
        /// It changed nothing.
        Refused = "refused",
    }
}

/// One key's old and new value.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Change {
    /// The key.
    pub key: String,
    /// The value before.
    pub old: Value,
    /// The value after, or the one that was asked for.
    pub new: Value,
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&one_line(&format!(
            "{}: {} -> {}",
            self.key,
            plain(&self.old),
            plain(&self.new)
        )))
    }
}

/// One attempt to change a resource. It holds no secret.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct AuditEntry {
    /// Its number, counted from the start of the process.
    pub sequence: u64,
    /// When; in JSON, as RFC 3339.
    #[serde(serialize_with = "as_rfc3339")]
    pub time: SystemTime,
    /// What was attempted.
    pub action: Action,
    /// On which resource.
    pub resource: String,
    /// By whom.
    pub actor: String,
    /// Why.
    pub reason: Option<String>,
    /// The keys, with their old and new values.
    pub changes: Vec<Change>,
    /// The tune's time to live.
    #[serde(serialize_with = "as_text")]
    pub ttl: Option<Duration>,
    /// The tune's guard period.
    #[serde(serialize_with = "as_text")]
    pub guard: Option<Duration>,
    /// How it ended.
    pub outcome: Outcome,
    /// Why it was refused.
    pub error: Option<String>,
    #[serde(skip)]
    pub(super) origin: Origin,
}

impl AuditEntry {
    pub(super) fn new(action: Action, resource: &str, actor: &str, reason: Option<&str>) -> Self {
        Self {
            sequence: 0,
            time: SystemTime::now(),
            action,
            resource: clip(resource, 128),
            actor: clip(actor, 128),
            reason: reason.map(|reason| clip(reason, LONGEST_REASON)),
            changes: Vec::new(),
            ttl: None,
            guard: None,
            outcome: Outcome::Refused,
            error: None,
            origin: Origin::Operator,
        }
    }
}

fn clip(text: &str, most: usize) -> String {
    text.chars().take(most).collect()
}

fn as_rfc3339<S: Serializer>(time: &SystemTime, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&humantime::format_rfc3339_millis(
        (*time).max(SystemTime::UNIX_EPOCH),
    ))
}

fn as_text<S: Serializer>(duration: &Option<Duration>, serializer: S) -> Result<S::Ok, S::Error> {
    duration.map(format_duration).serialize(serializer)
}

#[derive(Default)]
pub(crate) struct Audit {
    recorded: u64,
    rooms: [VecDeque<Arc<AuditEntry>>; 3],
}

impl ResourceManager {
    /// The audit, newest first: the last 1,000 changes by people and reloads, the autopilot's last
    /// 100, and the last 200 refusals and dry runs. All of it also goes to `tracing`, under the
    /// target `metapool::audit`.
    pub fn audit(&self) -> Vec<Arc<AuditEntry>> {
        let mut entries: Vec<_> = self
            .inner
            .audit
            .lock()
            .rooms
            .iter()
            .flatten()
            .cloned()
            .collect();
        entries.sort_unstable_by_key(|entry| std::cmp::Reverse(entry.sequence));
        entries
    }

    /// Audits an attempt that was refused before it reached the manager: a bad token, a broken file.
    pub fn audit_refusal(&self, action: Action, resource: &str, actor: &str, error: &str) {
        let error = Some(clip(error, LONGEST_REASON));
        self.record(
            AuditEntry {
                error,
                ..AuditEntry::new(action, resource, actor, None)
            },
            Outcome::Refused,
        );
    }

    pub(super) fn refuse(&self, mut entry: AuditEntry, error: TuneError) -> TuneError {
        entry.error = Some(clip(&error.to_string(), LONGEST_REASON));
        self.record(entry, Outcome::Refused);
        error
    }

    pub(super) fn record(&self, entry: AuditEntry, outcome: Outcome) {
        let room = match (outcome, entry.origin, entry.action) {
            (Outcome::Applied, Origin::Autopilot, _) => 1,
            // An undo that failed leaves a value in force, which matters as much as a change.
            (Outcome::Applied, ..) | (.., Action::Expire | Action::Guard) => 0,
            _ => 2,
        };
        let mut audit = self.inner.audit.lock();
        audit.recorded += 1;
        let entry = Arc::new(AuditEntry {
            sequence: audit.recorded,
            outcome,
            ..entry
        });
        if audit.rooms[room].len() == KEPT[room] {
            audit.rooms[room].pop_front();
        }
        audit.rooms[room].push_back(entry.clone());
        drop(audit);

        let changes: Vec<_> = entry.changes.iter().map(Change::to_string).collect();
        tracing::info!(
            target: "metapool::audit",
            resource = ?entry.resource, actor = ?entry.actor, reason = ?entry.reason, ?changes, error = ?entry.error,
            "{} {outcome}", entry.action,
        );
        if outcome == Outcome::Applied && !entry.changes.is_empty() {
            self.inner.commons.events.send(|| Event::Tuned(entry));
        }
    }
}
