use std::{future::pending, sync::Arc, time::Duration};

use metapool_core::{LockError, LockOptions, Tune};
use tokio::time::{Instant, advance, sleep, timeout};

use crate::{builder, metric, secs, start};

fn fixed(seconds: u64) -> LockOptions {
    LockOptions::new().fixed_lease(secs(seconds))
}

#[tokio::test(start_paused = true)]
async fn a_lease_renews_while_its_handle_lives() {
    let (manager, locks) = start(builder().lease(secs(1))).await;
    let handle = locks.acquire("a").await.unwrap();
    assert!(timeout(secs(100), handle.lost()).await.is_err());
    assert!(matches!(
        locks.try_acquire("a").await,
        Err(LockError::Held { .. })
    ));
    assert_eq!(metric(&manager, "lock.held").await, 1.0);

    let (lost, owner) = (handle.lost(), handle.owner());
    drop(handle);
    lost.await;
    assert_ne!(locks.try_acquire("a").await.unwrap().owner(), owner);
    assert_eq!(metric(&manager, "lock.lease.expired.total").await, 0.0);
}

#[tokio::test(start_paused = true)]
async fn a_fixed_lease_is_lost_before_the_store_lets_it_go() {
    let (manager, locks) = start(builder()).await;
    let began = Instant::now();
    let first = locks.acquire_with("a", fixed(10)).await.unwrap();
    first.lost().await;
    assert!((secs(8)..secs(10)).contains(&began.elapsed()));
    assert!(matches!(
        locks.try_acquire("a").await,
        Err(LockError::Held { .. })
    ));
    assert!(matches!(
        first.extend(secs(10)).await,
        Err(LockError::NotOwner { .. })
    ));

    let second = locks.acquire("a").await.unwrap();
    assert!(second.fencing_token() > first.fencing_token());
    assert!(matches!(
        first.release().await,
        Err(LockError::NotOwner { .. })
    ));
    second.release().await.unwrap();
    assert_eq!(metric(&manager, "lock.lease.expired.total").await, 1.0);
}

#[tokio::test(start_paused = true)]
async fn extending_lengthens_and_never_shortens() {
    let (_manager, locks) = start(builder()).await;
    let handle = locks.acquire_with("a", fixed(1)).await.unwrap();
    handle.extend(secs(100)).await.unwrap();
    handle.extend(secs(1)).await.unwrap();
    assert!(timeout(secs(80), handle.lost()).await.is_err());
    assert!(matches!(
        locks.try_acquire("a").await,
        Err(LockError::Held { .. })
    ));
}

#[tokio::test(start_paused = true)]
async fn a_holder_that_was_paused_past_its_lease_stays_lost() {
    let (_manager, locks) = start(builder().lease(secs(10))).await;
    let handle = locks.acquire("a").await.unwrap();
    advance(Duration::from_millis(9500)).await;
    sleep(secs(1)).await;
    assert!(!handle.is_valid());
    drop(locks.try_acquire("a").await.unwrap());
}

#[tokio::test(start_paused = true)]
async fn work_is_dropped_when_the_lock_is_lost() {
    let (_manager, locks) = start(builder()).await;
    let witness = Arc::new(());
    let held_by_work = Arc::clone(&witness);
    let handle = locks.acquire_with("a", fixed(1)).await.unwrap();
    let outcome = handle
        .run(async move {
            pending::<()>().await;
            drop(held_by_work)
        })
        .await;
    assert!(matches!(outcome, Err(LockError::NotOwner { .. })));
    assert_eq!(Arc::strong_count(&witness), 1);

    assert_eq!(
        locks
            .run("a", |_| async {
                sleep(secs(60)).await;
                7
            })
            .await
            .unwrap(),
        7
    );
    drop(locks.try_acquire("a").await.unwrap());
}

#[tokio::test]
async fn work_that_blocks_past_the_lease_is_not_reported_as_done() {
    let (_manager, locks) = start(builder().lease(Duration::from_millis(100))).await;
    let outcome = locks
        .run("a", |_| async {
            std::thread::sleep(Duration::from_millis(150))
        })
        .await;
    assert!(matches!(outcome, Err(LockError::NotOwner { .. })));
}

#[tokio::test(start_paused = true)]
async fn a_handle_can_be_dropped_on_a_plain_thread() {
    let (_manager, locks) = start(builder()).await;
    let handle = locks.acquire("a").await.unwrap();
    std::thread::spawn(|| drop(handle)).join().unwrap();
    drop(locks.try_acquire("a").await.unwrap());
}

#[tokio::test(start_paused = true)]
async fn keys_and_leases_out_of_range_are_refused() {
    let (manager, locks) = start(builder().max_lease(secs(20)).tunable(["lease"])).await;
    let handle = locks.acquire_timeout("a", Duration::MAX).await.unwrap();
    for lease in [Duration::ZERO, secs(21), Duration::MAX] {
        let options = LockOptions::new().fixed_lease(lease);
        assert!(matches!(
            locks.acquire_with("b", options).await,
            Err(LockError::Invalid { .. })
        ));
        assert!(matches!(
            handle.extend(lease).await,
            Err(LockError::Invalid { .. })
        ));
    }
    for key in [String::new(), "x".repeat(1025)] {
        assert!(matches!(
            locks.acquire(&key).await,
            Err(LockError::Invalid { .. })
        ));
    }
    assert!(
        manager
            .tune("locks", Tune::set("lease", secs(21)))
            .await
            .is_err()
    );
    manager
        .tune("locks", Tune::set("lease", secs(20)))
        .await
        .unwrap();
    assert!(locks.acquire("b").await.unwrap().remaining() > secs(15));
}
