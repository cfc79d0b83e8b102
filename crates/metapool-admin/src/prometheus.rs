//! The manager's samples in Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::mem::discriminant;

use metapool_core::metrics::{BUCKET_BOUNDS, Figure, ResourceMetrics, Sample};

pub(crate) const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// The figures of one scrape, to be written a series at a time.
pub(crate) struct Scrape {
    resources: Vec<ResourceMetrics>,
    /// The two labels of each resource, as text.
    labels: Vec<String>,
    bounds: Vec<String>,
}

/// Where a [`Scrape`] keeps one series.
pub(crate) struct Series {
    resource: usize,
    sample: usize,
    first_of_its_name: bool,
}

impl Scrape {
    pub(crate) fn new(resources: Vec<ResourceMetrics>) -> Self {
        Self {
            labels: resources.iter().map(common_labels).collect(),
            bounds: bucket_bounds(),
            resources,
        }
    }

    /// Every series, with those of one name together, as the format wants them.
    pub(crate) fn series(&self) -> impl Iterator<Item = Series> + use<> {
        let mut families = BTreeMap::new();
        for (resource, figures) in self.resources.iter().enumerate() {
            for (sample, Sample { name, figure, .. }) in
                figures.metrics.samples().iter().enumerate()
            {
                let kind = discriminant(figure);
                let (first_kind, family) = families.entry(*name).or_insert((kind, Vec::new()));
                // One resource that reports a name as another kind must not spoil the scrape for all.
                if kind == *first_kind {
                    family.push(Series {
                        resource,
                        sample,
                        first_of_its_name: family.is_empty(),
                    });
                }
            }
        }
        families.into_values().flat_map(|(_, family)| family)
    }

    pub(crate) fn write(&self, series: &Series, out: &mut String) -> fmt::Result {
        let sample = &self.resources[series.resource].metrics.samples()[series.sample];
        let name = ["metapool_", &identifier(sample.name)].concat();
        if series.first_of_its_name {
            write_header(&name, sample, out)?;
        }
        let common = &self.labels[series.resource];
        let extended = sample
            .label
            .map(|(key, value)| format!("{common},{}=\"{}\"", identifier(key), escape(value)));
        let labels = extended.as_deref().unwrap_or(common);
        match &sample.figure {
            Figure::Gauge(value) if value.is_infinite() => {
                let sign = if *value < 0.0 { '-' } else { '+' };
                writeln!(out, "{name}{{{labels}}} {sign}Inf")
            }
            Figure::Gauge(value) => writeln!(out, "{name}{{{labels}}} {value}"),
            Figure::Counter(total) => writeln!(out, "{name}{{{labels}}} {total}"),
            Figure::Histogram(seen) => {
                let bucket = format!("{name}_bucket{{{labels},le=\"");
                let mut count = 0_u64;
                for (bound, within) in self.bounds.iter().zip(seen.buckets) {
                    count = count.saturating_add(within);
                    // Most of a scrape is these lines, so only the count is formatted.
                    out.extend([&*bucket, bound, "\"} "]);
                    writeln!(out, "{count}")?;
                }
                writeln!(out, "{name}_sum{{{labels}}} {}", seen.sum.as_secs_f64())?;
                writeln!(out, "{name}_count{{{labels}}} {count}")
            }
        }
    }
}

fn write_header(name: &str, sample: &Sample, out: &mut String) -> fmt::Result {
    let help = sample.help.replace('\\', r"\\").replace('\n', r"\n");
    let kind = match sample.figure {
        Figure::Gauge(_) => "gauge",
        Figure::Counter(_) => "counter",
        Figure::Histogram(_) => "histogram",
    };
    writeln!(out, "# HELP {name} {help}\n# TYPE {name} {kind}")
}

fn bucket_bounds() -> Vec<String> {
    BUCKET_BOUNDS
        .iter()
        .map(|bound| bound.as_secs_f64().to_string())
        .chain(["+Inf".to_owned()])
        .collect()
}

fn common_labels(resource: &ResourceMetrics) -> String {
    format!(
        "metapool_resource=\"{}\",metapool_type=\"{}\"",
        escape(&resource.name),
        escape(&resource.resource_type)
    )
}

fn identifier(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

fn escape(value: &str) -> String {
    value
        .replace('\\', r"\\")
        .replace('"', "\\\"")
        .replace('\n', r"\n")
}
