use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

#[derive(Clone, Debug)]
pub(crate) enum Key {
    Single(Arc<str>),
    Serial(Arc<str>),
}

impl Key {
    pub(crate) fn name(&self) -> &Arc<str> {
        let (Self::Single(name) | Self::Serial(name)) = self;
        name
    }
}

/// How a job is to be queued, for [`submit_with`](crate::Executor::submit_with).
///
/// A job has at most one key. Keys are compared as text, and one executor has one set of them.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct JobOptions {
    pub(crate) key: Option<Key>,
    pub(crate) priority: bool,
    pub(crate) transfer: bool,
    pub(crate) timeout: Option<Duration>,
}

impl JobOptions {
    /// The options of an ordinary job.
    pub const fn new() -> Self {
        Self {
            key: None,
            priority: false,
            transfer: false,
            timeout: None,
        }
    }

    /// Skips the job while another with this key is queued or running. The submitter gets it back,
    /// with [`SubmitErrorKind::Duplicate`](crate::SubmitErrorKind::Duplicate).
    pub fn single(mut self, key: impl Display) -> Self {
        self.key = Some(Key::Single(key.to_string().into()));
        self
    }

    /// Runs the jobs with this key one at a time, in the order submitted. Those that wait hold a
    /// queue place but no worker.
    ///
    /// A job must not wait for a later job of its own key, which cannot start before it ends.
    pub fn serial(mut self, key: impl Display) -> Self {
        self.key = Some(Key::Serial(key.to_string().into()));
        self
    }

    /// Goes ahead of every job without priority, except the earlier ones of its own key.
    pub fn priority(mut self) -> Self {
        self.priority = true;
        self
    }

    /// Makes the submission return only once a worker has the job. If none takes it within the
    /// timeout, the job is handed back.
    pub fn transfer(mut self) -> Self {
        self.transfer = true;
        self
    }

    /// How long this submission may wait, in place of the executor's `submit-timeout`.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Whether the job simply joins the back of the queue.
    pub(crate) fn is_plain(&self) -> bool {
        self.key.is_none() && !self.priority && !self.transfer
    }
}
