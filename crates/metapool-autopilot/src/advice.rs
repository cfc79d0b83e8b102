//! The value to suggest when the limit may not be touched, and so no trial can be run.

use metapool_core::Auto;

use crate::history::Recent;
use crate::search::Move;

/// The autopilot's choice for one key.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Advice {
    /// The resource's name.
    pub resource: String,
    /// The key that limits its capacity.
    pub key: &'static str,
    /// Whether the value is only advised, or has been applied.
    pub mode: Auto,
    /// The value. It is the one in force if there is no reason to change.
    pub value: u64,
    /// Why, with figures.
    pub reason: String,
}

/// Judges by how long calls take now against what is usual, and goes one step at a time.
pub(crate) fn advise(recent: &Recent, min: u64, max: u64) -> Move {
    let keep = |reason: &str| Move {
        limit: recent.limit,
        reason: reason.to_owned(),
    };
    let Some(calls) = recent.calls else {
        return keep("no call has ended lately");
    };
    if recent.failing() {
        return keep("calls are failing, so more of them at once would not help");
    }
    let (rate, hold) = (calls.goodput, calls.hold * 1e3);
    let (limit, reason) = match recent.slowdown() {
        Some(slowdown) => (
            // By Little's law, this many slots gave the same rate at the usual speed.
            ((calls.in_use / slowdown * 1.2).ceil() as u64)
                .max(recent.limit.min(calls.in_use as u64) / 2)
                .min(recent.limit),
            format!(
                "calls take {hold:.1} ms, {slowdown:.1} times the usual: fewer slots should still give {rate:.0} calls/s"
            ),
        ),
        None if calls.has_demand() => (
            recent.enough(1.0, 2.0),
            format!(
                "{:.0} callers wait, while calls take their usual {hold:.1} ms at {rate:.0} calls/s",
                recent.waiting
            ),
        ),
        None => return keep("the limit holds nobody back"),
    };
    Move {
        limit: limit.clamp(min, max),
        reason,
    }
}
