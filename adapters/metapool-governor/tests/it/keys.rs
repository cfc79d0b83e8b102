use std::time::Duration;

use futures_util::poll;
use tokio::time::{Instant, sleep};

use crate::{SECOND, metric, ms, per_second, started, tune};

#[tokio::test(start_paused = true)]
async fn each_key_has_the_whole_quota() {
    let (manager, limiter) = started(per_second(3)).await;
    let long = "x".repeat(1 << 16);
    for key in [
        "",
        "\0",
        "a",
        "a\0",
        "\0a",
        "1234567",
        "12345678",
        "123456789",
        &long,
        &format!("{long}y"),
    ] {
        limiter.key(key).check_n(3).unwrap();
        limiter.key(key).check().unwrap_err();
    }
    assert_eq!(
        (limiter.available(), limiter.key("unseen").available()),
        (3, 3)
    );
    assert_eq!(metric(&manager, "ratelimiter.keys").await, 10.0);
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_keys_is_bounded_refills_nobody_and_is_forgotten() {
    let (manager, limiter) = started(per_second(5).max_keys(1000)).await;
    limiter.key("a").check_n(5).unwrap();
    let admitted = (0..10_000)
        .filter(|key| limiter.key(&key.to_string()).check().is_ok())
        .count();
    assert!(
        admitted > 9_900,
        "newcomers are not shut out, but only {admitted} passed"
    );
    assert_eq!(metric(&manager, "ratelimiter.keys").await, 1000.0);
    assert_eq!(
        limiter.key("a").check().unwrap_err().retry_after(),
        Some(ms(200))
    );

    sleep(SECOND * 3).await;
    assert_eq!(metric(&manager, "ratelimiter.keys").await, 0.0);
    assert_eq!(limiter.key("a").available(), 5);
}

#[tokio::test(start_paused = true)]
async fn a_key_beyond_the_cap_is_limited_and_stays_so_when_room_is_made() {
    let (manager, limiter) = started(per_second(5).max_keys(1)).await;
    limiter.key("first").check().unwrap();
    limiter.key("late").check_n(5).unwrap();
    limiter.key("late").check().unwrap_err();
    tune(&manager, "max-keys", 2).await;
    limiter.key("late").check().unwrap_err();
    assert_eq!(metric(&manager, "ratelimiter.keys").await, 2.0);
}

#[tokio::test]
async fn reaching_the_cap_degrades_the_health() {
    let (manager, limiter) = started(per_second(5).max_keys(1).clock(|| Duration::ZERO)).await;
    limiter.key("a").check().unwrap();
    limiter.key("b").check().unwrap();
    let named = async || {
        manager
            .health()
            .get("api")
            .unwrap()
            .reason
            .contains("max-keys")
    };
    metapool_testkit::eventually("the health to name the setting", named).await;
}

#[tokio::test(start_paused = true)]
async fn waiting_at_one_key_delays_no_other() {
    let (_manager, limiter) = started(per_second(1).refill_period(SECOND * 5)).await;
    limiter.key("a").check().unwrap();
    let since = Instant::now();
    let mut waiting = Box::pin(limiter.key("a").wait(SECOND * 9));
    assert!(poll!(&mut waiting).is_pending());
    limiter.key("b").wait(Duration::ZERO).await.unwrap();
    waiting.await.unwrap();
    assert_eq!(since.elapsed(), SECOND * 5);
}
