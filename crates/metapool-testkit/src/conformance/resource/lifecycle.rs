//! Start, stop, health and metrics.

use std::collections::HashSet;
use std::time::Duration;

use metapool_core::metrics::Figure;
use metapool_core::{AnyResource, ManagedResource, Metrics, Status};
use tokio::runtime::Handle;
use tokio::time::timeout;

use super::ResourceSuite;
use super::trial::{Trial, Twist};
use crate::within;

/// What should happen at once is given this long, for a loaded machine's sake.
pub(super) const PROMPT: Duration = Duration::from_secs(10);

pub(super) fn needs_no_runtime_before_start(resource: &AnyResource) {
    observe(resource.managed());
    resource.managed().force_close();
}

pub(super) async fn starts_healthy_and_stops_clean(suite: &ResourceSuite) {
    healthy_then_stop(Trial::running(suite).await).await;
}

pub(super) async fn starts_again_after_a_cancelled_start(suite: &ResourceSuite) {
    let twist = Twist {
        cancel_first_start: true,
        ..Twist::default()
    };
    healthy_then_stop(Trial::new(suite, twist).start().await).await;
}

async fn healthy_then_stop(trial: Trial) {
    within(PROMPT, "its health is up", async || {
        trial.managed().health().status == Status::Up
    })
    .await;
    if trial.managed().occupy().is_some() {
        drop(
            trial
                .occupy()
                .await
                .expect("a running resource must give a slot"),
        );
    }
    if let Some(refresh) = trial.managed().refresh() {
        refresh
            .refresh()
            .await
            .expect("a healthy resource must refresh");
    }
    timeout(PROMPT, trial.stop_clean())
        .await
        .expect("with nothing held, the stop must not wait for its deadline");
    observe(trial.managed());
}

pub(super) async fn refuses_work_unless_running(suite: &ResourceSuite) {
    let refuses = async |trial: &Trial| matches!(timeout(PROMPT, trial.occupy()).await, Ok(Err(_)));
    let trial = Trial::new(suite, Twist::default());
    assert!(
        refuses(&trial).await,
        "before start, a caller must be refused at once"
    );
    let trial = trial.start().await;
    trial.stop_clean().await;
    assert!(
        refuses(&trial).await,
        "after stop, a caller must be refused at once"
    );
}

pub(super) async fn leaves_no_task_behind(suite: &ResourceSuite) {
    let tasks = || Handle::current().metrics().num_alive_tasks();
    let trial = Trial::new(suite, Twist::default());
    assert_eq!(tasks(), 0, "nothing may be spawned before start");
    let trial = trial.start().await;
    drop(trial.occupy().await);
    trial.stop_clean().await;
    drop(trial);
    within(PROMPT, "every task that it spawned has ended", async || {
        tasks() == 0
    })
    .await;
}

pub(super) async fn reports_sound_metrics(suite: &ResourceSuite) {
    let trial = Trial::running(suite).await;
    let slot = trial.occupy().await;
    let busy = observe(trial.managed());
    drop(slot);
    trial.stop_clean().await;
    let stopped = observe(trial.managed());
    for sample in busy
        .samples()
        .iter()
        .filter(|sample| !matches!(sample.figure, Figure::Gauge(_)))
    {
        let name = sample.name;
        let fell = stopped
            .value(name)
            .is_some_and(|later| Some(later) < busy.value(name));
        assert!(!fell, "the count `{name}` went down");
    }
}

/// Makes the calls that must work in every state, and checks the form of the metrics.
pub(super) fn observe(resource: &dyn ManagedResource) -> Metrics {
    assert!(
        !resource.health().reason.is_empty(),
        "health needs a reason"
    );
    drop((
        resource.findings(),
        resource.capacity().map(|it| (it.usage(), it.holders())),
    ));
    let mut metrics = Metrics::default();
    resource.collect(&mut metrics);
    let mut seen = HashSet::new();
    for sample in metrics.samples() {
        let name = sample.name;
        let plain = name
            .chars()
            .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '.' || c == '_');
        assert!(
            plain && !name.starts_with("metapool."),
            "`{name}` must be lower case and dotted, without the prefix"
        );
        assert!(
            seen.insert((name, sample.label)),
            "`{name}` is reported twice"
        );
        match sample.figure {
            Figure::Gauge(level) => assert!(level.is_finite(), "the gauge `{name}` is {level}"),
            Figure::Counter(_) => assert!(
                name.ends_with(".total"),
                "the counter `{name}` must end in `.total`"
            ),
            Figure::Histogram(_) => assert!(
                name.ends_with(".seconds"),
                "the histogram `{name}` must end in `.seconds`"
            ),
        }
    }
    metrics
}
