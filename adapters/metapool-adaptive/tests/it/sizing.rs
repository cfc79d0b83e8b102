use metapool_adaptive::AdaptivePool;
use metapool_core::Tune;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::support::{Recorder, builder, ms, start};

/// Callers that each hold an object nearly all the time, until the set is dropped.
fn steady(pool: &AdaptivePool<Recorder>, callers: usize) -> JoinSet<()> {
    let caller = |pool: AdaptivePool<Recorder>| async move {
        loop {
            let _thing = pool.acquire().await.unwrap();
            sleep(ms(20)).await;
        }
    };
    (0..callers).map(|_| caller(pool.clone())).collect()
}

#[tokio::test(start_paused = true)]
async fn it_warms_up_to_twice_the_demand_and_trims_down_after_it() {
    let (manager, pool) = start(
        builder(ms(10))
            .max_size(50)
            .min_idle(1)
            .sample_period(ms(500))
            .tunable(["demand-factor"]),
    )
    .await;
    let load = steady(&pool, 5);
    sleep(ms(8000)).await;
    assert_eq!((pool.stats().target, pool.stats().size), (10, 10));

    manager
        .tune("things", Tune::set("demand-factor", 20))
        .await
        .unwrap();
    sleep(ms(1000)).await;
    assert_eq!((pool.stats().target, pool.stats().size), (50, 50));

    drop(load);
    sleep(ms(7500)).await;
    assert_eq!((pool.stats().target, pool.stats().size), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn demand_is_concurrent_use_and_not_the_count_of_borrows() {
    let (_manager, pool) = start(builder(ms(10)).max_size(200)).await;
    for _ in 0..7000 {
        let thing = pool.acquire().await.unwrap();
        sleep(ms(5)).await;
        drop(thing);
        sleep(ms(5)).await;
    }
    let stats = pool.stats();
    assert!(
        (1..=2).contains(&stats.target) && stats.created <= 2,
        "{stats:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn waiting_callers_and_unfinished_holds_count_as_demand() {
    let (manager, pool) = start(
        builder(ms(0))
            .max_size(1)
            .sample_period(ms(100))
            .tunable(["max-size"]),
    )
    .await;
    let _held = pool.acquire().await.unwrap();
    let _waiting = steady(&pool, 3);
    sleep(ms(2000)).await;
    manager
        .tune("things", Tune::set("max-size", 100))
        .await
        .unwrap();
    assert_eq!(pool.stats().target, 8);
}

#[tokio::test(start_paused = true)]
async fn a_burst_leaves_at_most_six_objects() {
    for (min_idle, phase) in [0, 1, 5]
        .into_iter()
        .flat_map(|min| [0, 30, 60, 99].map(|phase| (min, phase)))
    {
        let (_manager, pool) = start(builder(ms(150)).max_size(50).min_idle(min_idle)).await;
        // By the longer pause, a pool without a minimum has emptied.
        sleep(ms(if min_idle == 0 { 6000 } else { 0 } + phase)).await;
        let request = |pool: AdaptivePool<Recorder>| async move {
            let _thing = pool.acquire().await.unwrap();
            sleep(ms(2)).await;
        };
        (0..50)
            .map(|_| request(pool.clone()))
            .collect::<JoinSet<_>>()
            .join_all()
            .await;
        for _ in 0..100 {
            sleep(ms(100)).await;
            assert!(
                pool.stats().size <= 6,
                "{min_idle} at {phase}: {:?}",
                pool.stats()
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_waiter_takes_a_returned_object_rather_than_wait_for_the_new_one() {
    let (_manager, pool) = start(builder(ms(150))).await;
    let held = pool.acquire().await.unwrap();
    let release = async {
        sleep(ms(10)).await;
        drop(held);
    };
    let (thing, ()) = tokio::join!(pool.acquire_timeout(ms(11)), release);
    assert_eq!(thing.unwrap().id, 0);
}
