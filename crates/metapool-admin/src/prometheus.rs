//! The manager's samples in Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::mem::discriminant;

use metapool_core::metrics::{BUCKET_BOUNDS, Figure, ResourceMetrics, Sample};

pub(crate) const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// The format wants all the series of one name together, under one header.
struct Family<'a> {
    first: &'a Sample,
    series: Vec<(&'a str, &'a Sample)>,
}

pub(crate) fn render(resources: &[ResourceMetrics]) -> String {
    let labels: Vec<_> = resources.iter().map(common_labels).collect();
    let mut families = BTreeMap::new();
    for (resource, labels) in resources.iter().zip(&labels) {
        for sample in resource.metrics.samples() {
            let family = families.entry(sample.name).or_insert(Family {
                first: sample,
                series: Vec::new(),
            });
            // One resource that reports a name as another kind must not spoil the scrape for all.
            if discriminant(&family.first.figure) == discriminant(&sample.figure) {
                family.series.push((labels, sample));
            }
        }
    }
    let mut text = String::new();
    families
        .values()
        .try_for_each(|family| family.write(&mut text))
        .expect("a String takes any text");
    text
}

impl Family<'_> {
    fn write(&self, out: &mut String) -> fmt::Result {
        let name = format!("metapool_{}", identifier(self.first.name));
        let (kind, bounds) = match self.first.figure {
            Figure::Gauge(_) => ("gauge", Vec::new()),
            Figure::Counter(_) => ("counter", Vec::new()),
            Figure::Histogram(_) => ("histogram", bucket_bounds()),
        };
        writeln!(
            out,
            "# HELP {name} {}",
            self.first.help.replace('\\', r"\\").replace('\n', r"\n")
        )?;
        writeln!(out, "# TYPE {name} {kind}")?;
        for &(common, sample) in &self.series {
            let extended = sample
                .label
                .map(|(key, value)| format!("{common},{}=\"{}\"", identifier(key), escape(value)));
            let labels = extended.as_deref().unwrap_or(common);
            match &sample.figure {
                Figure::Gauge(value) if value.is_infinite() => {
                    writeln!(
                        out,
                        "{name}{{{labels}}} {}Inf",
                        if *value < 0.0 { '-' } else { '+' }
                    )?;
                }
                Figure::Gauge(value) => writeln!(out, "{name}{{{labels}}} {value}")?,
                Figure::Counter(total) => writeln!(out, "{name}{{{labels}}} {total}")?,
                Figure::Histogram(seen) => {
                    let bucket = format!("{name}_bucket{{{labels},le=\"");
                    let mut count = 0_u64;
                    for (bound, within) in bounds.iter().zip(seen.buckets) {
                        count = count.saturating_add(within);
                        // Most of a scrape is these lines, so only the count is formatted.
                        out.extend([&*bucket, bound, "\"} "]);
                        writeln!(out, "{count}")?;
                    }
                    writeln!(out, "{name}_sum{{{labels}}} {}", seen.sum.as_secs_f64())?;
                    writeln!(out, "{name}_count{{{labels}}} {count}")?;
                }
            }
        }
        Ok(())
    }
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
