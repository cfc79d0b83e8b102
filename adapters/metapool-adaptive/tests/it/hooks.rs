use metapool_adaptive::Reason;
use tokio::time::sleep;

use crate::support::{builder, ms, start};

#[tokio::test(start_paused = true)]
async fn each_path_runs_its_hooks_in_order() {
    let (manager, pool) = start(builder(ms(5)).validate_after(ms(0))).await;
    assert_eq!(pool.factory().calls(), ["create", "validate", "passivate"]);
    let reused = pool.acquire().await.unwrap();
    assert_eq!(pool.factory().calls(), ["validate", "activate"]);
    let mut new = pool.acquire().await.unwrap();
    assert_eq!(pool.factory().calls(), ["create", "activate"]);
    drop(reused);
    assert_eq!(pool.factory().calls(), ["passivate"]);
    new.broken = true;
    drop(new);
    assert_eq!(pool.factory().calls(), ["destroy"]);
    assert!(manager.shutdown().await.is_clean());
    assert_eq!(pool.factory().calls().last(), Some(&"destroy"));
}

#[tokio::test(start_paused = true)]
async fn validation_is_skipped_for_an_object_used_a_moment_ago() {
    let (_manager, pool) = start(builder(ms(0)).check_interval(ms(0))).await;
    for (pause, validated) in [(400, false), (400, false), (500, true)] {
        sleep(ms(pause)).await;
        pool.factory().calls();
        drop(pool.acquire().await.unwrap());
        assert_eq!(pool.factory().calls().contains(&"validate"), validated);
    }
}

#[tokio::test(start_paused = true)]
async fn background_work_never_touches_a_lent_object() {
    let (_manager, pool) = start(
        builder(ms(0))
            .max_size(1)
            .max_lifetime(ms(500))
            .idle_timeout(ms(200)),
    )
    .await;
    let held = pool.acquire().await.unwrap();
    pool.factory().calls();
    sleep(ms(10_000)).await;
    assert!(pool.factory().calls().is_empty());
    drop(held);
    assert_eq!(pool.stats().discarded(Reason::Lifetime), 1);
}

#[tokio::test(start_paused = true)]
async fn a_new_object_that_cannot_be_activated_fails_its_caller_instead_of_looping() {
    let (_manager, pool) = start(builder(ms(0))).await;
    *pool.factory().failing.lock().unwrap() = "activate";
    assert!(
        pool.acquire()
            .await
            .unwrap_err()
            .to_string()
            .contains("activate failed")
    );
    assert_eq!(pool.stats().created, 2);
}

#[tokio::test(start_paused = true)]
async fn a_discarded_object_is_destroyed_and_a_detached_one_is_not() {
    let (_manager, pool) = start(builder(ms(0)).max_size(1)).await;
    pool.acquire().await.unwrap().discard();
    assert_eq!(pool.factory().calls().last(), Some(&"destroy"));
    assert_eq!(pool.acquire().await.unwrap().detach().id, 1);
    assert_eq!(pool.acquire().await.unwrap().id, 2);
    assert!(!pool.factory().calls().contains(&"destroy"));
}

#[tokio::test(start_paused = true)]
async fn a_reclaimed_leak_is_replaced_and_destroyed_only_when_it_returns() {
    let (_manager, pool) = start(
        builder(ms(0))
            .max_size(1)
            .leak_threshold(ms(200))
            .reclaim_leaks(true),
    )
    .await;
    let leaked = pool.acquire().await.unwrap();
    let replacement = pool.acquire_timeout(ms(400)).await.unwrap();
    assert_eq!((leaked.id, replacement.id), (0, 1));
    assert!(!pool.factory().calls().contains(&"destroy"));
    drop(leaked);
    assert_eq!(pool.stats().discarded(Reason::Leaked), 1);
    assert!(pool.try_acquire().await.is_err());
}
