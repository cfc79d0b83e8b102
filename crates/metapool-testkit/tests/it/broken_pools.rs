//! The suite rejects pools with the flaws that real ones have had.

#![allow(
    dead_code,
    unreachable_pub,
    reason = "`pool_handle!` makes methods that the suite does not call"
)]

use std::time::Duration;

use metapool_core::{BoxError, Options};
use metapool_gate::{
    Backend, Engine, Lease, object_maker, object_pool, object_settings, pool_handle,
};
use metapool_testkit::{FakeBackend, FakeObject, Step, conformance};

#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    SwallowsFailedChecks,
    HidesTheCause,
    KeepsWhatItDestroys,
    HasNoJitter,
    IgnoresTheTimeout,
}

#[derive(Clone)]
struct Flawed(FakeBackend, Flaw);

impl Backend for Flawed {
    type Object = FakeObject;
    type Error = BoxError;

    async fn create(&self) -> Result<FakeObject, BoxError> {
        let object = self.0.create().await;
        object.map_err(|error| {
            if self.1 == Flaw::HidesTheCause {
                "timed out".into()
            } else {
                error.into()
            }
        })
    }

    async fn validate(&self, object: &mut FakeObject) -> Result<(), BoxError> {
        let outcome = self.0.perform(Step::Validate, object).await;
        if self.1 == Flaw::SwallowsFailedChecks {
            Ok(())
        } else {
            Ok(outcome?)
        }
    }

    async fn destroy(&self, object: FakeObject) {
        if self.1 == Flaw::KeepsWhatItDestroys {
            tokio::spawn(async move {
                tokio::time::sleep(Duration::from_secs(2)).await;
                drop(object);
            });
        }
    }
}

object_settings! {
    validate_after = Duration::ZERO;
    struct Keys {}
}

struct Handle {
    engine: Engine<Flawed>,
}

pool_handle!([] Handle, Lease<Flawed>);

#[track_caller]
fn assert_breaks(flaw: Flaw, rules: &[&str]) {
    let maker = move |backend| {
        let backend = Flawed(backend, flaw);
        object_maker(move |name, mut keys: Keys, options: Options| {
            match flaw {
                Flaw::HasNoJitter => keys.lifetime_jitter = 0.0,
                Flaw::IgnoresTheTimeout => keys.acquire_timeout = Duration::from_secs(40),
                _ => {}
            }
            object_pool(name, backend.clone(), keys, options, |engine| Handle {
                engine,
            })
        })
    };
    let report = conformance::pool::<Handle, _>(maker).report();
    assert!(rules.iter().all(|rule| report.broke(rule)), "{report}");
    assert!(
        !report.broke("serves_waiters_in_order"),
        "a flaw must not break unrelated rules: {report}"
    );
}

#[test]
fn rejects_lending_what_failed_its_check() {
    assert_breaks(Flaw::SwallowsFailedChecks, &["validate_fails"]);
}

#[test]
fn rejects_hiding_the_cause() {
    assert_breaks(
        Flaw::HidesTheCause,
        &[
            "start_fails_with_the_backends_cause",
            "tells_busy_down_and_unresponsive_apart",
        ],
    );
}

#[test]
fn rejects_freeing_a_slot_before_its_object() {
    assert_breaks(
        Flaw::KeepsWhatItDestroys,
        &["create_succeeds", "cancelled_callers_lose_nothing"],
    );
}

#[test]
fn rejects_lifetimes_that_end_together() {
    assert_breaks(Flaw::HasNoJitter, &["spreads_the_ends_of_lifetimes"]);
}

#[test]
fn rejects_ignoring_the_acquire_timeout() {
    assert_breaks(
        Flaw::IgnoresTheTimeout,
        &["waits_and_queues_are_finite", "create_hangs"],
    );
}
