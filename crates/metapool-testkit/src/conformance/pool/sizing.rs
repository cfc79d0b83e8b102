//! Sizes, idle and lifetime limits, and refresh.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use tokio::task::{JoinSet, yield_now};
use tokio::time::{sleep, timeout};

use super::rig::Rig;
use super::{FakePool, PoolSuite};
use crate::conformance::runner::ms;

/// One short use every 50 ms.
async fn trickle<P: FakePool>(rig: &Rig<P>, uses: usize) {
    for _ in 0..uses {
        let guard = rig.hold(1).await;
        sleep(ms(1)).await;
        drop(guard);
        sleep(ms(49)).await;
    }
}

pub(super) async fn shrinks_to_its_minimum_despite_a_trickle<P: FakePool>(suite: &PoolSuite<P>) {
    let rig = Rig::running(suite, "min-idle=2 max-size=8 idle-timeout=500ms").await;
    assert_eq!(
        rig.backend.live(),
        2,
        "the minimum must exist when start returns"
    );
    drop(rig.hold(8).await);
    trickle(&rig, 40).await;
    assert_eq!(
        rig.backend.live(),
        2,
        "idle objects must go, down to the minimum"
    );
    rig.finish().await;
}

pub(super) async fn spreads_the_ends_of_lifetimes<P: FakePool>(suite: &PoolSuite<P>) {
    // Enough objects that all ending within half the range by chance is out of the question.
    let rig = Rig::running(
        suite,
        "min-idle=60 max-size=60 max-lifetime=4s lifetime-jitter=0.25",
    )
    .await;
    trickle(&rig, 90).await;
    let lives = rig.backend.lives();
    assert_eq!(
        lives.len(),
        60,
        "each of the first objects must have ended once"
    );
    let (first, last) = (lives[0], lives[59]);
    assert!(
        first >= ms(3000) && last <= ms(4200) && last >= first + ms(500),
        "they lived {first:?} to {last:?}"
    );
    assert_eq!(rig.backend.live(), 60, "each must be replaced");
    rig.finish().await;
}

pub(super) async fn judges_both_sizes_together<P: FakePool>(suite: &PoolSuite<P>) {
    let rig = Rig::running(suite, "min-idle=10 max-size=10").await;
    let held = rig.hold(8).await;
    for (min, max, valid, limit) in [(4, 4, true, 4), (12, 16, true, 16), (9, 3, false, 16)] {
        let accepted = timeout(ms(100), rig.resize(min, max))
            .await
            .expect("a tune must not wait for holders");
        sleep(ms(500)).await;
        let usage = rig.usage();
        assert_eq!(
            (accepted, usage.limit, usage.in_use),
            (valid, limit, 8),
            "after a tune to {min}/{max}"
        );
    }
    assert_eq!(
        rig.backend.live(),
        12,
        "the minimum of the last valid tune must hold"
    );
    drop(held);
    rig.finish().await;
}

pub(super) async fn refresh_replaces_every_object<P: FakePool>(suite: &PoolSuite<P>) {
    let rig = Rig::running(suite, "max-size=4").await;
    let mut held = rig.hold(4).await;
    held.truncate(2);
    sleep(ms(1)).await;
    rig.refresh().await;
    sleep(ms(1)).await;
    assert_eq!(
        rig.backend.lives().len(),
        2,
        "the idle objects must go at once, and only they"
    );
    drop(held);
    assert!(
        rig.hold(4).await.iter().all(|guard| guard.id() > 4),
        "an old object was lent after the refresh"
    );
    rig.finish().await;
}

pub(super) async fn stays_exact_when_resized_under_load<P: FakePool>(suite: &PoolSuite<P>) {
    let rig = Rig::running(suite, "max-size=8").await;
    let done = Arc::new(AtomicBool::new(false));
    let mut borrowers = JoinSet::new();
    for _ in 0..32 {
        let (pool, done) = (rig.pool.clone(), done.clone());
        borrowers.spawn(async move {
            while !done.load(Relaxed) {
                let _guard = pool.acquire().await.expect("a resize must fail no caller");
                yield_now().await;
            }
        });
    }
    for round in 0..500 {
        assert!(
            rig.resize(0, if round % 2 == 0 { 2 } else { 8 }).await,
            "a valid size was refused"
        );
        if round % 5 == 0 {
            sleep(ms(1)).await;
        }
    }
    assert!(rig.resize(0, 3).await, "a valid size was refused");
    done.store(true, Relaxed);
    borrowers.join_all().await;
    rig.assert_holds_exactly(3).await;
    assert!(
        rig.backend.peak() <= 8,
        "{} objects existed under a limit of 8",
        rig.backend.peak()
    );
    rig.finish().await;
}
