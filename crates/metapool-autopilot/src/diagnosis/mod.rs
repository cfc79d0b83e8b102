//! From the figures of all resources to what is wrong with the service.

mod capacity;

use std::collections::HashMap;

use metapool_core::settings::plain;
use metapool_core::{
    Auto, Finding, Health, Holder, Origin, ResourceManager, ResourceView, Severity, Status, Value,
};
use serde_json::json;

use crate::history::Recent;
use crate::tracker::Seen;

/// The key that every rate limiter has for its rate.
const RATE_KEY: &str = "limit-for-period";

struct Observed {
    name: String,
    view: ResourceView,
    health: Health,
    holders: Vec<Holder>,
    recent: Option<Recent>,
    is_limiter: bool,
    saturated: bool,
}

impl Observed {
    fn in_trouble(&self) -> bool {
        self.health.status == Status::Down || capacity::is_hurting(self)
    }
}

/// In start order, so that among findings of one severity a cause comes before its effects.
pub(crate) fn findings(manager: &ResourceManager, seen: Vec<Seen>) -> Vec<Finding> {
    let observe = |seen: &Seen| Observed {
        name: seen.view.name().to_owned(),
        view: seen.view.clone(),
        health: seen.view.health(),
        holders: seen.view.holders(),
        recent: seen.recent,
        saturated: seen.saturated,
        is_limiter: seen.permits.is_some() || manager.concurrency_limiter(seen.view.name()).is_ok(),
    };
    let present = |seen: &Seen| {
        manager
            .resource(seen.view.name())
            .is_ok_and(|view| view == seen.view)
    };
    let all: Vec<_> = seen
        .into_iter()
        .filter(present)
        .map(|seen| (observe(&seen), seen))
        .collect();
    let troubled: HashMap<_, _> = all
        .iter()
        .filter(|(it, _)| it.in_trouble())
        .map(|(it, _)| (&*it.name, it))
        .collect();
    // A limiter in front of something that is in trouble is doing its job.
    let only_limiters = troubled.values().all(|it| it.is_limiter);

    let mut findings = Vec::new();
    for (resource, seen) in &all {
        findings.extend(capacity::leak(resource));
        if resource.health.status == Status::Down {
            findings.push(down(resource));
        } else if let Some(recent) = resource.recent.filter(|_| resource.in_trouble()) {
            let dependencies = resource.view.dependencies();
            match dependencies.iter().find_map(|name| troubled.get(&**name)) {
                Some(dependency) => findings.push(behind(resource, &recent, dependency)),
                None if resource.is_limiter && !only_limiters => {}
                None => findings.extend(capacity::cause(resource, &recent)),
            }
        }
        findings.extend(
            seen.permits
                .filter(|_| only_limiters)
                .and_then(|rates| refusing(resource, rates)),
        );
        findings.extend(drift(resource));
        findings.extend(advice(seen));
    }
    findings.extend(file(manager));
    findings
}

fn down(resource: &Observed) -> Finding {
    let fix = "Bring the backend back, or correct its address or credentials. No tune will help.";
    let finding = Finding::new(
        Severity::Critical,
        "backend-down",
        &resource.name,
        &*resource.health.reason,
        fix,
    );
    let finding = with_evidence(finding, json!({ "state": resource.view.state() }));
    with_evidence(
        finding,
        resource
            .recent
            .as_ref()
            .map(capacity::figures)
            .unwrap_or_default(),
    )
}

fn behind(resource: &Observed, recent: &Recent, dependency: &Observed) -> Finding {
    let name = &dependency.name;
    let summary = format!(
        "{:.0} wait here, because the work ahead of them waits for {name}",
        recent.waiting
    );
    let fix =
        format!("Relieve {name} first. A higher limit here would only lengthen the queue there.");
    let finding = Finding::new(
        Severity::Warning,
        "behind-dependency",
        &resource.name,
        summary,
        fix,
    );
    let theirs =
        json!({ "dependency": name, "dependency_waiting": dependency.recent.map(|it| it.waiting) });
    with_evidence(with_evidence(finding, capacity::figures(recent)), theirs)
}

fn refusing(resource: &Observed, (admitted, refused): (f64, f64)) -> Option<Finding> {
    let share = refused / (admitted + refused);
    if refused < 1.0 || share < 0.05 {
        return None;
    }
    let summary = format!(
        "it refuses {:.0}% of calls, while nothing else is under strain",
        share * 100.0
    );
    let limit = resource
        .view
        .setting(RATE_KEY)
        .and_then(|setting| setting.value.as_u64());
    // Callers that retry inflate the demand, so one step goes only so far.
    let raised = limit.map(|limit| {
        (
            limit,
            (limit as f64 / (1.0 - share).max(0.25)).ceil() as u64,
        )
    });
    let (fix, tune) = match raised {
        Some((limit, wanted)) => capacity::raise(resource, RATE_KEY, limit, wanted),
        None => ("Raise its rate.".to_owned(), Default::default()),
    };
    let fix = format!("{fix} Leave it if these are calls that it is meant to refuse.");
    let mut finding = Finding::new(
        Severity::Warning,
        "limiter-bottleneck",
        &resource.name,
        summary,
        fix,
    );
    finding.tune = tune;
    Some(with_evidence(
        finding,
        json!({ "limit": limit, "admitted_per_second": admitted, "refused_per_second": refused }),
    ))
}

/// The autopilot's values are left out: after a restart it finds them again.
fn drift(resource: &Observed) -> impl Iterator<Item = Finding> {
    let settings = if resource.view.version() == 0 {
        Vec::new()
    } else {
        resource.view.settings()
    };
    settings.into_iter().filter(|it| it.origin == Origin::Operator && it.value != it.declared).map(|setting| {
        let (key, value, declared) = (&setting.key, plain(&setting.value), plain(&setting.declared));
        let summary = format!("`{key}` is {value}, but a restart would give {declared}");
        let fix = format!("Declare `{key}: {value}` to keep it, or reset the resource.");
        let expires = setting.expires_in.map(|left| left.as_secs());
        let evidence = json!({ "key": key, "value": setting.value, "declared": setting.declared, "expires_in_seconds": expires });
        with_evidence(Finding::new(Severity::Notice, "drift", &resource.name, summary, fix), evidence)
    })
}

fn advice(seen: &Seen) -> Option<Finding> {
    let (advice, recent) = seen.advice.as_ref().zip(seen.recent.as_ref())?;
    (advice.mode == Auto::Advise && advice.value != recent.limit).then(|| {
        let fix = format!("Set `{}` to {}.", advice.key, advice.value);
        let mut finding = Finding::new(
            Severity::Notice,
            "advice",
            &advice.resource,
            &advice.reason,
            fix,
        );
        finding
            .tune
            .insert(advice.key.to_owned(), advice.value.into());
        with_evidence(finding, capacity::figures(recent))
    })
}

fn file(manager: &ResourceManager) -> impl Iterator<Item = Finding> {
    let status = manager.file_status();
    let refused = status.error.map(|error| {
        let fix = "Correct the file: as it is, a restart may fail.";
        Finding::new(
            Severity::Warning,
            "reload-refused",
            "metapool",
            format!("the file was not reloaded: {error}"),
            fix,
        )
    });
    let pending = (!status.pending.is_empty()).then(|| {
        let summary = format!(
            "edits of the file are not in force: {}",
            status.pending.join(", ")
        );
        let finding = Finding::new(
            Severity::Notice,
            "restart-pending",
            "metapool",
            summary,
            "Restart, or undo the edits.",
        );
        with_evidence(finding, json!({ "edits": status.pending.len() }))
    });
    refused.into_iter().chain(pending)
}

/// Adds the figures that are known, rounded for people.
fn with_evidence(mut finding: Finding, figures: Value) -> Finding {
    for (name, figure) in figures
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(_, figure)| !figure.is_null())
    {
        let rounded = figure
            .as_f64()
            .filter(|_| figure.is_f64())
            .map(|it| json!((it * 100.0).round() / 100.0));
        finding
            .evidence
            .insert(name.clone(), rounded.unwrap_or_else(|| figure.clone()));
    }
    finding
}
