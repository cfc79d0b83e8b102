//! From recent demand to the size that the pool should have.

use std::time::Duration;

use tokio::time::Instant;

use crate::AdaptiveSettings;

const PERIODS: usize = 12;

/// So that measuring 4.001 callers for 4 does not cost a whole object.
const TOLERANCE: f64 = 0.05;

#[derive(Debug, Default)]
pub(crate) struct Sizing {
    period: Duration,
    factor: f64,
    /// The mean number of callers that held or waited, in each of the last periods.
    window: [f64; PERIODS],
    next: usize,
    /// When this period began, and the pool's total demand by then.
    began: Option<(Instant, Duration)>,
}

impl Sizing {
    pub(crate) fn configure(&mut self, settings: &AdaptiveSettings) {
        (self.period, self.factor) = (settings.sample_period, settings.demand_factor);
    }

    /// At the end of a period: the new target, and how long a surplus object may stay idle.
    pub(crate) fn sample(&mut self, demand: impl Fn() -> Duration) -> Option<(usize, Duration)> {
        let now = Instant::now();
        let (began, before) = *self.began.get_or_insert_with(|| (now, demand()));
        if now - began < self.period {
            return None;
        }
        let total = demand().max(before);
        self.began = Some((now, total));
        self.window[self.next] = (total - before).div_duration_f64(now - began);
        self.next = (self.next + 1) % PERIODS;

        let wanted = self.window.iter().sum::<f64>() / PERIODS as f64 * self.factor;
        let target = if wanted > 0.0 {
            (wanted - TOLERANCE).ceil().max(1.0)
        } else {
            0.0
        };
        Some((target as usize, self.period))
    }
}
