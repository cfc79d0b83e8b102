//! Outages, overload and panics.

use std::panic::resume_unwind;

use metapool_core::{AcquireError, AcquireErrorKind, Status};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::rig::{NAME, Rig};
use super::{FakePool, PoolSuite};
use crate::conformance::runner::ms;
use crate::{Behavior, FakeError, Step, within};

fn blames_creation(error: &impl ToString) -> bool {
    error
        .to_string()
        .contains(&FakeError(Step::Create).to_string())
}

pub(super) async fn start_fails_with_the_backends_cause<P: FakePool>(suite: &PoolSuite<P>) {
    let rig = Rig::new(suite, "");
    rig.backend.set(Step::Create, Behavior::Fail);
    let outcome = timeout(ms(1000), rig.manager.start())
        .await
        .expect("start must fail within a second");
    let error = outcome.expect_err("start must prove that the backend answers");
    assert!(blames_creation(&error), "{error}");
}

pub(super) async fn fails_fast_in_an_outage_and_recovers<P: FakePool>(suite: &PoolSuite<P>) {
    let rig = Rig::running(suite, "acquire-timeout=2s fail-fast-after=200ms").await;
    let outage =
        |behavior| [Step::Create, Step::Validate].map(|step| rig.backend.set(step, behavior));
    outage(Behavior::Fail);
    sleep(ms(600)).await;
    for attempt in 0..20 {
        let began = Instant::now();
        let error = rig.refusal().await;
        assert!(
            error.kind() == AcquireErrorKind::Down && blames_creation(&error),
            "{error}"
        );
        assert!(
            attempt == 0 || began.elapsed() < ms(100),
            "a later caller waited {:?}",
            began.elapsed()
        );
    }
    within(ms(2000), "its health is down", async || {
        rig.view.health().status == Status::Down
    })
    .await;
    outage(Behavior::Succeed);
    within(ms(1000), "a caller is served again", async || {
        rig.pool.acquire().await.is_ok()
    })
    .await;
    within(ms(5000), "its health is up", async || {
        rig.view.health().status == Status::Up
    })
    .await;
    rig.finish().await;
}

pub(super) async fn tells_busy_down_and_unresponsive_apart<P: FakePool>(suite: &PoolSuite<P>) {
    let settings = "max-size=2 acquire-timeout=200ms validate-after=0";
    let expect = |error: &AcquireError, kind, in_use| {
        assert_eq!(
            (error.kind(), &*error.resource, error.limit, error.in_use),
            (kind, NAME, 2, in_use),
            "{error}"
        );
    };

    let rig = Rig::running(suite, settings).await;
    let held = rig.hold(2).await;
    let later = async {
        sleep(ms(100)).await;
        rig.refusal().await
    };
    let (error, _) = tokio::join!(rig.refusal(), later);
    expect(&error, AcquireErrorKind::Busy, 2);
    assert_eq!(
        (error.waiting, error.holders.len(), error.cause.is_some()),
        (1, 2, false),
        "{error}"
    );
    drop(held);

    let rig = Rig::running(suite, settings).await;
    rig.backend.set(Step::Create, Behavior::Fail);
    rig.refresh().await;
    let error = rig.refusal().await;
    expect(&error, AcquireErrorKind::Down, 0);
    assert!(blames_creation(&error), "{error}");

    let rig = Rig::running(suite, settings).await;
    drop(rig.hold(2).await);
    rig.backend.set(Step::Validate, Behavior::Hang);
    expect(&rig.refusal().await, AcquireErrorKind::Unresponsive, 0);
}

pub(super) async fn creations_outlive_impatient_callers<P: FakePool>(suite: &PoolSuite<P>) {
    let rig = Rig::running(suite, "max-size=4 acquire-timeout=50ms").await;
    rig.backend.set(Step::Create, Behavior::Slow(ms(100)));
    let before = rig.backend.calls(Step::Create);
    rig.refresh().await;
    let end = Instant::now() + ms(3000);
    let mut callers = JoinSet::new();
    for _ in 0..100 {
        let pool = rig.pool.clone();
        callers.spawn(async move {
            let mut served = 0;
            while Instant::now() < end {
                let outcome = pool.acquire().await;
                served += usize::from(outcome.is_ok());
                sleep(ms(5)).await;
            }
            served
        });
    }
    let served: usize = callers.join_all().await.into_iter().sum();
    let creations = rig.backend.calls(Step::Create) - before;
    assert!(
        creations <= 4 && served >= 1000,
        "{creations} creations served {served} callers"
    );
    rig.finish().await;
}

pub(super) async fn a_holders_panic_costs_one_object<P: FakePool>(suite: &PoolSuite<P>) {
    let rig = Rig::running(suite, "max-size=2 validate-after=0").await;
    rig.backend.once(Step::Create, Behavior::Panic);
    rig.backend.once(Step::Validate, Behavior::Panic);
    let held = rig.hold(1).await;
    let half_used = held[0].id();
    let holder = tokio::spawn(async move {
        let _held = held;
        resume_unwind(Box::new("a holder panicked"))
    });
    assert!(holder.await.is_err_and(|error| error.is_panic()));
    for _ in 0..10 {
        assert!(
            rig.hold(2)
                .await
                .iter()
                .all(|guard| guard.id() != half_used),
            "a half-used object was lent again"
        );
    }
    rig.finish().await;
}
