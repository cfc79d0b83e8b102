use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::RunResult;
use crate::driver::Driver;
use crate::entry::{EntryRef, Stage};

/// One timer. Dropping the handle does not cancel it.
#[derive(Clone)]
pub struct TimerHandle {
    pub(crate) entry: EntryRef,
    pub(crate) driver: Arc<Driver>,
}

impl TimerHandle {
    /// Prevents every run that has not begun, and says whether there was any. A run in progress
    /// goes on to its end.
    pub fn cancel(&self) -> bool {
        let mut wheel = self.driver.wheel.lock();
        let remains = wheel.end(&mut self.entry.lock());
        wheel.counts.cancelled += u64::from(remains.is_some());
        drop(wheel);
        remains.is_some()
    }

    /// The time to the next run, which is zero for one that is waiting for the executor. There is
    /// none while a run is in progress, or once the timer has ended.
    pub fn time_to_next_run(&self) -> Option<Duration> {
        let wheel = self.driver.wheel.lock();
        let next = wheel.next_run(&self.entry.lock())?;
        Some(next.saturating_duration_since(Instant::now()))
    }

    /// How the latest run ended, if one has.
    pub fn last_result(&self) -> Option<RunResult> {
        self.entry.lock().extra.as_ref()?.last.clone()
    }

    /// How many runs have ended, well or badly.
    pub fn runs(&self) -> u64 {
        self.entry
            .lock()
            .extra
            .as_ref()
            .map_or(0, |extra| extra.runs)
    }

    /// Whether no run is in progress or still to come.
    pub fn is_finished(&self) -> bool {
        self.entry.lock().stage == Stage::Over
    }
}

impl fmt::Debug for TimerHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TimerHandle")
            .field("time_to_next_run", &self.time_to_next_run())
            .field("last_result", &self.last_result())
            .finish()
    }
}
