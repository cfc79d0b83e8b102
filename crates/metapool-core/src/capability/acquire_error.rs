use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use crate::{Holder, SharedError, describe};

/// Why a pool or a limit did not admit a caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum AcquireErrorKind {
    /// Everything was in use for as long as the caller would wait.
    Busy,
    /// `max-waiters` callers were already waiting.
    QueueFull,
    /// The backend refuses or fails.
    Down,
    /// The backend does not answer in time.
    Unresponsive,
    /// The request could never be met, whatever the load.
    TooLarge,
    /// The resource has not started.
    NotStarted,
    /// The resource is draining or has stopped.
    Closed,
}

impl fmt::Display for AcquireErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Busy => "is busy",
            Self::QueueFull => "has too many callers waiting",
            Self::Down => "is down",
            Self::Unresponsive => "is unresponsive",
            Self::TooLarge => "cannot grant that much",
            Self::NotStarted => "has not started; call `start` on its manager first",
            Self::Closed => "is closed",
        })
    }
}

/// The facts of an [`AcquireError`], which dereferences to them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Refusal {
    /// The resource's name.
    pub resource: Arc<str>,
    /// What went wrong.
    pub kind: AcquireErrorKind,
    /// How long the caller waited.
    pub waited: Duration,
    /// The limit.
    pub limit: u64,
    /// How much was in use.
    pub in_use: u64,
    /// How many callers were waiting.
    pub waiting: u64,
    /// The oldest few holders.
    pub holders: Vec<Holder>,
    /// The backend's last error, if it has been failing.
    pub cause: Option<SharedError>,
}

impl Refusal {
    /// A refusal with no figures yet. Set them, then convert it `into` the error.
    pub fn new(resource: Arc<str>, kind: AcquireErrorKind) -> Self {
        Self {
            resource,
            kind,
            waited: Duration::ZERO,
            limit: 0,
            in_use: 0,
            waiting: 0,
            holders: Vec::new(),
            cause: None,
        }
    }
}

/// A caller was not admitted. The message is a diagnosis: who, why, the counts and the cause.
#[derive(Clone, Debug)]
pub struct AcquireError(Box<Refusal>);

impl AcquireError {
    /// What went wrong.
    pub fn kind(&self) -> AcquireErrorKind {
        self.0.kind
    }
}

impl From<Refusal> for AcquireError {
    fn from(refusal: Refusal) -> Self {
        Self(Box::new(refusal))
    }
}

impl Deref for AcquireError {
    type Target = Refusal;

    fn deref(&self) -> &Refusal {
        &self.0
    }
}

impl fmt::Display for AcquireError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Refusal {
            resource,
            kind,
            waited,
            limit,
            in_use,
            waiting,
            holders,
            cause,
        } = &*self.0;
        write!(f, "resource {resource:?} {kind}")?;
        if !matches!(
            kind,
            AcquireErrorKind::NotStarted | AcquireErrorKind::Closed
        ) {
            write!(
                f,
                " (waited {waited:.1?}; {in_use} of {limit} in use, {waiting} waiting)"
            )?;
        }
        if let Some(cause) = cause {
            write!(f, "; last backend error: {}", describe(&**cause))?;
        }
        for (index, holder) in holders.iter().enumerate() {
            write!(
                f,
                "{} {holder}",
                if index == 0 { "; held longest by" } else { "," }
            )?;
        }
        Ok(())
    }
}

impl std::error::Error for AcquireError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.cause.as_deref().map(|cause| cause as _)
    }
}
