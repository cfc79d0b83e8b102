//! Keeps a panic or a blocked thread in one resource's code from harming the manager.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::oneshot;
use tokio::task::{JoinError, JoinHandle};
use tokio::time::timeout;

use crate::panic_message;

/// How long code that should have ended is waited for, before it is taken to block its thread.
pub(super) const BLOCKED: Duration = Duration::from_millis(100);
const PULSE: Duration = Duration::from_millis(20);

/// Calls into a resource, and turns its panic into words.
pub(crate) fn contain<T>(call: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(call))
        .map_err(|panic| format!("panicked: {}", panic_message(&*panic)))
}

pub(super) fn explain(fault: JoinError) -> String {
    match fault.try_into_panic() {
        Ok(panic) => format!("panicked: {}", panic_message(&*panic)),
        Err(_) => "was cancelled with the runtime".to_owned(),
    }
}

/// Aborts `task` and waits until its future has been dropped; `None` if it is blocking its thread.
/// The task may have finished in the meantime.
pub(super) async fn cancel<T>(task: JoinHandle<T>) -> Option<Result<T, JoinError>> {
    task.abort();
    timeout(BLOCKED, task).await.ok()
}

/// Makes a call that may never return on a thread of its own, and waits a moment for it.
pub(super) async fn aside<T: Send + 'static>(
    call: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    let (runtime, (answer, answered)) = (Handle::current(), oneshot::channel());
    let run = move || {
        let _runtime = runtime.enter();
        drop(answer.send(call()));
    };
    thread("metapool-aside").spawn(run).ok()?;
    timeout(BLOCKED, answered).await.ok()?.ok()
}

/// Keeps timers firing for as long as it lives, even if a task blocks its worker.
///
/// On a quiet runtime one worker watches the timers and the others sleep. If that one blocks, no
/// timeout fires until something from outside wakes another (tokio-rs/tokio#4730).
pub(super) struct Pulse {
    _until_dropped: mpsc::Sender<()>,
}

impl Pulse {
    pub(super) fn start() -> Self {
        let (runtime, (sender, ended)) = (Handle::current(), mpsc::channel());
        if runtime.runtime_flavor() == RuntimeFlavor::MultiThread {
            // Not on the blocking pool, whose last thread the resource may need. With no thread to
            // be had, going on without a pulse is better than not going on.
            let _ = thread("metapool-pulse").spawn(move || {
                while ended.recv_timeout(PULSE) == Err(RecvTimeoutError::Timeout) {
                    runtime.spawn(async {});
                }
            });
        }
        Self {
            _until_dropped: sender,
        }
    }
}

pub(super) fn thread(name: &str) -> std::thread::Builder {
    std::thread::Builder::new().name(name.to_owned())
}
