use std::time::Duration;

use futures_util::{future::join_all, poll};
use metapool_governor::{GovernorLimiter, RateLimitError};
use tokio::{
    task::{JoinHandle, yield_now},
    time::{Instant, advance},
};

use crate::{SECOND, metric, ms, per_second, spend_all, started, tune};

/// Puts a caller in line. It ends with how long it waited.
async fn queue(
    limiter: &GovernorLimiter,
    permits: u32,
    max_wait: Duration,
) -> JoinHandle<Result<Duration, RateLimitError>> {
    let (limiter, since) = (limiter.clone(), Instant::now());
    let waiter = tokio::spawn(async move {
        limiter
            .wait_n(permits, max_wait)
            .await
            .map(|()| since.elapsed())
    });
    yield_now().await;
    waiter
}

#[tokio::test(start_paused = true)]
async fn waiters_are_served_in_order_whatever_they_ask_for() {
    let (_manager, limiter) = started(per_second(10)).await;
    spend_all(&limiter);
    let mut waiters = Vec::new();
    for permits in [5, 1, 3, 1] {
        waiters.push(queue(&limiter, permits, Duration::MAX).await);
    }
    let waits: Vec<_> = join_all(waiters)
        .await
        .into_iter()
        .map(|wait| wait.unwrap().unwrap())
        .collect();
    assert_eq!(waits, [500, 600, 900, 1000].map(ms));
}

#[tokio::test(start_paused = true)]
async fn a_checking_loop_does_not_starve_a_large_waiter() {
    let (_manager, limiter) = started(per_second(100).burst(5)).await;
    spend_all(&limiter);
    let waiter = queue(&limiter, 5, SECOND).await;
    for elapsed in 0..50 {
        assert_eq!(
            limiter.check().unwrap_err().retry_after(),
            Some(ms(60 - elapsed))
        );
        advance(ms(1)).await;
    }
    assert_eq!(waiter.await.unwrap().unwrap(), ms(50));
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_cannot_end_in_time_is_refused_at_once() {
    let (_manager, limiter) = started(per_second(10)).await;
    spend_all(&limiter);
    let _ahead = queue(&limiter, 3, SECOND).await;
    let since = Instant::now();
    assert_eq!(
        limiter.wait(ms(399)).await.unwrap_err().retry_after(),
        Some(ms(400))
    );
    assert_eq!(since.elapsed(), Duration::ZERO);
    limiter.wait(ms(400)).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_waiter_spends_nothing_and_the_next_moves_up() {
    let (manager, limiter) = started(per_second(10)).await;
    spend_all(&limiter);
    let first = queue(&limiter, 10, SECOND).await;
    let second = queue(&limiter, 1, SECOND * 5).await;
    assert_eq!(metric(&manager, "ratelimiter.waiting").await, 2.0);
    first.abort();
    assert_eq!(second.await.unwrap().unwrap(), ms(100));
    assert_eq!(metric(&manager, "ratelimiter.waiting").await, 0.0);
}

#[tokio::test(start_paused = true)]
async fn a_rate_finer_than_the_timer_is_still_reached() {
    let (_manager, limiter) = started(per_second(100_000).burst(1)).await;
    let since = Instant::now();
    let waiters = (0..5_000).map(|_| limiter.wait(SECOND));
    assert!(join_all(waiters).await.iter().all(Result::is_ok));
    assert!(
        (ms(49)..=ms(52)).contains(&since.elapsed()),
        "{:?}",
        since.elapsed()
    );
}

#[tokio::test(start_paused = true)]
async fn waiters_follow_a_tune() {
    let (manager, limiter) = started(per_second(1).burst(5)).await;
    spend_all(&limiter);
    let (small, large) = (
        queue(&limiter, 1, SECOND * 9).await,
        queue(&limiter, 5, SECOND * 9).await,
    );
    tune(&manager, "limit-for-period", 100).await;
    tune(&manager, "burst", 4).await;
    assert!(matches!(
        large.await.unwrap(),
        Err(RateLimitError::ExceedsBurst {
            permits: 5,
            burst: 4
        })
    ));
    assert_eq!(small.await.unwrap().unwrap(), ms(10));
}

#[tokio::test(start_paused = true)]
async fn a_waiter_that_a_tune_delays_gives_up_at_its_deadline() {
    let (manager, limiter) = started(per_second(10).burst(1)).await;
    spend_all(&limiter);
    let since = Instant::now();
    let waiter = queue(&limiter, 1, ms(300)).await;
    tune(&manager, "limit-for-period", 1).await;
    assert_eq!(
        waiter.await.unwrap().unwrap_err().retry_after(),
        Some(ms(700))
    );
    assert_eq!(since.elapsed(), ms(300));
}

#[tokio::test(start_paused = true)]
async fn the_line_is_bounded() {
    let (_manager, limiter) = started(per_second(10).max_waiters(1)).await;
    spend_all(&limiter);
    let first = queue(&limiter, 1, SECOND).await;
    assert_eq!(
        limiter.wait(SECOND).await.unwrap_err().retry_after(),
        Some(ms(200))
    );
    first.await.unwrap().unwrap();
    limiter.wait(SECOND).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn shutdown_tells_every_waiter() {
    let (manager, limiter) = started(per_second(1)).await;
    limiter.check().unwrap();
    limiter.key("a").check().unwrap();
    let unkeyed = queue(&limiter, 1, Duration::MAX).await;
    let mut keyed = Box::pin(limiter.key("a").wait(Duration::MAX));
    assert!(poll!(&mut keyed).is_pending());
    assert!(manager.shutdown().await.is_clean());
    assert!(matches!(
        unkeyed.await.unwrap(),
        Err(RateLimitError::Closed)
    ));
    assert!(matches!(keyed.await, Err(RateLimitError::Closed)));
}

#[tokio::test(start_paused = true)]
async fn a_waiter_that_is_not_polled_does_not_hold_up_the_line() {
    let (_manager, limiter) = started(per_second(100).burst(1)).await;
    limiter.check().unwrap();
    let since = Instant::now();
    // As in a buffered stream, whose consumer waits at the same limiter.
    let mut parked = Box::pin(limiter.wait(SECOND * 3600));
    assert!(poll!(&mut parked).is_pending());
    limiter.wait(SECOND * 3600).await.unwrap();
    assert!((ms(20)..=ms(30)).contains(&since.elapsed()));
    parked.await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_loop_that_never_has_to_wait_lets_other_tasks_run() {
    let (_manager, limiter) = started(per_second(1000)).await;
    let other = tokio::spawn(async {});
    while !other.is_finished() {
        limiter.wait(Duration::ZERO).await.unwrap();
    }
}
