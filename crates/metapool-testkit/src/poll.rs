//! Waiting for a condition.

use std::panic::Location;
use std::time::Duration;

use tokio::time::{sleep, timeout};

/// Long enough for a loaded machine. Only a failing test ever waits this long.
const PATIENCE: Duration = Duration::from_secs(30);
const INTERVAL: Duration = Duration::from_millis(5);

/// Polls `condition` until it holds. Works on real and on paused time.
///
/// # Panics
///
/// After 30 seconds, naming `what` was awaited and where.
#[track_caller]
pub fn eventually(what: &str, condition: impl AsyncFnMut() -> bool) -> impl Future<Output = ()> {
    within(PATIENCE, what, condition)
}

/// Like [`eventually`], with a limit of your own. A poll still running at the limit is cancelled.
#[track_caller]
pub fn within(
    limit: Duration,
    what: &str,
    mut condition: impl AsyncFnMut() -> bool,
) -> impl Future<Output = ()> {
    let caller = Location::caller();
    async move {
        let polling = async {
            while !condition().await {
                sleep(INTERVAL).await;
            }
        };
        let met = timeout(limit, polling).await.is_ok();
        assert!(met, "{caller}: waited {limit:?} in vain until {what}");
    }
}

/// [`eventually`] for code outside a runtime.
#[track_caller]
pub fn eventually_blocking(what: &str, mut condition: impl FnMut() -> bool) {
    let started = std::time::Instant::now();
    while !condition() {
        assert!(
            started.elapsed() < PATIENCE,
            "waited {PATIENCE:?} in vain until {what}"
        );
        std::thread::sleep(INTERVAL);
    }
}
