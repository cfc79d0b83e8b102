//! The series that every resource has, and the bridge to the application's recorder.

use std::collections::HashMap;
use std::time::Duration;

use metrics::{Key, Label, Level, Metadata, Unit};

use super::{BUCKET_BOUNDS, Distribution, Figure, Metrics, ResourceMetrics};
use crate::Status;
use crate::manager::{Entry, contain};

/// About the most samples that one histogram gives the recorder at a time; recorders store each one.
const SAMPLE: u64 = 256;
const METADATA: Metadata<'static> = Metadata::new("metapool", Level::INFO, None);

type Series = (&'static str, Option<(&'static str, &'static str)>);

/// What the recorder has been given of each histogram.
#[derive(Default)]
pub(crate) struct Published(HashMap<Series, Distribution>);

/// The figures that take a call into the resource's own code.
pub(crate) fn own_figures(entry: &Entry) -> Metrics {
    let mut metrics = Metrics::default();
    if let Some(capacity) = entry.resource.managed.capacity() {
        let usage = capacity.usage();
        metrics.gauge(
            "resource.limit",
            "The limit on how much may be in use.",
            usage.limit as f64,
        );
        metrics.gauge(
            "resource.in.use",
            "How much is in use.",
            usage.in_use as f64,
        );
        metrics.gauge(
            "resource.waiting",
            "Callers or jobs that are waiting.",
            usage.waiting as f64,
        );
        metrics.histogram(
            "resource.wait.seconds",
            "How long callers waited to be admitted.",
            usage.wait,
        );
        metrics.histogram(
            "resource.hold.seconds",
            "How long callers held what they took.",
            usage.hold,
        );
        metrics.counter(
            "resource.timeouts.total",
            "Callers whose wait ran out.",
            usage.timeouts,
        );
        metrics.counter(
            "resource.rejected.total",
            "Callers refused without waiting.",
            usage.rejected,
        );
        metrics.counter(
            "resource.leaks.total",
            "Holds that outlasted the leak threshold.",
            usage.leaks,
        );
    }
    entry.resource.managed.collect(&mut metrics);
    metrics
}

/// Adds what the manager knows to `metrics`, and gives it all to the recorder.
pub(crate) fn publish(entry: &Entry, mut metrics: Metrics) -> ResourceMetrics {
    let health = match entry.health().status {
        Status::Up => 1.0,
        Status::Degraded => 0.5,
        Status::Down => 0.0,
    };
    metrics.gauge(
        "resource.health",
        "1 when up, 0.5 when degraded, 0 when down.",
        health,
    );
    metrics.counter(
        "resource.tunes.total",
        "Changes applied to its settings.",
        entry.ledger.lock().version,
    );
    // The recorder is the application's, and this runs in the tasks that sample health and drain.
    if let Err(fault) = contain(|| record(entry, &metrics)) {
        tracing::warn!(resource = &*entry.name, "the metrics recorder {fault}");
    }
    ResourceMetrics {
        name: entry.name.clone(),
        resource_type: entry.resource_type.clone(),
        metrics,
    }
}

/// Handles are looked up each time: one made before the recorder was installed would stay a no-op.
fn record(entry: &Entry, metrics: &Metrics) {
    let mut published = entry.published.lock();
    let common = [
        Label::new("metapool.resource", entry.name.clone()),
        Label::new("metapool.type", entry.resource_type.clone()),
    ];
    metrics::with_recorder(|recorder| {
        for sample in metrics.samples() {
            let extra = sample
                .label
                .map(|(key, value)| Label::from_static_parts(key, value));
            let labels: Vec<_> = common.iter().cloned().chain(extra).collect();
            let key = Key::from_parts(
                std::sync::Arc::<str>::from(["metapool.", sample.name].concat()),
                labels,
            );
            match &sample.figure {
                Figure::Gauge(value) => {
                    recorder.describe_gauge(key.name_shared(), None, sample.help.into());
                    recorder.register_gauge(&key, &METADATA).set(*value);
                }
                Figure::Counter(total) => {
                    recorder.describe_counter(key.name_shared(), None, sample.help.into());
                    recorder.register_counter(&key, &METADATA).absolute(*total);
                }
                Figure::Histogram(seen) => {
                    recorder.describe_histogram(
                        key.name_shared(),
                        Some(Unit::Seconds),
                        sample.help.into(),
                    );
                    let histogram = recorder.register_histogram(&key, &METADATA);
                    let given = published.0.entry((sample.name, sample.label)).or_default();
                    if seen.count() > given.count() {
                        thinned(&seen.since(given))
                            .for_each(|(value, times)| histogram.record_many(value, times));
                        *given = (**seen).clone();
                    }
                }
            }
        }
    });
}

/// A bounded sample with the shape of `fresh`, as values in seconds and their counts. Rounding up
/// keeps a rare slow call in it.
fn thinned(fresh: &Distribution) -> impl Iterator<Item = (f64, usize)> {
    let (step, mean) = (
        fresh.count().div_ceil(SAMPLE).max(1),
        fresh.mean().unwrap_or_default(),
    );
    let lowers = std::iter::once(Duration::ZERO).chain(BUCKET_BOUNDS);
    let uppers = BUCKET_BOUNDS.into_iter().chain([Duration::from_secs(90)]);
    fresh
        .buckets
        .iter()
        .zip(lowers.zip(uppers))
        .filter(|(count, _)| **count > 0)
        .map(move |(count, (lower, upper))| {
            let value = if (lower..=upper).contains(&mean) {
                mean
            } else {
                (lower + upper) / 2
            };
            (value.as_secs_f64(), count.div_ceil(step) as usize)
        })
}
