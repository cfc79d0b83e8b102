use futures_util::{future::join_all, poll};
use metapool_core::{LockError, LockOptions};
use tokio::time::{Instant, sleep};

use crate::{builder, metric, secs, start};

#[tokio::test(start_paused = true)]
async fn waiters_are_served_in_order_and_nobody_barges() {
    let (_manager, locks) = start(builder()).await;
    let held = locks.acquire("a").await.unwrap();
    let began = Instant::now();
    let waiters = join_all((0..25).map(|_| locks.run("a", |token| async move { token })));
    let release = async {
        held.release().await.unwrap();
        assert!(matches!(
            locks.try_acquire("a").await,
            Err(LockError::Held { .. })
        ));
    };
    let (tokens, ()) = tokio::join!(biased; waiters, release);
    assert!(tokens.into_iter().map(Result::unwrap).is_sorted());
    assert!(began.elapsed().is_zero());
}

#[tokio::test(start_paused = true)]
async fn a_wait_ends_at_its_limit() {
    let (manager, locks) = start(builder().acquire_timeout(secs(7))).await;
    let held = locks.acquire("a").await.unwrap();
    assert!(
        matches!(locks.acquire("a").await, Err(LockError::Held { waited, .. }) if waited == secs(7))
    );
    assert_eq!(metric(&manager, "lock.timeout.total").await, 1.0);
    assert_eq!(metric(&manager, "resource.waiting").await, 0.0);
    drop(held);
    drop(locks.try_acquire("a").await.unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_waiter_passes_its_offer_on() {
    let (_manager, locks) = start(builder()).await;
    let held = locks.acquire("a").await.unwrap();
    let (mut first, mut second) = (locks.acquire("a"), locks.acquire("a"));
    assert!(poll!(&mut first).is_pending() && poll!(&mut second).is_pending());
    let began = Instant::now();
    held.release().await.unwrap();
    drop(first);
    drop(second.await.unwrap());
    assert!(began.elapsed().is_zero());
}

#[tokio::test(start_paused = true)]
async fn a_waiter_that_is_not_polled_delays_the_rest_only_briefly() {
    let (_manager, locks) = start(builder().lease(secs(1000))).await;
    let held = locks.acquire("a").await.unwrap();
    let (mut parked, mut second) = (locks.acquire("a"), locks.acquire("a"));
    assert!(poll!(&mut parked).is_pending() && poll!(&mut second).is_pending());
    let began = Instant::now();
    held.release().await.unwrap();
    drop(second.await.unwrap());
    assert!(began.elapsed() < secs(3));
    drop(parked.await.unwrap());
}

#[tokio::test(start_paused = true)]
async fn leases_that_run_out_unreleased_pass_down_the_line() {
    let (_manager, locks) = start(builder()).await;
    let began = Instant::now();
    let handles =
        join_all((0..5).map(|_| locks.acquire_with("a", LockOptions::new().fixed_lease(secs(2)))))
            .await;
    assert!(
        handles
            .iter()
            .map(|handle| handle.as_ref().unwrap().fencing_token())
            .is_sorted()
    );
    assert!((secs(8)..secs(9)).contains(&began.elapsed()));
}

#[tokio::test(start_paused = true)]
async fn waiters_are_bounded_but_a_free_key_is_still_granted() {
    let (_manager, locks) = start(builder().max_waiters(1)).await;
    let _held = locks.acquire("a").await.unwrap();
    let mut waiter = locks.acquire("a");
    assert!(poll!(&mut waiter).is_pending());
    assert!(matches!(
        locks.acquire("a").await,
        Err(LockError::TooManyWaiters { waiting: 1, .. })
    ));
    drop(locks.acquire("b").await.unwrap());
}

#[tokio::test(start_paused = true)]
async fn ten_thousand_waiters_are_all_served() {
    let (manager, locks) = start(builder()).await;
    let held = locks.acquire("a").await.unwrap();
    let tasks: Vec<_> = (0..10_000)
        .map(|_| locks.clone())
        .map(|locks| tokio::spawn(async move { locks.acquire("a").await.map(drop) }))
        .collect();
    sleep(secs(1)).await;
    assert_eq!(metric(&manager, "resource.waiting").await, 10_000.0);
    drop(held);
    for task in tasks {
        task.await.unwrap().unwrap();
    }
}
