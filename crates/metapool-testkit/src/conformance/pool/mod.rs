//! The rules for a pool of objects.

mod faults;
mod lending;
mod rig;
mod sizing;
mod trouble;

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use metapool_core::{AnyResource, Declaration, Pool, ResourceFactory};

use super::runner::{Clock, check_rules};
use super::{Report, resource};
use crate::{FakeBackend, FakeObject, Step};

/// A pool that lends a [`FakeBackend`]'s objects.
trait FakePool: Pool<Guard: Deref<Target = FakeObject>> {}

impl<P: Pool<Guard: Deref<Target = FakeObject>>> FakePool for P {}

type Make = Arc<dyn Fn(FakeBackend, &Declaration) -> AnyResource + Send + Sync>;

/// The suite for a pool whose handle is `P`. It includes that of [`resource`].
///
/// `maker` plugs a backend into the pool's factory. The suite declares each pool itself, with the keys
/// of an entry under `objects`. It runs on paused time, so the pool must keep time by tokio's clock.
pub fn pool<P, F>(maker: impl Fn(FakeBackend) -> F + Send + Sync + 'static) -> PoolSuite<P>
where
    P: Pool<Guard: Deref<Target = FakeObject>>,
    F: ResourceFactory,
{
    let make = move |backend, declaration: &Declaration| {
        declaration
            .build(&maker(backend))
            .expect("the pool must build")
    };
    PoolSuite {
        make: Arc::new(make),
        steps: vec![Step::Create, Step::Validate],
        mark_long_running: None,
    }
}

/// The rules of lending, sizing and failure. See [`pool`].
#[must_use = "a suite does nothing until it is run"]
pub struct PoolSuite<P: Pool> {
    make: Make,
    steps: Vec<Step>,
    mark_long_running: Option<fn(&mut P::Guard)>,
}

impl<P: Pool<Guard: Deref<Target = FakeObject>>> PoolSuite<P> {
    /// Lists the steps that the pool passes on to its backend, if not just `Create` and `Validate`.
    pub fn steps(mut self, steps: impl IntoIterator<Item = Step>) -> Self {
        self.steps = steps.into_iter().collect();
        self
    }

    /// Says how a guard is marked as held for long, so that the rule on leaks covers that too.
    pub fn long_running(mut self, mark: fn(&mut P::Guard)) -> Self {
        self.mark_long_running = Some(mark);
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
        let make = self.make.clone();
        let mut report =
            resource(move || Ok::<_, ()>(make(FakeBackend::new(), &Declaration::new(rig::NAME))))
                .report();
        for (step, case) in self
            .steps
            .iter()
            .flat_map(|&step| faults::CASES.map(|case| (step, case)))
        {
            let suite = self.clone();
            let name = format!("{step:?}_{case:?}").to_lowercase();
            report.check(&name, Clock::Paused, async move || {
                faults::survives(&suite, step, case).await
            });
        }
        check_rules! {
            report, Clock::Paused, self;
            lending::reuses_objects_and_never_waits_to_try,
            lending::waits_and_queues_are_finite,
            lending::serves_waiters_in_order,
            lending::cancelled_callers_lose_nothing,
            lending::times_creation_waiting_and_holding_apart,
            lending::reports_a_leak_once_and_revokes_nothing,
            lending::shutdown_refuses_waiters_and_names_holders,
            sizing::shrinks_to_its_minimum_despite_a_trickle,
            sizing::spreads_the_ends_of_lifetimes,
            sizing::judges_both_sizes_together,
            sizing::refresh_replaces_every_object,
            trouble::start_fails_with_the_backends_cause,
            trouble::fails_fast_in_an_outage_and_recovers,
            trouble::tells_busy_down_and_unresponsive_apart,
            trouble::creations_outlive_impatient_callers,
            trouble::a_holders_panic_costs_one_object,
        }
        check_rules!(report, Clock::Real, self; sizing::stays_exact_when_resized_under_load);
        report
    }
}

impl<P: Pool> Clone for PoolSuite<P> {
    fn clone(&self) -> Self {
        Self {
            make: self.make.clone(),
            steps: self.steps.clone(),
            ..*self
        }
    }
}

impl<P: Pool> fmt::Debug for PoolSuite<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PoolSuite")
            .field("steps", &self.steps)
            .finish_non_exhaustive()
    }
}
