//! Tune, reset and refresh.

use std::time::Duration;

use axum::Json;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::StatusCode;
use metapool_core::settings::SettingValue;
use metapool_core::{Action, ResourceManager, State, Tune, Tuned, Value};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::body::{self, Pairs};
use super::{Endpoint, Named};
use crate::Access;
use crate::problem::Problem;

/// The body of one kind of change.
pub(super) trait Form: DeserializeOwned {
    const ACTION: Action;
    /// Its fields, for a client that got them wrong.
    const FIELDS: &str;
}

/// A well-formed request from a caller that may make changes.
pub(super) struct Attempt<F> {
    manager: ResourceManager,
    name: String,
    actor: String,
    form: F,
}

impl<F: Form> FromRequest<Endpoint> for Attempt<F> {
    type Rejection = Problem;

    async fn from_request(request: Request, endpoint: &Endpoint) -> Result<Self, Problem> {
        let (mut parts, body) = request.into_parts();
        let Named { name } = Named::from_request_parts(&mut parts, endpoint).await?;
        let (manager, caller) = (endpoint.manager()?, endpoint.rules.identify(&parts.headers));
        let audited = |problem: &Problem| {
            manager.audit_refusal(F::ACTION, &name, caller.actor(), &problem.detail)
        };
        // A stranger's body is read too: leaving it would close the connection under a client that
        // is about to reuse it.
        let form = body::read(body, F::FIELDS).await;
        let form = caller.may(Access::Tune).and(form).inspect_err(audited)?;
        Ok(Self {
            manager,
            name,
            actor: caller.actor().to_owned(),
            form,
        })
    }
}

impl<F: Form> Attempt<F> {
    fn refuse(&self, problem: Problem) -> Problem {
        self.manager
            .audit_refusal(F::ACTION, &self.name, &self.actor, &problem.detail);
        problem
    }

    async fn submit(
        &self,
        mut tune: Tune,
        reason: Option<&str>,
        dry_run: bool,
        if_version: Option<u64>,
    ) -> Result<Json<Tuned>, Problem> {
        tune = reason.into_iter().fold(tune, Tune::reason);
        tune = if_version.into_iter().fold(tune, Tune::if_version);
        tune = if dry_run { tune.dry_run() } else { tune };
        Ok(Json(
            self.manager
                .tune(&self.name, tune.actor(&self.actor))
                .await?,
        ))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct TuneForm {
    set: Pairs,
    reason: Option<String>,
    ttl: Option<Value>,
    guard: Option<Value>,
    #[serde(default)]
    dry_run: bool,
    if_version: Option<u64>,
}

impl Form for TuneForm {
    const ACTION: Action = Action::Tune;
    const FIELDS: &str =
        "`set` (an object), and optionally `reason`, `ttl`, `guard`, `dry_run` and `if_version`";
}

pub(super) async fn tune(attempt: Attempt<TuneForm>) -> Result<Json<Tuned>, Problem> {
    let form = &attempt.form;
    let period = |field, value: &Option<Value>| {
        let refuse = |why| {
            attempt.refuse(Problem::new(
                StatusCode::UNPROCESSABLE_ENTITY,
                format!("`{field}`: {why}"),
            ))
        };
        value
            .as_ref()
            .map(Duration::parse)
            .transpose()
            .map_err(refuse)
    };
    let mut tune = Tune::set_all(form.set.0.iter().cloned());
    tune = period("ttl", &form.ttl)?.into_iter().fold(tune, Tune::ttl);
    tune = period("guard", &form.guard)?
        .into_iter()
        .fold(tune, Tune::guard);
    attempt
        .submit(tune, form.reason.as_deref(), form.dry_run, form.if_version)
        .await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ResetForm {
    reason: Option<String>,
    #[serde(default)]
    dry_run: bool,
    if_version: Option<u64>,
}

impl Form for ResetForm {
    const ACTION: Action = Action::Reset;
    const FIELDS: &str = "at most `reason`, `dry_run` and `if_version`";
}

pub(super) async fn reset(attempt: Attempt<ResetForm>) -> Result<Json<Tuned>, Problem> {
    let form = &attempt.form;
    attempt
        .submit(
            Tune::reset(),
            form.reason.as_deref(),
            form.dry_run,
            form.if_version,
        )
        .await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RefreshForm {
    reason: Option<String>,
    #[serde(default)]
    dry_run: bool,
}

impl Form for RefreshForm {
    const ACTION: Action = Action::Refresh;
    const FIELDS: &str = "at most `reason` and `dry_run`";
}

pub(super) async fn refresh(attempt: Attempt<RefreshForm>) -> Result<Json<Value>, Problem> {
    let Attempt {
        manager,
        name,
        actor,
        form,
    } = &attempt;
    let view = manager
        .resource(name)
        .map_err(|error| attempt.refuse(error.into()))?;
    if !form.dry_run {
        manager
            .refresh_with_reason(name, actor, form.reason.as_deref())
            .await?;
    } else if !view.can_refresh() || view.state() != State::Running {
        let detail = format!("resource {name:?} has no running connections to replace");
        return Err(attempt.refuse(Problem::new(StatusCode::CONFLICT, detail)));
    }
    Ok(Json(
        json!({ "resource": name, "version": view.version(), "dry_run": form.dry_run }),
    ))
}
