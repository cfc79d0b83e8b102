//! Every step of the backend, crossed with every way that it can go.

use tokio::time::{Instant, sleep, timeout};

use super::rig::{Rig, sound};
use super::{FakePool, PoolSuite};
use crate::conformance::runner::ms;
use crate::{Behavior, Step};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Case {
    Succeeds,
    Fails,
    Lags,
    Hangs,
    Panics,
    /// It is slow, and the caller leaves in the middle.
    Cancelled,
}

pub(super) const CASES: [Case; 6] = [
    Case::Succeeds,
    Case::Fails,
    Case::Lags,
    Case::Hangs,
    Case::Panics,
    Case::Cancelled,
];

const SETTINGS: &str = "max-size=2 acquire-timeout=1s validate-after=0 check-interval=0 \
                        create-timeout=2s validation-timeout=2s cleanup-timeout=2s";

/// While the step misbehaves, callers end on time, no suspect object is lent and the limit holds.
/// Afterwards the pool has all its capacity.
pub(super) async fn survives<P: FakePool>(suite: &PoolSuite<P>, step: Step, case: Case) {
    let rig = Rig::running(suite, SETTINGS).await;
    drop(rig.hold(2).await);
    let calls = rig.backend.calls(step);
    let behavior = match case {
        Case::Succeeds => Behavior::Succeed,
        Case::Fails => Behavior::Fail,
        Case::Lags | Case::Cancelled => Behavior::Slow(ms(100)),
        Case::Hangs => Behavior::Hang,
        Case::Panics => Behavior::Panic,
    };
    rig.backend.set(step, behavior);

    // The first callers meet the steps of reuse, and the refresh brings on the others.
    for round in 0..6 {
        if round == 3 {
            rig.refresh().await;
        }
        let (pool, began) = (rig.pool.clone(), Instant::now());
        let patience = if case == Case::Cancelled {
            ms(20)
        } else {
            ms(5000)
        };
        let call = tokio::spawn(async move { timeout(patience, pool.acquire()).await });
        let outcome = call
            .await
            .expect("a step's panic must not reach the caller");
        assert!(
            began.elapsed() <= ms(1200),
            "a caller waited {:?} with a timeout of 1s",
            began.elapsed()
        );
        match outcome {
            Ok(Ok(guard)) => drop(sound::<P>(guard)),
            Ok(Err(error)) => assert!(!matches!(case, Case::Succeeds | Case::Lags), "{error}"),
            Err(_) => {}
        }
        sleep(ms(10)).await;
    }
    assert!(
        rig.backend.calls(step) > calls,
        "the pool never took this step"
    );

    rig.backend.set(step, Behavior::Succeed);
    sleep(ms(5000)).await;
    rig.assert_holds_exactly(2).await;
    assert!(
        rig.backend.peak() <= 2,
        "{} objects existed under a limit of 2",
        rig.backend.peak()
    );
    rig.finish().await;
}
