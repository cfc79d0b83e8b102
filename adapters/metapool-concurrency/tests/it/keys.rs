use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use futures_util::poll;
use metapool_concurrency::AcquireErrorKind;
use metapool_core::Tune;
use tokio::task::{JoinSet, yield_now};
use tokio::time::{Instant, sleep};

use crate::{SECOND, limits, metric, queue, started};

#[tokio::test(start_paused = true)]
async fn a_saturated_key_never_blocks_another() {
    let (manager, limit) = started(limits(3, 1)).await;
    let _slow = limit.key("slow").try_acquire().unwrap();
    for _ in 0..100 {
        queue(&limit, "slow").await;
    }
    let _others = (
        limit.key("other").try_acquire().unwrap(),
        limit.try_acquire().unwrap(),
    );
    assert_eq!(limit.key("third").try_acquire().unwrap_err().limit, 3);
    assert_eq!(
        (
            metric(&manager, "resource.in.use").await,
            metric(&manager, "resource.waiting").await
        ),
        (3.0, 100.0)
    );
}

#[tokio::test(start_paused = true)]
async fn a_keys_calls_start_in_order_even_when_polled_backwards() {
    let (_manager, limit) = started(limits(3, 3)).await;
    let held = [(); 3].map(|()| limit.key("a").try_acquire().unwrap());
    let mut waiters: Vec<_> = (0..9)
        .map(|number| (number, Box::pin(limit.key("a").acquire())))
        .collect();
    for (_, waiter) in &mut waiters {
        assert!(poll!(waiter).is_pending());
    }
    drop(held);
    assert!(
        limit.key("a").try_acquire().is_err(),
        "a newcomer overtook the line"
    );
    let mut order = Vec::new();
    while !waiters.is_empty() {
        for index in (0..waiters.len()).rev() {
            if poll!(&mut waiters[index].1).is_ready() {
                order.push(waiters.remove(index).0);
            }
        }
        yield_now().await;
    }
    assert_eq!(order, Vec::from_iter(0..9));
}

#[tokio::test(start_paused = true)]
async fn keys_take_turns_at_the_total() {
    let (_manager, limit) = started(limits(1, 10)).await;
    let held = limit.try_acquire().unwrap();
    let (first, second) = (queue(&limit, "big").await, queue(&limit, "big").await);
    let small = queue(&limit, "small").await;
    drop(held);
    drop(first.await.unwrap().unwrap());
    let small = small.await.unwrap().unwrap();
    assert!(!second.is_finished());
    drop(small);
    drop(second.await.unwrap().unwrap());
}

#[tokio::test(start_paused = true)]
async fn one_timeout_covers_the_key_and_the_total() {
    let (manager, limit) = started(limits(1, 1).acquire_timeout(SECOND * 2)).await;
    let held = limit.key("a").try_acquire().unwrap();
    let since = Instant::now();
    let waiter = queue(&limit, "a").await;
    sleep(SECOND).await;
    let _rival = queue(&limit, "b").await;
    drop(held);
    let error = waiter.await.unwrap().unwrap_err();
    assert_eq!(
        (
            error.kind(),
            error.waited.as_secs(),
            since.elapsed().as_secs()
        ),
        (AcquireErrorKind::Busy, 2, 2)
    );
    assert_eq!(metric(&manager, "resource.timeouts.total").await, 1.0);
}

#[tokio::test(start_paused = true)]
async fn a_timeout_at_a_key_gives_the_keys_figures_but_not_the_key() {
    let (_manager, limit) = started(limits(64, 1)).await;
    let _held = limit.key("secret").try_acquire().unwrap();
    let error = limit
        .key("secret")
        .acquire_timeout(SECOND)
        .await
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("1 of 1 in use") && !error.contains("secret"),
        "{error}"
    );
}

#[tokio::test(start_paused = true)]
async fn the_queue_is_bounded_over_all_keys() {
    let (_manager, limit) = started(limits(2, 1).max_waiters(3)).await;
    let _held = ["a", "b"].map(|key| limit.key(key).try_acquire().unwrap());
    let _waiters = (
        queue(&limit, "a").await,
        queue(&limit, "b").await,
        queue(&limit, "c").await,
    );
    for key in ["a", "c", "d"] {
        assert_eq!(
            limit.key(key).acquire().await.unwrap_err().kind(),
            AcquireErrorKind::QueueFull
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_waiter_cancelled_on_its_turn_passes_the_turn_on() {
    let (_manager, limit) = started(limits(5, 1)).await;
    let held = limit.key("a").try_acquire().unwrap();
    let mut first = Box::pin(limit.key("a").acquire());
    assert!(poll!(&mut first).is_pending());
    let (second, since) = (queue(&limit, "a").await, Instant::now());
    drop((held, first));
    drop(second.await.unwrap().unwrap());
    assert!(since.elapsed().is_zero());
}

#[tokio::test(start_paused = true)]
async fn the_limit_for_a_key_is_tuned_live() {
    let (manager, limit) = started(limits(10, 1)).await;
    let mut held = vec![limit.key("a").try_acquire().unwrap()];
    let waiters = [queue(&limit, "a").await, queue(&limit, "a").await];
    manager
        .tune("calls", Tune::set("max-per-key", 3))
        .await
        .unwrap();
    for waiter in waiters {
        held.push(waiter.await.unwrap().unwrap());
    }
    manager
        .tune("calls", Tune::set("max-per-key", 2))
        .await
        .unwrap();
    held.pop();
    assert!(limit.key("a").try_acquire().is_err());
    held.pop();
    assert!(limit.key("a").try_acquire().is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_waiter_at_the_total_respects_a_lowered_limit_for_its_key() {
    let (manager, limit) = started(limits(2, 2)).await;
    let (own, other) = (
        limit.key("a").try_acquire().unwrap(),
        limit.try_acquire().unwrap(),
    );
    let waiter = queue(&limit, "a").await;
    manager
        .tune("calls", Tune::set("max-per-key", 1))
        .await
        .unwrap();
    drop(other);
    sleep(SECOND).await;
    assert!(!waiter.is_finished() && limit.try_acquire().is_ok());
    drop(own);
    drop(waiter.await.unwrap().unwrap());
}

#[tokio::test(start_paused = true)]
async fn idle_keys_are_forgotten_at_once() {
    let (manager, limit) = started(limits(10_000, 1)).await;
    let held: Vec<_> = (0..10_000)
        .map(|key| limit.key(&key.to_string()).try_acquire().unwrap())
        .collect();
    limit
        .key("refused")
        .acquire_timeout(SECOND)
        .await
        .unwrap_err();
    assert_eq!(metric(&manager, "concurrency.keys").await, 10_000.0);
    drop(held);
    assert_eq!(metric(&manager, "concurrency.keys").await, 0.0);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn racing_and_cancelled_callers_never_exceed_a_limit_or_lose_a_permit() {
    let (manager, limit) = started(limits(5, 2)).await;
    let inside = Arc::new([const { AtomicUsize::new(0) }; 5]);
    let caller = |seed| {
        let (limit, inside, mut random) = (
            limit.clone(),
            Arc::clone(&inside),
            fastrand::Rng::with_seed(seed),
        );
        async move {
            for _ in 0..500 {
                let key = random.usize(..4);
                let acquire = limit.key(["a", "b", "c", "d"][key]).acquire();
                let cancel = random.u8(..4) == 0;
                let permit = tokio::select! {
                    biased;
                    permit = acquire => permit.unwrap(),
                    () = yield_now(), if cancel => continue,
                };
                assert!(inside[key].fetch_add(1, SeqCst) < 2 && inside[4].fetch_add(1, SeqCst) < 5);
                yield_now().await;
                inside[key].fetch_sub(1, SeqCst);
                inside[4].fetch_sub(1, SeqCst);
                drop(permit);
            }
        }
    };
    (0..24).map(caller).collect::<JoinSet<_>>().join_all().await;
    for name in ["concurrency.keys", "resource.in.use", "resource.waiting"] {
        assert_eq!(metric(&manager, name).await, 0.0, "{name}");
    }
}
