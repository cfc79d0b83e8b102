//! Figures that resources keep for themselves and report when asked.

mod histogram;
pub(crate) mod publish;

pub use histogram::{BUCKET_BOUNDS, BUCKETS, Distribution, Histogram, bucket_of};

use std::sync::Arc;

/// Reports a resource's current figures.
pub trait MetricsSource: Send + Sync {
    /// Adds each figure to `metrics`, from memory: no I/O and no waiting behind traffic.
    ///
    /// The manager adds the `resource.*` series itself, so the default reports nothing.
    fn collect(&self, metrics: &mut Metrics) {
        let _ = metrics;
    }
}

/// The figures of one resource.
///
/// Names are dotted and leave out the `metapool.` prefix; a counter's ends in `.total` and a
/// histogram's in `.seconds`. Names and labels are `'static`, which keeps users' text out of them.
#[derive(Clone, Debug, Default)]
pub struct Metrics {
    samples: Vec<Sample>,
}

impl Metrics {
    /// Reports a level.
    pub fn gauge(&mut self, name: &'static str, help: &'static str, value: f64) -> &mut Sample {
        self.push(name, help, Figure::Gauge(value))
    }

    /// Reports a count since the resource was built.
    pub fn counter(&mut self, name: &'static str, help: &'static str, total: u64) -> &mut Sample {
        self.push(name, help, Figure::Counter(total))
    }

    /// Reports the durations seen since the resource was built.
    pub fn histogram(
        &mut self,
        name: &'static str,
        help: &'static str,
        seen: Distribution,
    ) -> &mut Sample {
        self.push(name, help, Figure::Histogram(Box::new(seen)))
    }

    /// Every figure, in the order reported.
    pub fn samples(&self) -> &[Sample] {
        &self.samples
    }

    /// The gauge or counter `name`, summed over its labels; of a histogram, its count.
    pub fn value(&self, name: &str) -> Option<f64> {
        let samples = self.samples.iter().filter(|sample| sample.name == name);
        let values = samples.map(|sample| match &sample.figure {
            Figure::Gauge(value) => *value,
            Figure::Counter(total) => *total as f64,
            Figure::Histogram(seen) => seen.count() as f64,
        });
        values.reduce(|sum, value| sum + value)
    }

    /// The histogram `name`.
    pub fn distribution(&self, name: &str) -> Option<&Distribution> {
        self.samples.iter().find_map(|sample| match &sample.figure {
            Figure::Histogram(seen) if sample.name == name => Some(&**seen),
            _ => None,
        })
    }

    fn push(&mut self, name: &'static str, help: &'static str, figure: Figure) -> &mut Sample {
        let index = self.samples.len();
        self.samples.push(Sample {
            name,
            help,
            label: None,
            figure,
        });
        &mut self.samples[index]
    }
}

/// One series of one resource.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Sample {
    /// The dotted name, without the `metapool.` prefix.
    pub name: &'static str,
    /// A sentence that says what it counts.
    pub help: &'static str,
    /// A label beyond the resource's name and type, as key and value.
    pub label: Option<(&'static str, &'static str)>,
    /// The figure.
    pub figure: Figure,
}

impl Sample {
    /// Splits the series by one more label, such as the reason for a discard.
    pub fn label(&mut self, key: &'static str, value: &'static str) {
        self.label = Some((key, value));
    }
}

/// The value of a [`Sample`].
#[derive(Clone, Debug)]
pub enum Figure {
    /// A level.
    Gauge(f64),
    /// A count that only goes up.
    Counter(u64),
    /// Durations, in buckets.
    Histogram(Box<Distribution>),
}

/// The figures of one resource, with the two labels that all its series carry.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ResourceMetrics {
    /// The `metapool.resource` label.
    pub name: Arc<str>,
    /// The `metapool.type` label.
    pub resource_type: Arc<str>,
    /// The figures.
    pub metrics: Metrics,
}
