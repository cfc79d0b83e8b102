//! What a call takes when the backend is not crowded, pooled over trials.
//!
//! A slow backend ends few calls in one trial. This figure lets earlier trials say which way the
//! next should go, and how far. It never decides a trial, so a stale one costs only time.

use crate::measure::Estimate;

/// The logarithm of a hold time or of a ratio of two, with its standard error.
#[derive(Clone, Copy, Debug)]
pub(super) struct Uncertain {
    pub(super) value: f64,
    pub(super) error: f64,
}

#[derive(Debug, Default)]
pub(super) struct Unloaded(Option<Uncertain>);

impl Unloaded {
    /// How far the true figure may move between two trials.
    const DRIFT: f64 = 0.02;

    /// How much longer than unloaded the calls of `found` took.
    pub(super) fn slowdown(&self, found: &Estimate) -> Option<Uncertain> {
        self.0.map(|known| Uncertain {
            value: found.hold.ln() - known.value,
            error: known.error.hypot(found.error),
        })
    }

    /// Learns from the lower limit of a trial, which was below the knee if the gain was high.
    pub(super) fn learn(&mut self, lower: &Estimate, gain: f64) {
        let slowdown = self.slowdown(lower);
        if gain <= 0.5 {
            if slowdown.is_some_and(|by| by.value < -2.0 * by.error) {
                self.0 = None;
            }
            return;
        }
        self.0 = Some(match self.0.zip(slowdown) {
            Some((known, by)) if by.value.abs() < 0.1 + 3.0 * by.error => {
                let doubt = known.error.powi(2) + Self::DRIFT.powi(2);
                let weight = doubt / (doubt + lower.error.powi(2));
                Uncertain {
                    value: known.value + weight * by.value,
                    error: lower.error * weight.sqrt(),
                }
            }
            _ => Uncertain {
                value: lower.hold.ln(),
                error: lower.error,
            },
        });
    }
}
