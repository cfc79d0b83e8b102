//! The parts of an error message.

use metapool_core::Problem;

/// Reading stops reporting here: more would help nobody, and each holds a path.
pub(crate) const MOST_PROBLEMS: usize = 100;

pub(crate) fn problem(
    source: Option<String>,
    path: &[String],
    message: impl Into<String>,
) -> Problem {
    let mut problem = Problem::new(path, message);
    problem.source = source;
    problem
}

/// The end of a message, naming the one of `known` that is most like `name`; empty if none is.
pub(crate) fn nearest<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> String {
    let fold = |text: &str| text.chars().take(128).collect::<String>().to_lowercase();
    let name = fold(name);
    known
        .map(|other| (strsim::jaro_winkler(&name, &fold(other)), other))
        .filter(|(likeness, _)| *likeness > 0.7)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, other)| format!("; the nearest is `{other}`"))
        .unwrap_or_default()
}
