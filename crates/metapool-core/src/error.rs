//! The errors of declaring, finding and starting resources.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::settings::format_duration;

/// Any error, as a resource or its backend reports it.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// A backend's error, shared by all the callers that it affects.
pub type SharedError = Arc<dyn std::error::Error + Send + Sync>;

/// An error of the [`ResourceManager`](crate::ResourceManager).
#[derive(Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A declaration is wrong.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// No resource has this name.
    #[error("no resource is named {name:?}{}", nearest.as_ref().map(|it| format!("; the nearest is {it:?}")).unwrap_or_default())]
    NotFound {
        /// The name that was asked for.
        name: String,
        /// The most similar name that exists.
        nearest: Option<String>,
    },
    /// The resource is not of the type, or lacks the capability, that was asked for.
    #[error("resource {name:?} is {found}, not {wanted}")]
    WrongType {
        /// The resource.
        name: String,
        /// What was asked for.
        wanted: String,
        /// What it is.
        found: String,
    },
    /// Another resource has this name.
    #[error("a resource named {0:?} already exists")]
    Duplicate(String),
    /// A resource depends on one that cannot be used.
    #[error("resource {name:?} has a bad dependency: {cause}")]
    Dependency {
        /// The dependant.
        name: String,
        /// What is wrong with the dependency.
        cause: Box<Error>,
    },
    /// Resources depend on each other. The first name is repeated at the end.
    #[error("resources depend on each other: {}", .0.join(" -> "))]
    Cycle(Vec<String>),
    /// A resource failed to start or to refresh.
    #[error("resource {name:?} failed to {action}: {}", describe(&**cause))]
    Failed {
        /// The resource.
        name: String,
        /// `start` or `refresh`.
        action: &'static str,
        /// The resource's own error.
        #[source]
        cause: SharedError,
    },
    /// A resource did not start within its `start-timeout`.
    #[error("resource {name:?} did not start within {}{}", format_duration(*timeout), reason.as_ref().map(|it| format!(": {it}")).unwrap_or_default())]
    StartTimeout {
        /// The resource.
        name: String,
        /// The time that it had.
        timeout: Duration,
        /// What its health said at that moment, if it was not up.
        reason: Option<String>,
    },
    /// A resource cannot be removed while another depends on it.
    #[error("resource {name:?} cannot be removed, because {dependant:?} depends on it")]
    InUse {
        /// The resource.
        name: String,
        /// One that needs it.
        dependant: String,
    },
    /// The manager or the resource is in the wrong state for the call.
    #[error("{0}")]
    WrongState(&'static str),
    /// Shutdown has begun, and it is final.
    #[error("the manager has been shut down")]
    ShutDown,
}

/// Everything that is wrong with a declaration, or with a file of them.
#[derive(Clone, PartialEq, Eq)]
pub struct ConfigError {
    problems: Vec<Problem>,
}

/// One mistake in a declaration.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Problem {
    /// The file, or the environment variable, that the value came from.
    pub source: Option<String>,
    /// The way to the key. From a builder or a factory, it starts with the resource's name.
    pub path: Vec<String>,
    /// What is wrong.
    pub message: String,
}

impl Problem {
    /// A problem at `path`.
    pub fn new(
        path: impl IntoIterator<Item = impl Into<String>>,
        message: impl Into<String>,
    ) -> Self {
        Self {
            source: None,
            path: path.into_iter().map(Into::into).collect(),
            message: message.into(),
        }
    }
}

impl ConfigError {
    /// An error about one key of one resource.
    pub fn new(resource: &str, key: &str, message: impl Into<String>) -> Self {
        Problem::new([resource, key], message).into()
    }

    /// Fails if there are any `problems`.
    pub fn check(problems: impl IntoIterator<Item = Problem>) -> Result<(), Self> {
        let problems: Vec<_> = problems.into_iter().collect();
        if problems.is_empty() {
            Ok(())
        } else {
            Err(Self { problems })
        }
    }

    /// The problems; there is at least one.
    pub fn problems(&self) -> &[Problem] {
        &self.problems
    }

    /// Takes the problems, to place them in a file or join them with others.
    pub fn into_problems(self) -> Vec<Problem> {
        self.problems
    }
}

impl From<Problem> for ConfigError {
    fn from(problem: Problem) -> Self {
        Self {
            problems: vec![problem],
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(source) = &self.source {
            write!(f, "{source}: ")?;
        }
        if !self.path.is_empty() {
            write!(f, "{}: ", one_line(&self.path.join(".")))?;
        }
        f.write_str(&one_line(&self.message))
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let [problem] = &*self.problems {
            return problem.fmt(f);
        }
        write!(f, "{} problems in the configuration:", self.problems.len())?;
        self.problems
            .iter()
            .try_for_each(|problem| write!(f, "\n  {problem}"))
    }
}

impl std::error::Error for ConfigError {}

// These two usually end a `main`, which prints the `Debug` form: make that the readable one.
impl fmt::Debug for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// An error and its causes on one line, leaving out those that it already quotes.
pub fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()).take(16) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    one_line(&text)
}

/// The message of a caught panic.
pub fn panic_message(panic: &(dyn std::any::Any + Send)) -> String {
    let text = panic
        .downcast_ref::<String>()
        .map(String::as_str)
        .or(panic.downcast_ref::<&str>().copied());
    one_line(text.unwrap_or("no message"))
}

/// Escapes control characters, so that text cannot forge a log line or drive a terminal.
pub fn one_line(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() {
            line.extend(c.escape_default())
        } else {
            line.push(c)
        }
    }
    line
}
