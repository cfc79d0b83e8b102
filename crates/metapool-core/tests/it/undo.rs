use metapool_core::*;
use tokio::time::sleep;

use crate::fake::{millis, secs, tunable_pool};

fn size(value: u64) -> Tune {
    Tune::set("max-size", value)
}

#[tokio::test(start_paused = true)]
async fn an_expired_tune_gives_way_to_what_was_there_before() {
    let (manager, pool) = tunable_pool().await;
    manager.tune("pool", size(20)).await.unwrap();
    manager.tune("pool", size(30).ttl(secs(20))).await.unwrap();
    manager.tune("pool", size(40).ttl(secs(10))).await.unwrap();
    assert_eq!(
        manager
            .resource("pool")
            .unwrap()
            .setting("max-size")
            .unwrap()
            .expires_in,
        Some(secs(10))
    );
    sleep(millis(9_999)).await;
    assert_eq!(pool.limit(), 40);
    sleep(millis(2)).await;
    assert_eq!(pool.limit(), 30);
    sleep(secs(10)).await;
    assert_eq!(
        (pool.limit(), manager.audit()[0].action),
        (20, Action::Expire)
    );
}

#[tokio::test(start_paused = true)]
async fn expiry_neither_overwrites_a_later_change_nor_revives_an_expired_one() {
    let (manager, pool) = tunable_pool().await;
    manager.tune("pool", size(20).ttl(secs(5))).await.unwrap();
    manager.tune("pool", size(30).ttl(secs(10))).await.unwrap();
    sleep(secs(6)).await;
    assert_eq!(pool.limit(), 30);
    sleep(secs(5)).await;
    assert_eq!(pool.limit(), 10);

    manager
        .tune("pool", size(20).and("timeout", "1s").ttl(secs(5)))
        .await
        .unwrap();
    manager.tune("pool", size(50)).await.unwrap();
    sleep(secs(6)).await;
    assert_eq!(pool.limit(), 50);
    assert_eq!(
        manager
            .resource("pool")
            .unwrap()
            .setting("timeout")
            .unwrap()
            .value,
        "30s"
    );
}

#[tokio::test(start_paused = true)]
async fn an_undo_that_would_leave_invalid_settings_is_refused_and_audited() {
    let (manager, pool) = tunable_pool().await;
    manager.tune("pool", size(40).ttl(secs(5))).await.unwrap();
    manager
        .tune("pool", Tune::set("min-idle", 30))
        .await
        .unwrap();
    sleep(secs(6)).await;
    let entry = &manager.audit()[0];
    assert_eq!(
        (pool.limit(), entry.action, entry.outcome),
        (40, Action::Expire, Outcome::Refused)
    );
}

#[tokio::test(start_paused = true)]
async fn a_guard_undoes_a_tune_only_if_health_gets_worse_in_its_time() {
    let (manager, pool) = tunable_pool().await;
    manager.tune("pool", size(20).guard(secs(5))).await.unwrap();
    sleep(secs(6)).await;
    pool.set_health(Health::degraded("slow"));
    sleep(secs(2)).await;
    assert_eq!(pool.limit(), 20);

    manager
        .tune("pool", size(30).guard(secs(10)))
        .await
        .unwrap();
    sleep(secs(3)).await;
    assert_eq!(pool.limit(), 30);
    pool.set_health(Health::down("gone"));
    sleep(secs(1)).await;
    assert_eq!(
        (pool.limit(), manager.audit()[0].action),
        (20, Action::Guard)
    );
    assert!(manager.audit()[0].reason.as_ref().unwrap().contains("gone"));
}

#[tokio::test(start_paused = true)]
async fn a_guard_does_not_overwrite_a_later_change() {
    let (manager, pool) = tunable_pool().await;
    manager
        .tune("pool", size(20).guard(secs(10)))
        .await
        .unwrap();
    manager.tune("pool", size(30).ttl(secs(5))).await.unwrap();
    pool.set_health(Health::down("gone"));
    sleep(secs(2)).await;
    assert_eq!(pool.limit(), 30);
    sleep(secs(4)).await;
    assert_eq!(pool.limit(), 10);
}

#[tokio::test(start_paused = true)]
async fn an_operators_tune_pauses_the_autopilot_until_it_expires() {
    let (manager, pool) = tunable_pool().await;
    manager.tune("pool", size(12).by_autopilot()).await.unwrap();
    manager.tune("pool", size(30).ttl(secs(5))).await.unwrap();
    assert_eq!(
        manager
            .tune("pool", size(14).by_autopilot())
            .await
            .unwrap_err()
            .kind,
        TuneErrorKind::Conflict
    );
    sleep(secs(6)).await;
    assert_eq!(pool.limit(), 12);
    manager.tune("pool", size(14).by_autopilot()).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_refused_undo_is_made_once_what_rested_on_it_has_gone() {
    let (manager, pool) = tunable_pool().await;
    manager.tune("pool", size(40).ttl(secs(60))).await.unwrap();
    sleep(secs(5)).await;
    let floor = Tune::set("min-idle", 30).ttl(secs(60));
    manager.tune("pool", floor).await.unwrap();
    sleep(secs(56)).await;
    let other = Tune::set("timeout", "1s");
    manager.tune("pool", other).await.unwrap();
    sleep(secs(1)).await;
    assert_eq!(pool.limit(), 40);

    sleep(secs(5)).await;
    assert_eq!(pool.limit(), 10);
    let audit = manager.audit();
    let refusals = audit.iter().filter(|it| it.outcome == Outcome::Refused);
    assert_eq!(refusals.count(), 1);
}
