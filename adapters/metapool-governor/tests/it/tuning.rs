use std::time::Duration;

use metapool_core::Tune;
use tokio::time::advance;

use crate::{SECOND, ms, per_second, spend_all, started, tune};

#[tokio::test(start_paused = true)]
async fn a_retune_gives_no_free_burst() {
    let (manager, limiter) = started(per_second(10)).await;
    assert_eq!(spend_all(&limiter), 10);
    limiter.key("a").check_n(10).unwrap();
    for _ in 0..11 {
        tune(&manager, "limit-for-period", 5).await;
        assert_eq!((spend_all(&limiter), limiter.key("a").available()), (0, 0));
    }
    advance(SECOND).await;
    assert_eq!((spend_all(&limiter), limiter.key("a").available()), (5, 5));
}

#[tokio::test(start_paused = true)]
async fn a_faster_rate_does_not_stall_behind_the_slow_one() {
    let (manager, limiter) = started(per_second(10).burst(10).refill_period(SECOND * 60)).await;
    advance(SECOND * 3600).await;
    assert_eq!(spend_all(&limiter), 10);
    manager
        .tune("api", Tune::set("refill-period", "10ms"))
        .await
        .unwrap();
    assert_eq!(limiter.check().unwrap_err().retry_after(), Some(ms(1)));
}

#[tokio::test(start_paused = true)]
async fn a_larger_burst_adds_only_the_difference() {
    let (manager, limiter) = started(per_second(10)).await;
    limiter.check_n(8).unwrap();
    tune(&manager, "limit-for-period", 25).await;
    assert_eq!(spend_all(&limiter), 17);
}

#[tokio::test(start_paused = true)]
async fn tuning_down_and_up_again_refunds_nothing() {
    let (manager, limiter) = started(per_second(1000)).await;
    assert_eq!(spend_all(&limiter), 1000);
    tune(&manager, "limit-for-period", 1).await;
    assert_eq!(limiter.check().unwrap_err().retry_after(), Some(SECOND));
    tune(&manager, "limit-for-period", 1000).await;
    assert_eq!(spend_all(&limiter), 0);
}

#[tokio::test(start_paused = true)]
async fn a_tune_does_not_charge_for_permits_that_came_back_long_ago() {
    let (manager, limiter) = started(per_second(1_000_000)).await;
    limiter.check_n(1_000_000).unwrap();
    tune(&manager, "limit-for-period", 10).await;
    advance(SECOND * 3600).await;
    assert_eq!(limiter.available(), 10);
    tune(&manager, "limit-for-period", 20).await;
    assert_eq!(limiter.available(), 20);
}

#[tokio::test]
async fn checks_that_race_with_tunes_get_exactly_the_burst() {
    let (manager, limiter) = started(per_second(1000).burst(50_000).clock(|| Duration::ZERO)).await;
    let threads = [(); 2].map(|()| {
        let limiter = limiter.clone();
        std::thread::spawn(move || spend_all(&limiter))
    });
    for limit in [1, 500, 20, 1000].into_iter().cycle() {
        tune(&manager, "limit-for-period", limit).await;
        if threads.iter().all(|thread| thread.is_finished()) {
            break;
        }
    }
    assert_eq!(
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .sum::<usize>(),
        50_000
    );
}

#[tokio::test(start_paused = true)]
async fn a_tune_that_makes_no_quota_changes_nothing() {
    let (manager, limiter) = started(per_second(10)).await;
    let before = limiter.quota();
    for bad in [
        Tune::set("limit-for-period", 0),
        Tune::set("limit-for-period", u32::MAX),
        Tune::set("burst", 0),
        Tune::set("burst", u32::MAX),
        Tune::set("refill-period", Duration::ZERO),
        Tune::set("refill-period", Duration::MAX),
    ] {
        manager.tune("api", bad).await.unwrap_err();
    }
    assert_eq!(limiter.quota(), before);
}

#[tokio::test(start_paused = true)]
async fn the_extremes_of_every_setting_do_not_overflow() {
    let builder = per_second(1_000_000_000).burst(u32::MAX);
    let (manager, limiter) = started(builder).await;
    limiter.check_n(u32::MAX).unwrap();
    tune(&manager, "burst", 1).await;
    tune(&manager, "limit-for-period", 1).await;
    manager
        .tune("api", Tune::set("refill-period", "3650d"))
        .await
        .unwrap();
    assert_eq!(
        limiter.check().unwrap_err().retry_after(),
        Some(SECOND * 3650 * 86_400)
    );
    limiter.check_n(u32::MAX).unwrap_err();
}
