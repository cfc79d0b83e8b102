use metapool_core::{Declaration, Quota, ResourceManager};
use metapool_governor::{GovernorFactory, RateLimitError};

use crate::{SECOND, ms, per_second, started};

#[tokio::test(start_paused = true)]
async fn it_admits_only_while_running() {
    let manager = ResourceManager::new();
    let limiter = manager.register(per_second(10).build().unwrap()).unwrap();
    assert!(matches!(limiter.check(), Err(RateLimitError::NotStarted)));
    manager.start().await.unwrap();
    limiter.check().unwrap();
    manager.shutdown().await;
    assert!(matches!(limiter.check(), Err(RateLimitError::Closed)));
    assert!(matches!(
        limiter.key("a").check(),
        Err(RateLimitError::Closed)
    ));
}

#[tokio::test(start_paused = true)]
async fn the_capability_shares_the_limit_with_the_handle() {
    let (manager, limiter) = started(per_second(10)).await;
    let capability = manager.rate_limiter("api").unwrap();
    capability.try_acquire(Some("a"), 4).await.unwrap();
    capability.acquire(None, 10, SECOND).await.unwrap();
    assert_eq!(
        (
            limiter.key("a").available(),
            capability.remaining(None).await.unwrap()
        ),
        (6, 0)
    );
}

#[test]
fn a_rate_without_a_unit_is_refused_at_load() {
    let rate = Declaration::new("api").with("limit-for-period", 20);
    for declaration in [rate.clone(), rate.clone().with("refill-period", 1)] {
        let error = declaration.build(&GovernorFactory).unwrap_err().to_string();
        assert!(error.contains("refill-period"), "{error}");
    }
    let resource = rate
        .with("refill-period", "1s")
        .build(&GovernorFactory)
        .unwrap();
    assert_eq!(
        resource.managed().rate_limiter().unwrap().quota(),
        Quota::new(20, SECOND, None).unwrap()
    );
}

#[tokio::test(start_paused = true)]
async fn the_fallback_needs_no_start_and_follows_tunes() {
    let limiter = metapool_governor::fallback(Quota::new(10, SECOND, None).unwrap(), 10);
    limiter.try_acquire(Some("a"), 10).await.unwrap();
    limiter.retune(Quota::new(2, SECOND, None).unwrap(), 10);
    limiter.sweep();
    assert_eq!(
        limiter
            .try_acquire(Some("a"), 1)
            .await
            .unwrap_err()
            .retry_after(),
        Some(ms(500))
    );
}

#[test]
fn it_passes_the_conformance_suite() {
    metapool_testkit::conformance::resource(|| per_second(1000).build()).run();
}
