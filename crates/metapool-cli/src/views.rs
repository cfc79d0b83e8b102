//! The admin endpoint's answers, for people.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use metapool_core::settings::{format_duration, plain};
use metapool_core::{Value, Values, one_line};
use serde::Deserialize;

use crate::table::table;

/// What one replica answered.
pub(crate) struct Answer<'a> {
    pub(crate) url: &'a str,
    pub(crate) body: Value,
}

#[derive(Deserialize)]
struct Resource {
    name: String,
    r#type: String,
    state: String,
    health: Health,
    version: u64,
    stats: Values,
    settings: BTreeMap<String, Setting>,
}

#[derive(Deserialize)]
struct Health {
    status: String,
    reason: String,
}

#[derive(Deserialize)]
struct Setting {
    value: Value,
    declared: Value,
    origin: String,
    tunable: bool,
    min: Option<Value>,
    max: Option<Value>,
    expires_in_seconds: Option<f64>,
}

#[derive(Deserialize)]
struct Holder {
    site: String,
    age_seconds: f64,
    leaked: bool,
    long_running: bool,
    waiting_for_more: bool,
}

#[derive(Deserialize)]
struct Change {
    key: String,
    old: Value,
    new: Value,
}

#[derive(Deserialize)]
struct Outcome {
    resource: String,
    dry_run: bool,
    version: u64,
    #[serde(default)]
    changes: Vec<Change>,
}

#[derive(Deserialize)]
struct Entry {
    time: String,
    actor: String,
    resource: String,
    action: String,
    changes: Vec<Change>,
    ttl: Option<String>,
    guard: Option<String>,
    outcome: String,
    reason: Option<String>,
    error: Option<String>,
}

#[derive(Deserialize)]
struct Finding {
    severity: String,
    kind: String,
    resource: String,
    summary: String,
    evidence: Values,
    fix: String,
    tune: Values,
    location: Option<String>,
}

pub(crate) fn status(answer: &Answer) -> Result<String> {
    let rows = Vec::<Resource>::deserialize(&answer.body)?
        .into_iter()
        .map(|it| {
            let stat = |key| it.stats.get(key).map(plain);
            let used = stat("resource.in.use")
                .zip(stat("resource.limit"))
                .map(|(used, limit)| format!("{used}/{limit}"));
            let [used, waiting] =
                [used, stat("resource.waiting")].map(|cell| cell.unwrap_or_else(|| "-".to_owned()));
            let drifted = it
                .settings
                .iter()
                .filter(|(_, setting)| setting.value != setting.declared);
            let tuned =
                drifted.map(|(key, setting)| format!("tuned: {key}={}", plain(&setting.value)));
            let notes: Vec<_> = (it.health.status != "up")
                .then_some(it.health.reason)
                .into_iter()
                .chain(tuned)
                .collect();
            [
                it.name,
                it.r#type,
                it.state,
                it.health.status,
                used,
                waiting,
                notes.join("; "),
            ]
        });
    Ok(table(
        ["NAME", "TYPE", "STATE", "HEALTH", "USE", "WAITING", "NOTES"],
        rows,
    ))
}

pub(crate) fn resource(answer: &Answer) -> Result<String> {
    let Resource {
        name,
        r#type: kind,
        state,
        health,
        version,
        stats,
        settings,
    } = Resource::deserialize(&answer.body)?;
    let title = one_line(&format!("{name}: {kind}, {state}, version {version}"));
    let health = one_line(&format!("{}: {}", health.status, health.reason));
    let settings = settings.into_iter().map(|(key, it)| {
        let tunable = match (it.min.as_ref().map(plain), it.max.as_ref().map(plain)) {
            (Some(min), Some(max)) => format!("{min} to {max}"),
            (Some(min), None) => format!("from {min}"),
            (None, Some(max)) => format!("up to {max}"),
            (None, None) => if it.tunable { "yes" } else { "no" }.to_owned(),
        };
        let expiry = it
            .expires_in_seconds
            .map(|left| format!(", undone in {}", span(left)))
            .unwrap_or_default();
        [
            key,
            plain(&it.value),
            plain(&it.declared),
            it.origin + &expiry,
            tunable,
        ]
    });
    let settings = table(
        ["SETTING", "VALUE", "DECLARED", "ORIGIN", "TUNABLE"],
        settings,
    );
    let stats = table(
        ["FIGURE", "VALUE"],
        stats.into_iter().map(|(key, value)| [key, plain(&value)]),
    );
    Ok(format!("{title}\n{health}\n\n{settings}\n\n{stats}"))
}

pub(crate) fn holders(answer: &Answer) -> Result<String> {
    let holders = Vec::<Holder>::deserialize(&answer.body)?;
    if holders.is_empty() {
        return Ok("Nobody holds it.".to_owned());
    }
    let rows = holders.into_iter().map(|it| {
        let flags = [
            (it.leaked, "leak"),
            (it.long_running, "long-running"),
            (it.waiting_for_more, "waits for another"),
        ];
        let notes: Vec<_> = flags
            .into_iter()
            .filter_map(|(set, note)| set.then_some(note))
            .collect();
        [span(it.age_seconds), it.site, notes.join(", ")]
    });
    Ok(table(["AGE", "CALL SITE", "NOTES"], rows))
}

pub(crate) fn changes(answer: &Answer) -> Result<String> {
    let Outcome {
        resource,
        dry_run,
        version,
        changes,
    } = Outcome::deserialize(&answer.body)?;
    Ok(one_line(&match (list(&changes), dry_run) {
        (changes, _) if changes.is_empty() => {
            format!("{resource}: no value differs (version {version})")
        }
        (changes, true) => {
            format!("{resource}: would change {changes} (dry run, at version {version})")
        }
        (changes, false) => format!("{resource}: changed {changes} (now version {version})"),
    }))
}

pub(crate) fn refreshed(answer: &Answer) -> Result<String> {
    let Outcome {
        resource, dry_run, ..
    } = Outcome::deserialize(&answer.body)?;
    Ok(one_line(&format!(
        "{resource}: {}",
        if dry_run {
            "would be refreshed (dry run)"
        } else {
            "refreshed"
        }
    )))
}

pub(crate) fn audit(answer: &Answer) -> Result<String> {
    let rows = Vec::<Entry>::deserialize(&answer.body)?
        .into_iter()
        .map(|it| {
            let outcome = it.outcome
                + &it
                    .error
                    .map(|error| format!(": {error}"))
                    .unwrap_or_default();
            [
                it.time,
                it.actor,
                it.resource,
                it.action,
                list(&it.changes) + &terms(it.ttl.as_deref(), it.guard.as_deref()),
                it.reason.unwrap_or_default(),
                outcome,
            ]
        });
    Ok(table(
        [
            "TIME", "ACTOR", "RESOURCE", "ACTION", "CHANGE", "REASON", "OUTCOME",
        ],
        rows,
    ))
}

pub(crate) fn findings(answer: &Answer) -> Result<String> {
    let findings = Vec::<Finding>::deserialize(&answer.body)?;
    if findings.is_empty() {
        return Ok("No findings.".to_owned());
    }
    let paragraphs = findings.iter().map(|it| {
        let mut lines = vec![format!(
            "{} {} [{}]: {}",
            it.severity.to_uppercase(),
            it.resource,
            it.kind,
            it.summary
        )];
        if !it.evidence.is_empty() {
            lines.push(format!(
                "  evidence: {}",
                assignments(&it.evidence).collect::<Vec<_>>().join(", ")
            ));
        }
        lines.extend(
            it.location
                .as_ref()
                .map(|location| format!("  at:       {location}")),
        );
        lines.push(format!("  fix:      {}", it.fix));
        lines.extend(tune_command(it, answer.url).map(|command| format!("  try:      {command}")));
        lines
            .iter()
            .map(|line| one_line(line))
            .collect::<Vec<_>>()
            .join("\n")
    });
    Ok(paragraphs.collect::<Vec<_>>().join("\n\n"))
}

/// People paste this into a shell, so each word is quoted if it needs to be, and it names the
/// replica: without `--url` it would tune whichever service is at the default address.
fn tune_command(finding: &Finding, url: &str) -> Option<String> {
    let quote = |word: String| {
        let bare = word
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_=.:/".contains(c));
        if bare {
            word
        } else {
            format!("'{}'", word.replace('\'', r"'\''"))
        }
    };
    let end_of_options = finding.resource.starts_with('-').then(|| "--".to_owned());
    let words = ["--url".to_owned(), url.to_owned()]
        .into_iter()
        .chain(end_of_options)
        .chain([finding.resource.clone()])
        .chain(assignments(&finding.tune));
    (!finding.tune.is_empty()).then(|| {
        format!(
            "metapool tune {}",
            words.map(quote).collect::<Vec<_>>().join(" ")
        )
    })
}

fn assignments(values: &Values) -> impl Iterator<Item = String> {
    values
        .iter()
        .map(|(key, value)| format!("{key}={}", plain(value)))
}

fn list(changes: &[Change]) -> String {
    let changes = changes
        .iter()
        .map(|it| format!("{} {} -> {}", it.key, plain(&it.old), plain(&it.new)));
    changes.collect::<Vec<_>>().join(", ")
}

fn terms(ttl: Option<&str>, guard: Option<&str>) -> String {
    let ttl = ttl.map(|ttl| format!(", for {ttl}"));
    let guard = guard.map(|guard| format!(", guarded for {guard}"));
    ttl.into_iter().chain(guard).collect()
}

fn span(seconds: f64) -> String {
    let millis = if seconds < 1.0 {
        seconds * 1000.0
    } else {
        seconds.round() * 1000.0
    };
    format_duration(Duration::from_millis(millis as u64))
}
