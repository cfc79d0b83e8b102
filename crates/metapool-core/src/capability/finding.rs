use serde::Serialize;

use crate::Values;

/// How much a [`Finding`] hurts. Worse is greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Nobody is hurt yet.
    Notice,
    /// Callers are slowed.
    Warning,
    /// Callers are failing.
    Critical,
}

/// Something that is wrong with the service, with the evidence and the cure.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// How much it hurts.
    pub severity: Severity,
    /// The kind of fault, as a stable, hyphenated word for scripts: `pool-too-small`.
    pub kind: &'static str,
    /// The resource at fault.
    pub resource: String,
    /// What is wrong, in a sentence.
    pub summary: String,
    /// The figures that show it.
    pub evidence: Values,
    /// What to do, in a sentence.
    pub fix: String,
    /// The tune of `resource` that would fix it; empty if none would.
    pub tune: Values,
    /// The code that would have to change.
    pub location: Option<String>,
}

impl Finding {
    /// A finding without evidence, tune or location yet.
    pub fn new(
        severity: Severity,
        kind: &'static str,
        resource: impl Into<String>,
        summary: impl Into<String>,
        fix: impl Into<String>,
    ) -> Self {
        Self {
            severity,
            kind,
            resource: resource.into(),
            summary: summary.into(),
            evidence: Values::new(),
            fix: fix.into(),
            tune: Values::new(),
            location: None,
        }
    }
}
