//! Reading the clock costs a tiny job a sixth of its time, so a flood of them shares readings.

use std::time::Duration;

use tokio::time::Instant;

/// How many calls share a reading.
const SHARED: u32 = 16;
/// Calls that come faster than this are a flood.
const FLOOD: Duration = Duration::from_micros(1);

/// A clock for statistics only. When a flood ends, a few calls may get a time that is too early,
/// so whoever knows of a pause calls [`refresh`](Self::refresh).
#[derive(Default)]
pub(crate) struct Clock {
    reading: Option<Instant>,
    /// The calls that have used the reading, and how many may.
    used: u32,
    allowed: u32,
}

impl Clock {
    #[inline]
    pub(crate) fn now(&mut self) -> Instant {
        match self.reading {
            Some(reading) if self.used < self.allowed => {
                self.used += 1;
                reading
            }
            _ => self.read(),
        }
    }

    /// Makes the next call exact.
    pub(crate) fn refresh(&mut self) {
        self.allowed = 0;
    }

    fn read(&mut self) -> Instant {
        let now = Instant::now();
        // A clock that has not moved at all is a paused one.
        let flood = |last| now > last && now - last < FLOOD * self.used;
        self.allowed = if self.reading.is_some_and(flood) {
            SHARED
        } else {
            0
        };
        (self.reading, self.used) = (Some(now), 1);
        now
    }
}
