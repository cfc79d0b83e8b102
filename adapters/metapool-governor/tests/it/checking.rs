use std::{
    num::NonZeroU32,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use governor::clock::{Clock, FakeRelativeClock};
use metapool_governor::RateLimitError;
use tokio::time::advance;

use crate::{metric, ms, per_second, spend_all, started};

#[tokio::test(start_paused = true)]
async fn peeking_spends_nothing() {
    let (_manager, limiter) = started(per_second(1).burst(5)).await;
    limiter.check_n(2).unwrap();
    assert!((0..100).all(|_| limiter.available() == 3));
    assert_eq!(spend_all(&limiter), 3);
}

#[tokio::test]
async fn a_clock_that_steps_back_costs_no_permits() {
    let seconds = Arc::new(AtomicU64::new(100));
    let clock = Arc::clone(&seconds);
    let (_manager, limiter) =
        started(per_second(10).clock(move || Duration::from_secs(clock.load(Relaxed)))).await;
    limiter.check().unwrap();
    seconds.store(95, Relaxed);
    assert_eq!(spend_all(&limiter), 9);
}

#[tokio::test(start_paused = true)]
async fn the_rate_is_permits_for_each_period() {
    let (_manager, limiter) = started(per_second(20).burst(5)).await;
    assert_eq!(spend_all(&limiter), 5);
    let mut passed = 0;
    for _ in 0..200 {
        advance(ms(10)).await;
        passed += spend_all(&limiter);
    }
    assert_eq!(passed, 40);
}

#[tokio::test(start_paused = true)]
async fn a_short_wait_is_exact_and_rounds_up_to_a_second() {
    let (_manager, limiter) = started(per_second(5).burst(1)).await;
    limiter.check().unwrap();
    let refusal = limiter.check().unwrap_err();
    assert_eq!(refusal.retry_after(), Some(ms(200)));
    assert_eq!(refusal.retry_after_secs(), Some(1));
    advance(ms(200)).await;
    limiter.check().unwrap();
}

#[tokio::test(start_paused = true)]
async fn several_permits_are_taken_together_or_not_at_all() {
    let (_manager, limiter) = started(per_second(10)).await;
    limiter.check_n(7).unwrap();
    assert_eq!(limiter.check_n(5).unwrap_err().retry_after(), Some(ms(200)));
    for permits in [11, u32::MAX] {
        assert!(matches!(
            limiter.check_n(permits),
            Err(RateLimitError::ExceedsBurst { burst: 10, .. })
        ));
    }
    limiter.check_n(0).unwrap();
    assert_eq!(spend_all(&limiter), 3);
}

#[tokio::test]
async fn every_decision_is_the_one_that_governor_makes() {
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..20 {
        let [limit, burst] =
            [random.u32(1..500), random.u32(1..20)].map(|n| NonZeroU32::new(n).unwrap());
        let clock = FakeRelativeClock::default();
        let quota = governor::Quota::per_second(limit).allow_burst(burst);
        let raw = governor::RateLimiter::direct_with_clock(quota, clock.clone());
        let now = clock.clone();
        let builder = per_second(limit.get())
            .burst(burst.get())
            .clock(move || now.now().into());
        let (_manager, limiter) = started(builder).await;
        for _ in 0..500 {
            clock.advance(Duration::from_micros(random.u64(..5_000)));
            let permits = NonZeroU32::new(random.u32(1..=burst.get())).unwrap();
            let expected = raw
                .check_n(permits)
                .unwrap()
                .map_err(|no| Some(no.wait_time_from(clock.now())));
            assert_eq!(
                limiter
                    .check_n(permits.get())
                    .map_err(|no| no.retry_after()),
                expected
            );
            assert_eq!(
                limiter
                    .key("k")
                    .check_n(permits.get())
                    .map_err(|no| no.retry_after()),
                expected
            );
        }
    }
}

#[tokio::test]
async fn racing_threads_get_exactly_the_burst_and_are_all_counted() {
    let (manager, limiter) = started(per_second(10_000).clock(|| Duration::ZERO)).await;
    let race = || (0..5_000).filter(|_| limiter.check().is_ok()).count();
    let passed: usize = std::thread::scope(|scope| {
        let threads = [(); 4].map(|()| scope.spawn(race));
        // A peek takes the bucket off the lock-free path and puts it back.
        while !threads.iter().all(|thread| thread.is_finished()) {
            limiter.available();
            std::thread::yield_now();
        }
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .sum()
    });
    assert_eq!(passed, 10_000);
    assert_eq!(
        metric(&manager, "ratelimiter.acquired.total").await,
        10_000.0
    );
    assert_eq!(
        metric(&manager, "ratelimiter.rejected.total").await,
        10_000.0
    );
    assert_eq!(metric(&manager, "ratelimiter.available.tokens").await, 0.0);
}

#[tokio::test]
async fn a_thread_that_is_held_up_is_not_refused_for_what_others_took_meanwhile() {
    // Nobody can check once a nanosecond, but a pause of a microsecond is worth a whole burst.
    let (_manager, limiter) = started(per_second(1_000_000_000).burst(1000)).await;
    let refusals = || (0..200_000).filter(|_| limiter.check().is_err()).count();
    let refused = std::thread::scope(|scope| {
        [(); 4]
            .map(|()| scope.spawn(refusals))
            .map(|thread| thread.join().unwrap())
    });
    assert_eq!(refused, [0; 4]);
}
