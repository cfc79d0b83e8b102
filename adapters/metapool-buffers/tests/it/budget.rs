use std::time::Duration;

use metapool_core::{AcquireErrorKind, Tune};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::{KIB, Rig, builder};

const MOMENT: Duration = Duration::from_millis(10);

#[tokio::test(start_paused = true)]
async fn past_the_budget_callers_wait_or_are_refused() {
    let rig = Rig::start(builder(8)).await;
    let all = rig.pool.acquire_capacity(8 * KIB).await.unwrap();
    assert_eq!(
        rig.pool.try_acquire().unwrap_err().kind(),
        AcquireErrorKind::Busy
    );
    assert_eq!(
        rig.pool.acquire_timeout(MOMENT).await.unwrap_err().kind(),
        AcquireErrorKind::Busy
    );
    let (served, ()) = tokio::join!(biased; rig.pool.acquire(), async { drop(all) });
    let served = served.unwrap();
    assert_eq!(
        (served.capacity(), rig.metric("released.total").await),
        (KIB, 1)
    );
}

#[tokio::test(start_paused = true)]
async fn a_request_that_could_never_be_met_fails_at_once() {
    let rig = Rig::start(builder(8).max_capacity(64 * 1024)).await;
    for capacity in [8 * KIB + 1, 64 * KIB + 1, usize::MAX] {
        let error = rig.pool.acquire_capacity(capacity).await.unwrap_err();
        assert_eq!(
            (error.kind(), error.waited),
            (AcquireErrorKind::TooLarge, Duration::ZERO),
            "{error}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn small_requests_do_not_overtake_a_large_one() {
    let rig = Rig::start(builder(8)).await;
    let small = rig.pool.acquire().await.unwrap();
    let (large, ()) = tokio::join!(biased; rig.pool.acquire_capacity(8 * KIB), async {
        rig.pool.try_acquire().unwrap_err();
        drop(small);
    });
    assert_eq!(large.unwrap().capacity(), 8 * KIB);
}

#[tokio::test(start_paused = true)]
async fn idle_buffers_give_way_to_other_sizes_and_to_a_shrink() {
    let rig = Rig::start(builder(64)).await;
    drop(Vec::from_iter(
        (0..64).map(|_| rig.pool.try_acquire().unwrap()),
    ));
    let large = rig.pool.try_acquire_capacity(32 * KIB).unwrap();
    assert_eq!(
        (
            rig.metric("resident.bytes").await,
            rig.metric("used.bytes").await
        ),
        (64 * KIB, 32 * KIB)
    );

    rig.manager
        .tune("io", Tune::set("max-bytes", "8KiB"))
        .await
        .unwrap();
    assert_eq!(rig.metric("resident.bytes").await, 32 * KIB);
    drop(large);
    assert_eq!(rig.metric("resident.bytes").await, 0);
}

#[tokio::test(start_paused = true)]
async fn a_waiter_whom_a_shrink_has_made_too_large_does_not_block_the_rest() {
    let rig = Rig::start(builder(64)).await;
    let _held = rig.pool.acquire().await.unwrap();
    let (large, small, _) = tokio::join!(
        biased;
        rig.pool.acquire_capacity(64 * KIB),
        rig.pool.acquire_timeout(MOMENT),
        rig.manager.tune("io", Tune::set("max-bytes", "8KiB")),
    );
    assert_eq!(large.unwrap_err().kind(), AcquireErrorKind::TooLarge);
    drop(small.unwrap());
}

#[tokio::test(start_paused = true)]
async fn buffers_still_out_at_stop_are_reported_as_leaked() {
    let rig = Rig::start(
        builder(64)
            .leak_threshold(Duration::from_secs(1))
            .stop_timeout(MOMENT),
    )
    .await;
    let old = rig.pool.acquire().await.unwrap();
    sleep(Duration::from_secs(2)).await;
    assert_eq!(rig.metric("leaked.total").await, 1);
    let (frozen, line) = (rig.pool.acquire().await.unwrap().freeze(), line!());
    drop(rig.pool.acquire().await.unwrap());

    let report = rig.manager.shutdown().await.to_string();
    assert!(
        report.contains("2 x leaked buffer") && report.contains(&format!("{}:{line}", file!())),
        "{report}"
    );
    assert_eq!(
        (
            rig.metric("leaked.total").await,
            rig.metric("resident.bytes").await
        ),
        (2, 2 * KIB)
    );
    drop((old, frozen));
    assert_eq!(rig.metric("resident.bytes").await, 0);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn mixed_sizes_and_tunes_never_share_memory_or_leave_any_over_budget() {
    let rig = Rig::start(builder(64)).await;
    let mut borrowers = JoinSet::new();
    for mark in 0..16 {
        let (pool, mut random) = (rig.pool.clone(), fastrand::Rng::with_seed(mark.into()));
        borrowers.spawn(async move {
            for _ in 0..300 {
                let size = random.usize(1..16 * KIB);
                let mut buffer = pool.acquire_capacity(size).await.unwrap();
                assert!(buffer.is_empty());
                buffer.extend_from_slice(&vec![mark; size]).unwrap();
                tokio::task::yield_now().await;
                assert!(*buffer == *vec![mark; size]);
            }
        });
    }
    for kib in [16, 128, 24, 64, 32] {
        rig.manager
            .tune("io", Tune::set("max-bytes", kib * KIB))
            .await
            .unwrap();
        sleep(Duration::from_millis(2)).await;
    }
    borrowers.join_all().await;
    assert!(rig.metric("resident.bytes").await <= 32 * KIB);
    assert_eq!(
        (
            rig.metric("used.bytes").await,
            rig.metric("released.total").await
        ),
        (0, 16 * 300)
    );
}
