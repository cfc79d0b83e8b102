//! The rules for any resource.

mod capacity;
mod lifecycle;
mod trial;
mod tuning;

use std::fmt::{self, Debug};
use std::sync::Arc;

use metapool_core::AnyResource;

use super::Report;
use super::runner::{Clock, check_rules};

type Make = Arc<dyn Fn() -> AnyResource + Send + Sync>;

/// The suite for the resource that `build` makes. It is called once for each rule.
///
/// The rules go by the capabilities that the resource offers, and need no whitelist. Its backend must
/// be up, and able to serve twice its limit.
pub fn resource<R: Into<AnyResource>, E: Debug>(
    build: impl Fn() -> Result<R, E> + Send + Sync + 'static,
) -> ResourceSuite {
    ResourceSuite {
        build: erase(build),
        dependencies: Vec::new(),
    }
}

/// The lifecycle, metrics and tuning rules. See [`resource`].
#[derive(Clone)]
#[must_use = "a suite does nothing until it is run"]
pub struct ResourceSuite {
    build: Make,
    dependencies: Vec<Make>,
}

impl ResourceSuite {
    /// Registers another resource first, for one that names it.
    pub fn depending_on<R: Into<AnyResource>, E: Debug>(
        mut self,
        build: impl Fn() -> Result<R, E> + Send + Sync + 'static,
    ) -> Self {
        self.dependencies.push(erase(build));
        self
    }

    /// Checks every rule.
    ///
    /// # Panics
    ///
    /// If any is broken, listing them all.
    #[track_caller]
    pub fn run(self) {
        self.report().assert();
    }

    /// Checks every rule, and returns what was found.
    pub fn report(self) -> Report {
        let mut report = Report::default();
        let build = self.build.clone();
        report.check_plain("needs_no_runtime_before_start", move || {
            lifecycle::needs_no_runtime_before_start(&build())
        });
        check_rules! {
            report, Clock::Real, self;
            lifecycle::starts_healthy_and_stops_clean,
            lifecycle::starts_again_after_a_cancelled_start,
            lifecycle::refuses_work_unless_running,
            lifecycle::leaves_no_task_behind,
            lifecycle::reports_sound_metrics,
            capacity::accounts_for_its_holders,
            capacity::drain_waits_for_holders,
            capacity::stop_ends_on_time_and_names_holders,
            capacity::resizes_exactly_and_revokes_nothing,
            tuning::describes_its_settings,
            tuning::tunes_are_all_or_nothing,
            tuning::survives_extreme_values,
        }
        report
    }
}

impl Debug for ResourceSuite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResourceSuite").finish_non_exhaustive()
    }
}

fn erase<R: Into<AnyResource>, E: Debug>(
    build: impl Fn() -> Result<R, E> + Send + Sync + 'static,
) -> Make {
    Arc::new(move || build().expect("the resource must build").into())
}
