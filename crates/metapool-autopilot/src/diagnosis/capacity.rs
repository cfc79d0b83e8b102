//! Why callers of one capacity are hurt.

use metapool_core::settings::SettingValue;
use metapool_core::{ByteSize, Finding, Holder, Severity, Status, Values};
use serde_json::json;

use super::{Observed, with_evidence};
use crate::history::Recent;

/// Whether the limit is hurting callers, rather than merely being reached.
pub(super) fn is_hurting(resource: &Observed) -> bool {
    let Some(recent) = resource.recent.filter(|recent| recent.pressed) else {
        return false;
    };
    let (calls, rate) = recent.calls.map_or((0.0, 0.0), |calls| {
        (calls.calls, calls.calls / calls.seconds)
    });
    // By Little's law, more waiters than calls a second means waits of over a second.
    let long_waits = recent.always_waiting && recent.waiting > rate;
    resource.health.status == Status::Degraded
        || long_waits
        || recent.turned_away as f64 > calls / 100.0
}

/// Holds that have outlasted the leak threshold.
pub(super) fn leak(resource: &Observed) -> Option<Finding> {
    let (site, count, oldest) = commonest(resource.holders.iter().filter(|holder| holder.leaked))?;
    let severity = if is_hurting(resource) {
        Severity::Critical
    } else {
        Severity::Warning
    };
    let summary =
        format!("{count} taken at {site} and never given back, the oldest {oldest:.1} s ago");
    let fix = "Drop the guard when the work ends, or mark the hold as long-running if it is meant to last.";
    let mut finding = Finding::new(severity, "leak", &resource.name, summary, fix);
    finding.location = Some(site);
    Some(with_evidence(
        finding,
        json!({ "leaked": count, "oldest_seconds": oldest, "in_use": resource.holders.len() }),
    ))
}

/// The cause of the hurt, if [`is_hurting`] and it lies in this resource or its backend.
pub(super) fn cause(resource: &Observed, recent: &Recent) -> Option<Finding> {
    let holders = || resource.holders.iter();
    let many = |count: usize| count * 4 >= resource.holders.len().max(1);
    if many(holders().filter(|holder| holder.leaked).count()) {
        // The leak has a finding of its own, and a larger pool would only leak more.
        return None;
    }
    let severity = if recent.turned_away > 0 || recent.calls.is_none() {
        Severity::Critical
    } else {
        Severity::Warning
    };
    let new = |kind, summary: String, fix: &str| {
        Finding::new(severity, kind, &resource.name, summary, fix)
    };
    let waiting = recent.waiting.ceil();
    let nested = commonest(holders().filter(|holder| holder.waiting_for_more))
        .filter(|(_, count, _)| many(*count));

    let finding = if let Some((site, count, _)) = nested {
        let summary =
            format!("{count} callers hold one slot, taken at {site}, while they wait for another");
        let fix = "Pass on the slot that is held, or give it back first. With any limit, enough such callers deadlock.";
        let mut finding = new("nested-acquire", summary, fix);
        finding.location = Some(site);
        with_evidence(finding, json!({ "holding_and_waiting": count }))
    } else if let Some(calls) = recent.calls.filter(|calls| calls.failed > 0.1) {
        let summary = format!(
            "{:.0}% of calls fail, and {waiting} callers wait behind them",
            calls.failed * 100.0
        );
        let finding = new(
            "backend-failing",
            summary,
            "Look at the backend. A higher limit would only send it more.",
        );
        with_evidence(finding, json!({ "failed_share": calls.failed }))
    } else if let Some(slowdown) = recent.slowdown() {
        let summary =
            format!("calls take {slowdown:.1} times as long as usual, so {waiting} callers wait");
        let fix = "Look at the backend and at what the holders run. A higher limit would load it further.";
        let mut finding = new("backend-slow", summary, fix);
        finding.location = commonest(holders()).map(|(site, ..)| site);
        finding
    } else if let (None, Some((site, count, oldest))) = (recent.calls, commonest(holders())) {
        let summary = format!(
            "no slot has come back for seconds: {count} are held at {site}, and {waiting} callers wait"
        );
        let fix = "See what the holders are waiting for. Raise the limit only if that is not the backend.";
        let mut finding = new("slots-held", summary, fix);
        finding.location = Some(site);
        with_evidence(finding, json!({ "oldest_seconds": oldest }))
    } else if resource.saturated {
        let summary = format!(
            "{waiting} callers wait, and the autopilot has found that a higher limit does no more"
        );
        let fix = "Give the backend more capacity, or send it less. A higher limit would only move the queue there.";
        new("backend-saturated", summary, fix)
    } else {
        too_low(resource, recent, severity)?
    };
    Some(with_evidence(finding, figures(recent)))
}

/// What is left when nothing speaks against the callers or the backend.
fn too_low(resource: &Observed, recent: &Recent, severity: Severity) -> Option<Finding> {
    let key = resource.view.capacity_key()?;
    // Of a limit that is not a count, such as one in bytes, a caller takes many.
    let each = if resource.view.setting(key)?.value.is_u64() {
        1.0
    } else {
        // The mean number of holders, by Little's law: a count of them dips as slots change hands.
        let holders = recent
            .calls
            .map_or(0.0, |it| it.calls / it.seconds * it.hold);
        recent.limit as f64 / holders.max(1.0)
    };
    let (mut fix, tune) = raise(resource, key, recent.limit, recent.enough(each, 4.0));
    let (verdict, grounds) = if recent.seen_calm {
        ("is", "while calls are no slower than usual")
    } else {
        fix += " Undo it if the calls a second do not rise: then the backend is the limit.";
        (
            "seems",
            "but a backend that has been overloaded from the start would look the same",
        )
    };
    let summary = format!(
        "the limit of {} {verdict} too low: {} callers wait and {} were turned away, {grounds}",
        recent.limit,
        recent.waiting.ceil(),
        recent.turned_away,
    );
    let kind = if resource.is_limiter {
        "limiter-bottleneck"
    } else {
        "pool-too-small"
    };
    let mut finding = Finding::new(severity, kind, &resource.name, summary, fix);
    finding.tune = tune;
    Some(finding)
}

/// The advice to raise a limit, and the tune if the whitelist would let it through.
pub(super) fn raise(resource: &Observed, key: &str, limit: u64, wanted: u64) -> (String, Values) {
    // A size reads a plain count as well.
    let bound = |max| ByteSize::parse(max).ok().map(|max| max.as_u64());
    let listed = resource.view.options().tunable.get(key);
    let obstacle = match listed.map(|entry| entry.max.as_ref().and_then(bound).unwrap_or(u64::MAX))
    {
        Some(ceiling) if ceiling > limit => {
            let value = wanted.min(ceiling);
            return (
                format!("Raise `{key}` to {value}."),
                Values::from_iter([(key.to_owned(), value.into())]),
            );
        }
        Some(_) => "it is at the most that `tunable` allows",
        None => "it is not listed under `tunable`",
    };
    (
        format!("Declare `{key}` as {wanted} and restart: {obstacle}."),
        Values::new(),
    )
}

pub(super) fn figures(recent: &Recent) -> serde_json::Value {
    json!({
        "limit": recent.limit,
        "waiting": recent.waiting,
        "turned_away": recent.turned_away,
        "calls_per_second": recent.calls.map(|calls| calls.calls / calls.seconds),
        "hold_ms": recent.calls.map(|calls| calls.hold * 1e3),
        "usual_hold_ms": recent.usual.map(|usual| usual * 1e3),
    })
}

/// The call site with the most holds, their number, and the age of its oldest in seconds.
fn commonest<'a>(holders: impl Iterator<Item = &'a Holder>) -> Option<(String, usize, f64)> {
    let mut sites = std::collections::BTreeMap::<_, (usize, f64)>::new();
    for holder in holders {
        let (count, oldest) = sites.entry(holder.site()).or_default();
        (*count, *oldest) = (*count + 1, oldest.max(holder.age.as_secs_f64()));
    }
    sites
        .into_iter()
        .map(|(site, (count, oldest))| (site, count, oldest))
        .max_by_key(|(_, count, _)| *count)
}
