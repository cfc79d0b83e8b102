use metapool_core::{Declaration, LockError, ResourceManager};
use metapool_lock::{Lock, LockFactory};
use tokio::time::{Instant, sleep};

use crate::{builder, secs, start};

#[test]
fn a_local_lock_has_to_be_asked_for_by_name() {
    let error = Declaration::new("locks")
        .with("lease", "5s")
        .build(&LockFactory)
        .unwrap_err();
    assert!(error.to_string().contains("scope: process"), "{error}");
    assert!(Lock::builder("locks").build().is_err());
    assert!(builder().redis("redis").build().is_err());
    assert!(
        Declaration::new("locks")
            .with("scope", "process")
            .build(&LockFactory)
            .is_ok()
    );
}

#[tokio::test(start_paused = true)]
async fn nothing_is_granted_before_the_start_or_after_the_stop() {
    let manager = ResourceManager::new();
    manager.register(builder().build().unwrap()).unwrap();
    let locks = manager.lock("locks").unwrap();
    assert!(matches!(
        locks.acquire("a").await,
        Err(LockError::NotStarted { .. })
    ));
    manager.start().await.unwrap();
    drop(locks.acquire("a").await.unwrap());
    assert!(manager.shutdown().await.is_clean());
    assert!(matches!(
        locks.acquire("a").await,
        Err(LockError::Closed { .. })
    ));
}

#[tokio::test(start_paused = true)]
async fn shutdown_refuses_waiters_and_waits_for_holders_who_go_on_renewing() {
    let (manager, locks) = start(builder().lease(secs(1))).await;
    let began = Instant::now();
    let shutdown = async {
        sleep(secs(1)).await;
        (manager.shutdown().await, began.elapsed())
    };
    let (work, waiter, (report, took)) =
        tokio::join!(biased; locks.run("a", |_| sleep(secs(5))), locks.acquire("a"), shutdown);
    work.unwrap();
    assert!(matches!(waiter, Err(LockError::Closed { .. })));
    assert!(report.is_clean() && took >= secs(5), "{report}");
}

#[tokio::test(start_paused = true)]
async fn the_deadline_signals_loss_and_reports_the_call_site() {
    let (manager, _) = start(builder().stop_timeout(secs(2))).await;
    let locks = manager.lock("locks").unwrap();
    let (handle, line) = (locks.acquire("stuck").await.unwrap(), line!());
    let (report, ()) = tokio::join!(manager.shutdown(), handle.lost());
    let report = report.to_string();
    assert!(
        report.contains(&format!("lifecycle.rs:{line}")) && report.contains("stuck"),
        "{report}"
    );
}
