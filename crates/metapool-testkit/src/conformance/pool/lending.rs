//! Waiting, order, cancellation, holders and shutdown.

use std::sync::Arc;
use std::time::Duration;

use metapool_core::{AcquireErrorKind, Event};
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::rig::{NAME, Rig, sound};
use super::{FakePool, PoolSuite};
use crate::conformance::runner::ms;
use crate::{Behavior, Step};

pub(super) async fn reuses_objects_and_never_waits_to_try<P: FakePool>(suite: &PoolSuite<P>) {
    let rig = Rig::running(suite, "max-size=1").await;
    let first = rig.hold(1).await[0].id();
    let again = rig
        .pool
        .try_acquire()
        .await
        .expect("an idle object must be lent");
    assert_eq!(again.id(), first, "a returned object must be reused");
    let refused = timeout(ms(1), rig.pool.try_acquire())
        .await
        .expect("`try_acquire` must not queue");
    assert_eq!(
        refused.err().map(|error| error.kind()),
        Some(AcquireErrorKind::Busy)
    );
    drop(again);
    rig.finish().await;
}

pub(super) async fn waits_and_queues_are_finite<P: FakePool>(suite: &PoolSuite<P>) {
    let rig = Rig::running(suite, "max-size=1 max-waiters=5 check-interval=0").await;
    let held = rig.hold(1).await;
    let began = Instant::now();
    let mut callers = Vec::new();
    for _ in 0..20 {
        callers.push(
            rig.queue(move |outcome| (outcome.err().map(|error| error.kind()), began.elapsed()))
                .await,
        );
    }
    for (place, caller) in callers.into_iter().enumerate() {
        let (kind, after) = caller.await.expect("a caller panicked");
        let (expected, time) = match place {
            ..5 => (AcquireErrorKind::Busy, ms(30_000)..ms(30_200)),
            _ => (AcquireErrorKind::QueueFull, ms(0)..ms(50)),
        };
        assert!(
            kind == Some(expected) && time.contains(&after),
            "caller {place} got {kind:?} after {after:?}"
        );
    }
    drop(held);
    rig.finish().await;
}

pub(super) async fn serves_waiters_in_order<P: FakePool>(suite: &PoolSuite<P>) {
    let rig = Rig::running(suite, "max-size=1").await;
    let held = rig.hold(1).await;
    let served = Arc::new(Mutex::new(Vec::new()));
    for number in 0..20 {
        let served = served.clone();
        rig.queue(move |guard| guard.map(|_guard| served.lock().push(number)))
            .await;
    }
    // This caller comes straight back for the object that it has just returned.
    drop(held);
    let newcomer = rig.hold(1).await;
    assert_eq!(
        *served.lock(),
        Vec::from_iter(0..20),
        "all who waited must be served first, in order"
    );
    drop(newcomer);
    rig.finish().await;
}

pub(super) async fn cancelled_callers_lose_nothing<P: FakePool>(suite: &PoolSuite<P>) {
    let rig = Rig::running(suite, "max-size=4 validate-after=0").await;
    Step::ALL
        .into_iter()
        .for_each(|step| rig.backend.set(step, Behavior::Slow(ms(3))));
    let mut random = fastrand::Rng::with_seed(8);
    let mut callers = JoinSet::new();
    for number in 0..1000 {
        let (pool, patience) = (rig.pool.clone(), ms(random.u64(0..16)));
        callers.spawn(timeout(patience, async move {
            let _guard = sound::<P>(pool.acquire().await.expect("the backend is only slow"));
            sleep(ms(2)).await;
        }));
        if number % 50 == 0 {
            rig.refresh().await;
        }
        sleep(ms(random.u64(0..3))).await;
    }
    let cancelled = callers
        .join_all()
        .await
        .iter()
        .filter(|outcome| outcome.is_err())
        .count();
    assert!(
        (1..1000).contains(&cancelled),
        "{cancelled} of 1000 callers gave up"
    );
    rig.assert_holds_exactly(4).await;
    assert!(
        rig.backend.peak() <= 4,
        "{} objects existed under a limit of 4",
        rig.backend.peak()
    );
    rig.finish().await;
}

pub(super) async fn times_creation_waiting_and_holding_apart<P: FakePool>(suite: &PoolSuite<P>) {
    let rig = Rig::new(suite, "max-size=1");
    rig.backend.set(Step::Create, Behavior::Slow(ms(100)));
    let rig = rig.start().await;
    let held = rig.hold(1).await;
    let waiters = [rig.queue(drop).await, rig.queue(drop).await];
    let during = rig.metrics().await;
    assert_eq!(
        [
            during.value("resource.waiting"),
            during.value("object.pending")
        ],
        [Some(2.0); 2]
    );
    sleep(ms(300)).await;
    drop(held);
    for waiter in waiters {
        waiter.await.expect("a waiter panicked");
    }
    let after = rig.metrics().await;
    for (name, total) in [("create", ms(100)), ("wait", ms(600)), ("hold", ms(300))] {
        let sum = after
            .distribution(&format!("resource.{name}.seconds"))
            .map_or(Duration::ZERO, |seen| seen.sum);
        assert!(
            sum.abs_diff(total) <= total / 5,
            "`resource.{name}.seconds` adds up to {sum:?}, not {total:?}"
        );
    }
    rig.finish().await;
}

pub(super) async fn reports_a_leak_once_and_revokes_nothing<P: FakePool>(suite: &PoolSuite<P>) {
    let rig = Rig::running(suite, "max-size=2 leak-threshold=200ms").await;
    let mut events = rig.manager.subscribe();
    let (leak, line) = (rig.pool.acquire().await.expect("the pool is idle"), line!());
    let mut excused = Vec::new();
    if let Some(mark) = suite.mark_long_running {
        excused = rig.hold(1).await;
        mark(&mut excused[0]);
    }
    let mut reported = Vec::new();
    let listen = async {
        while let Some(event) = events.next().await {
            if let Event::Leak { holder, .. } = event {
                reported.push((holder.site(), holder.age >= ms(200)));
            }
        }
    };
    let _ = timeout(ms(1000), listen).await;
    assert_eq!(
        reported,
        [(format!("{}:{line}", file!()), true)],
        "one report, with the call site and the age"
    );
    assert_eq!(rig.metrics().await.value("resource.leaks.total"), Some(1.0));
    let holders = rig.view.holders();
    assert_eq!(
        (holders.len(), holders.iter().filter(|it| it.leaked).count()),
        (1 + excused.len(), 1)
    );
    assert!(
        rig.backend.lives().is_empty(),
        "no object may be taken from its holder"
    );
    drop((leak, excused));
    rig.finish().await;
}

pub(super) async fn shutdown_refuses_waiters_and_names_holders<P: FakePool>(suite: &PoolSuite<P>) {
    let rig = Rig::running(suite, "max-size=1 stop-timeout=500ms").await;
    let (held, line) = (rig.pool.acquire().await.expect("the pool is idle"), line!());
    let kind =
        |outcome: Result<_, metapool_core::AcquireError>| outcome.err().map(|error| error.kind());
    let waiters = [rig.queue(kind).await, rig.queue(kind).await];
    let report = timeout(ms(700), rig.manager.shutdown())
        .await
        .expect("shutdown must end on time");
    for waiter in waiters {
        assert_eq!(
            waiter.await.expect("a waiter panicked"),
            Some(AcquireErrorKind::Closed)
        );
    }
    assert_eq!(
        report
            .get(NAME)
            .map(|it| (it.abandoned_count(), it.fault.clone())),
        Some((1, None)),
        "{report}"
    );
    assert!(
        report.to_string().contains(&format!("{}:{line}", file!())),
        "{report}"
    );
    assert_eq!(
        rig.backend.live(),
        1,
        "the object must stay with its holder"
    );
    drop(held);
    crate::eventually("the late object is destroyed", async || {
        rig.backend.live() == 0
    })
    .await;
}
