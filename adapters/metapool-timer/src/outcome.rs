//! How a run ended.

use std::ops::ControlFlow;

use metapool_core::{BoxError, JobError, SharedError};

/// How one run of a timer's job ended.
pub type RunResult = Result<(), RunError>;

/// Why a run failed. A periodic job goes on after any of these.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RunError {
    /// The job returned this error.
    #[error(transparent)]
    Failed(SharedError),
    /// The job panicked, or its executor dropped it.
    #[error(transparent)]
    Job(JobError),
}

/// What a timer's job may return: `()`, a [`ControlFlow`] whose `Break` ends the series, or a
/// `Result` of either.
pub trait Outcome {
    /// Whether the series goes on, or the run's error.
    fn into_flow(self) -> Result<ControlFlow<()>, BoxError>;
}

impl Outcome for () {
    fn into_flow(self) -> Result<ControlFlow<()>, BoxError> {
        Ok(ControlFlow::Continue(()))
    }
}

impl Outcome for ControlFlow<()> {
    fn into_flow(self) -> Result<ControlFlow<()>, BoxError> {
        Ok(self)
    }
}

impl<T: Outcome, E: Into<BoxError>> Outcome for Result<T, E> {
    fn into_flow(self) -> Result<ControlFlow<()>, BoxError> {
        self.map_err(Into::into)?.into_flow()
    }
}
