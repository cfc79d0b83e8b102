use std::time::Duration;

use metapool_core::{RateLimitError, RateLimiter, Status, Tune};
use metapool_redis::{Algorithm, OnBackendError};
use metapool_testkit::{Proxy, Redis, eventually};
use tokio::time::{Instant, sleep};

use crate::support::*;

pub(crate) const ALGORITHMS: [Algorithm; 3] = [
    Algorithm::TokenBucket,
    Algorithm::FixedWindow,
    Algorithm::SlidingWindow,
];

async fn refusal(limit: &dyn RateLimiter, key: Option<&str>, permits: u32) -> Duration {
    limit
        .try_acquire(key, permits)
        .await
        .unwrap_err()
        .retry_after()
        .unwrap()
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn keys_permits_and_remaining_work_under_each_algorithm() {
    let server = Redis::start();
    let long = "x".repeat(100_000);
    for algorithm in ALGORITHMS {
        let (node, _) = Node::limiting(
            client(&server.url()),
            limiter(10, HOUR).algorithm(algorithm),
        )
        .await;
        let limit = node.manager.rate_limiter("limit").unwrap();
        for key in [None, Some(""), Some("all"), Some(&long)] {
            assert_eq!(limit.remaining(key).await.unwrap(), 10);
            limit.try_acquire(key, 7).await.unwrap();
            let wait = refusal(&*limit, key, 4).await;
            let expected = if algorithm == Algorithm::TokenBucket {
                HOUR / 10
            } else {
                HOUR
            };
            assert!(
                (expected - LONG..=expected).contains(&wait),
                "{algorithm}: {wait:?}"
            );
            assert_eq!(limit.remaining(key).await.unwrap(), 3);
            limit.try_acquire(key, 3).await.unwrap();
            limit.try_acquire(key, 0).await.unwrap();
            assert!(matches!(
                limit.try_acquire(key, 11).await,
                Err(RateLimitError::ExceedsBurst { .. })
            ));
        }
        assert_eq!(
            node.metric("limit", "ratelimiter.acquired.total").await,
            8.0
        );
        assert_eq!(
            node.metric("limit", "ratelimiter.available.tokens").await,
            0.0
        );
    }
    assert!(keys(&server, "*").iter().all(|key| key.len() < 200));
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn permits_are_back_at_the_retry_time_and_keys_then_expire() {
    let server = Redis::start();
    for algorithm in ALGORITHMS {
        let (_node, limit) = Node::limiting(
            client(&server.url()),
            limiter(2, ms(300)).algorithm(algorithm),
        )
        .await;
        let wait = loop {
            if let Err(refusal) = limit.try_acquire(Some("a"), 2).await {
                break refusal.retry_after().unwrap();
            }
        };
        sleep(wait).await;
        limit.try_acquire(Some("a"), 2).await.unwrap();
    }
    eventually("every key has expired", async || {
        keys(&server, "*").is_empty()
    })
    .await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_sliding_window_gives_each_permit_back_by_itself() {
    let server = Redis::start();
    let sliding = limiter(2, Duration::from_secs(20)).algorithm(Algorithm::SlidingWindow);
    let (_node, limit) = Node::limiting(client(&server.url()), sliding).await;
    limit.try_acquire(None, 1).await.unwrap();
    sleep(ms(600)).await;
    limit.try_acquire(None, 1).await.unwrap();
    let (both, one) = (
        refusal(&limit, None, 2).await,
        refusal(&limit, None, 1).await,
    );
    assert!(both >= one + ms(600), "{both:?} {one:?}");
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_sliding_window_stays_small_whatever_the_traffic() {
    let server = Redis::start();
    let sliding = limiter(1_000_000, HOUR).algorithm(Algorithm::SlidingWindow);
    let (_node, limit) = Node::limiting(client(&server.url()), sliding).await;
    for _ in 0..500 {
        limit.try_acquire(None, 1).await.unwrap();
    }
    assert_eq!(limit.remaining(None).await.unwrap(), 999_500);
    assert!(
        server
            .command(&["strlen", "app:v1:sliding-window:all"])
            .parse::<u32>()
            .unwrap()
            < 100
    );
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_key_without_an_expiry_is_repaired_even_by_a_refusal() {
    let server = Redis::start();
    for algorithm in ALGORITHMS {
        let (_node, limit) =
            Node::limiting(client(&server.url()), limiter(1, HOUR).algorithm(algorithm)).await;
        let key = format!("app:v1:{algorithm}:key:a");
        limit.try_acquire(Some("a"), 1).await.unwrap();
        assert_eq!(server.command(&["persist", &key]), "1");
        refusal(&limit, Some("a"), 1).await;
        assert!(pttl(&server, &key) > 0);
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_refusal_is_repeated_locally_for_as_many_permits_or_more_until_a_tune() {
    let server = Redis::start();
    for algorithm in ALGORITHMS {
        let builder = limiter(10, HOUR)
            .algorithm(algorithm)
            .tunable(["limit-for-period"]);
        let (node, limit) = Node::limiting(client(&server.url()), builder).await;
        let before = scripts_run(&server);
        limit.try_acquire(Some("a"), 8).await.unwrap();
        for permits in [3, 3, 4, 10] {
            refusal(&limit, Some("a"), permits).await;
        }
        assert!(limit.try_acquire_now(Some("a"), 3).unwrap().is_err());
        assert_eq!(scripts_run(&server) - before, 2);
        limit.try_acquire(Some("a"), 2).await.unwrap();

        node.manager
            .tune("limit", Tune::set("limit-for-period", 5))
            .await
            .unwrap();
        assert!(limit.try_acquire_now(Some("a"), 3).is_none());
        refusal(&limit, Some("a"), 1).await;
        node.manager
            .tune("limit", Tune::set("limit-for-period", 1_000_000))
            .await
            .unwrap();
        limit.acquire(Some("a"), 3, ms(5000)).await.unwrap();
        node.manager.shutdown().await;
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn waiters_are_served_in_order_or_refused_at_once() {
    let server = Redis::start();
    let (node, limit) = Node::limiting(
        client(&server.url()),
        limiter(5, HOUR).tunable(["refill-period"]),
    )
    .await;
    limit.try_acquire(Some("a"), 5).await.unwrap();
    assert!(
        limit
            .acquire(Some("a"), 1, LONG)
            .await
            .unwrap_err()
            .retry_after()
            .unwrap()
            > LONG
    );

    let (served, mut order) = tokio::sync::mpsc::unbounded_channel();
    for (number, permits) in [5, 1, 3, 1].into_iter().enumerate() {
        let (limit, served) = (limit.clone(), served.clone());
        tokio::spawn(async move {
            limit
                .acquire(Some("a"), permits, Duration::MAX)
                .await
                .unwrap();
            served.send(number).unwrap();
        });
        eventually("it waits", async || {
            node.metric("limit", "resource.waiting").await > number as f64
        })
        .await;
    }
    assert!(refusal(&limit, Some("a"), 1).await > HOUR * 2);
    node.manager
        .tune("limit", Tune::set("refill-period", ms(100)))
        .await
        .unwrap();
    for expected in 0..4 {
        assert_eq!(order.recv().await, Some(expected));
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn stopping_refuses_the_waiters() {
    let server = Redis::start();
    let (node, limit) = Node::limiting(client(&server.url()), limiter(1, HOUR)).await;
    limit.try_acquire(None, 1).await.unwrap();
    let stop = async {
        eventually("both wait", async || {
            node.metric("limit", "resource.waiting").await == 2.0
        })
        .await;
        node.manager.shutdown().await
    };
    let wait = || limit.acquire(None, 1, Duration::MAX);
    let (first, second, report) = tokio::join!(wait(), wait(), stop);
    assert!(matches!(
        (first, second),
        (Err(RateLimitError::Closed), Err(RateLimitError::Closed))
    ));
    assert!(report.is_clean());
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn an_outage_is_met_by_the_same_quota_locally_and_ends_by_itself() {
    let server = Redis::start();
    let (node, limit) = Node::limiting(
        client(&server.url()),
        limiter(10, HOUR).tunable(["limit-for-period"]),
    )
    .await;
    node.manager
        .tune("limit", Tune::set("limit-for-period", 3))
        .await
        .unwrap();
    server.stop();
    limit.try_acquire(Some("a"), 3).await.unwrap();
    refusal(&limit, Some("a"), 1).await;
    assert_eq!(limit.remaining(Some("b")).await.unwrap(), 3);
    node.becomes("limit", Status::Degraded).await;

    server.restart();
    node.becomes("limit", Status::Up).await;
    limit.try_acquire(Some("b"), 1).await.unwrap();
    assert_eq!(keys(&server, "*:key:*"), ["app:v1:token-bucket:key:b"]);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn an_outage_can_deny_or_allow() {
    let server = Redis::start();
    let (node, deny) = Node::limiting(
        client(&server.url()),
        limiter(1, HOUR).on_backend_error(OnBackendError::Deny),
    )
    .await;
    let (_node, allow) = Node::limiting(
        client(&server.url()),
        limiter(1, HOUR).on_backend_error(OnBackendError::Allow),
    )
    .await;
    // A full server answers, but takes no writes.
    server.command(&["config", "set", "maxmemory", "1"]);
    for _ in 0..3 {
        assert!(matches!(
            deny.try_acquire(None, 1).await,
            Err(RateLimitError::Unavailable(_))
        ));
        allow.try_acquire(None, 1).await.unwrap();
    }
    node.becomes("limit", Status::Down).await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn only_the_first_caller_waits_for_a_frozen_link() {
    let server = Redis::start();
    let proxy = Proxy::start(server.addr());
    let (_node, limit) = Node::limiting(
        client(&server.url_via(proxy.addr())).command_timeout(ms(1000)),
        limiter(100, HOUR),
    )
    .await;
    proxy.freeze();
    let began = Instant::now();
    for _ in 0..100 {
        limit.try_acquire(None, 1).await.unwrap();
    }
    assert!(began.elapsed() < ms(10_000));
    refusal(&limit, None, 1).await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_limiter_starts_without_a_client_that_is_not_required() {
    let server = Redis::start();
    server.stop();
    let (node, limit) =
        Node::limiting(client(&server.url()).required(false), limiter(1, HOUR)).await;
    limit.try_acquire(None, 1).await.unwrap();
    refusal(&limit, None, 1).await;
    node.becomes("limit", Status::Degraded).await;
    server.restart();
    node.becomes("limit", Status::Up).await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_higher_rate_earns_nothing_for_the_time_before_the_tune() {
    let server = Redis::start();
    let builder = limiter(1, HOUR).burst(50_000).tunable(["refill-period"]);
    let (node, limit) = Node::limiting(client(&server.url()), builder).await;
    limit.try_acquire(Some("a"), 50_000).await.unwrap();
    sleep(ms(500)).await;
    let tuned = Instant::now();
    node.manager
        .tune("limit", Tune::set("refill-period", ms(1)))
        .await
        .unwrap();
    sleep(ms(50)).await;
    let earned = u128::from(limit.remaining(Some("a")).await.unwrap());
    assert!(
        (49..=tuned.elapsed().as_millis() * 2 + 100).contains(&earned),
        "{earned}"
    );
}
