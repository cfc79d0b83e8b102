use std::cell::Cell;

use crate::ledger::Ticket;

thread_local! {
    static CURRENT: Cell<Option<Frame>> = const { Cell::new(None) };
}

/// Tells an executor which job, if any, is calling it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Frame {
    pub(crate) group: u64,
    pub(crate) engine: u64,
    pub(crate) ticket: Ticket,
    /// Whether the job is a blocking one, which never runs on an async worker thread.
    pub(crate) blocking: bool,
}

impl Frame {
    pub(crate) fn current() -> Option<Self> {
        CURRENT.get()
    }

    /// Calls `run` as this job. It must not unwind.
    pub(super) fn scope<T>(self, run: impl FnOnce() -> T) -> T {
        let outer = CURRENT.replace(Some(self));
        let output = run();
        CURRENT.set(outer);
        output
    }
}
