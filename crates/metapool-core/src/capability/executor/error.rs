//! Why a job was not accepted, and why an accepted one gave no result.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

/// Why an accepted job gave no result.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum JobError {
    /// It panicked, with this message.
    #[error("the job panicked: {0}")]
    Panicked(Arc<str>),
    /// It was cancelled through its handle.
    #[error("the job was cancelled")]
    Cancelled,
    /// A newer job took its place, under the `discard-oldest` policy.
    #[error("the job was discarded to make room for a newer one")]
    Discarded,
    /// It was unfinished when its executor stopped.
    #[error("the job was abandoned when its executor stopped")]
    Abandoned,
}

/// Why a job was not accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SubmitErrorKind {
    /// There was no room, and no waiting for it.
    Full,
    /// There was no room, or no worker for a transfer, for as long as the submitter would wait.
    TimedOut,
    /// A job with the same key has not finished.
    Duplicate,
    /// The resource has not started.
    NotStarted,
    /// The resource is draining or has stopped.
    Closed,
}

/// A job was not accepted. The message says by whom, why, and under what load.
#[derive(Clone, Debug)]
pub struct SubmitError {
    resource: Arc<str>,
    kind: SubmitErrorKind,
    waited: Duration,
    /// Running, the limit, and queued.
    load: Option<[usize; 3]>,
}

impl SubmitError {
    /// A refusal by the resource named `resource`.
    pub fn new(resource: Arc<str>, kind: SubmitErrorKind) -> Self {
        Self {
            resource,
            kind,
            waited: Duration::ZERO,
            load: None,
        }
    }

    /// Adds how many jobs were running, of how many allowed, and how many were queued.
    #[must_use]
    pub fn with_load(mut self, running: usize, limit: usize, queued: usize) -> Self {
        self.load = Some([running, limit, queued]);
        self
    }

    /// Adds how long the submitter waited.
    #[must_use]
    pub fn after(mut self, waited: Duration) -> Self {
        self.waited = waited;
        self
    }

    /// What went wrong.
    pub fn kind(&self) -> SubmitErrorKind {
        self.kind
    }

    /// The name of the resource that refused.
    pub fn resource(&self) -> &str {
        &self.resource
    }
}

impl fmt::Display for SubmitError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "resource {:?} ", self.resource)?;
        match self.kind {
            SubmitErrorKind::Full => f.write_str("is full")?,
            SubmitErrorKind::TimedOut => write!(f, "was still busy after {:.1?}", self.waited)?,
            SubmitErrorKind::Duplicate => return f.write_str("already has a job with this key"),
            SubmitErrorKind::NotStarted => {
                return f.write_str("has not started; call `start` on its manager first");
            }
            SubmitErrorKind::Closed => return f.write_str("is closed"),
        }
        match self.load {
            Some([running, limit, queued]) => {
                write!(f, " ({running} of {limit} running, {queued} queued)")
            }
            None => Ok(()),
        }
    }
}

impl std::error::Error for SubmitError {}

/// A [`SubmitError`] together with the job, which has not run.
///
/// It is `Send + Sync` even for a job that is only `Send`, so `?` turns it into any boxed error.
pub struct Rejected<J>(Box<(SubmitError, Mutex<J>)>);

impl<J> Rejected<J> {
    /// Hands `job` back with the reason.
    pub fn new(job: J, error: SubmitError) -> Self {
        Self(Box::new((error, Mutex::new(job))))
    }

    /// What went wrong.
    pub fn kind(&self) -> SubmitErrorKind {
        self.0.0.kind
    }

    /// The job, to be run elsewhere or submitted again.
    pub fn into_job(self) -> J {
        self.0.1.into_inner()
    }

    /// The reason alone.
    pub fn into_error(self) -> SubmitError {
        self.0.0
    }
}

impl<J> From<Rejected<J>> for SubmitError {
    fn from(rejected: Rejected<J>) -> Self {
        rejected.into_error()
    }
}

impl<J> fmt::Debug for Rejected<J> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Rejected").field(&self.0.0).finish()
    }
}

impl<J> fmt::Display for Rejected<J> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.0.fmt(f)
    }
}

impl<J> std::error::Error for Rejected<J> {}
