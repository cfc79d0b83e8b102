//! The autopilot against fixed limits and other adaptive limiters.

mod postgres;
mod simulated;

use metapool_bench::Bench;

pub(crate) fn run(bench: &mut Bench) {
    simulated::settling(bench);
    simulated::moving_knee(bench);
    postgres::run(bench);
}
