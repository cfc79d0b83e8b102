use metapool_core::*;
use tokio::time::{sleep, timeout};

use crate::fake::{Handle, Log, Step, millis, secs, setup};

#[tokio::test(start_paused = true)]
async fn lookups_say_what_is_there_instead() {
    let (manager, log) = setup();
    log.fake("main").max_size(3).join(&manager);
    assert_eq!(manager.get::<Handle>("main").unwrap().limit(), 3);
    assert!(
        manager
            .get::<String>("main")
            .unwrap_err()
            .to_string()
            .contains("Handle")
    );
    assert!(
        manager
            .get::<String>("mian")
            .unwrap_err()
            .to_string()
            .contains("\"main\"")
    );
    assert!(
        manager
            .rate_limiter("main")
            .err()
            .unwrap()
            .to_string()
            .contains("not a rate limiter")
    );
    assert!(matches!(
        manager.register(log.fake("main").build().unwrap()),
        Err(Error::Duplicate(_))
    ));
    assert!(matches!(
        manager.add(log.fake("early").build().unwrap()).await,
        Err(Error::WrongState(_))
    ));
    manager.start().await.unwrap();
    assert!(matches!(
        manager.register(log.fake("late").build().unwrap()),
        Err(Error::WrongState(_))
    ));
}

#[tokio::test(start_paused = true)]
async fn an_added_pool_drains_after_the_work_that_uses_it() {
    let (manager, log) = setup();
    log.fake("jobs").tier(Tier::Executor).join(&manager);
    manager.start().await.unwrap();
    manager
        .add(log.fake("tenant").build().unwrap())
        .await
        .unwrap();
    manager.shutdown().await;
    assert_eq!(log.of("stop"), ["jobs", "tenant"]);
    assert!(matches!(
        manager.add(log.fake("late").build().unwrap()).await,
        Err(Error::ShutDown)
    ));
}

#[tokio::test(start_paused = true)]
async fn a_failed_add_leaves_the_service_ready_and_the_name_free() {
    let (manager, log) = setup();
    manager.start().await.unwrap();
    let stuck = log
        .fake("tenant")
        .on_start(Step::Hang)
        .start_timeout(secs(3))
        .build()
        .unwrap();
    let (added, ready) = tokio::join!(manager.add(stuck), async {
        sleep(secs(2)).await;
        manager.health().ready
    });
    assert!(ready && matches!(added, Err(Error::StartTimeout { .. })));
    assert_eq!(log.of("close"), ["tenant"]);
    manager
        .add(log.fake("tenant").build().unwrap())
        .await
        .unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_removed_resource_is_drained_and_leaves_the_metrics() {
    let (manager, log) = setup();
    log.fake("db").on_stop(Step::Take(secs(1))).join(&manager);
    log.fake("user").depends_on(["db"]).join(&manager);
    manager.start().await.unwrap();
    assert!(matches!(
        manager.remove("db").await,
        Err(Error::InUse { .. })
    ));
    assert!(manager.remove("user").await.unwrap().is_clean());
    timeout(millis(10), manager.remove("db")).await.unwrap_err();
    let newcomer = log.fake("new").depends_on(["db"]).build().unwrap();
    assert!(matches!(
        manager.add(newcomer).await,
        Err(Error::Dependency { .. })
    ));
    sleep(secs(2)).await;
    assert!(manager.metrics().await.is_empty() && manager.health().resources.is_empty());
    assert_eq!(log.of("stop"), ["user", "db"]);
}

#[tokio::test(start_paused = true)]
async fn shutdown_hurries_a_removal_and_cancels_an_addition() {
    let (manager, log) = (
        ResourceManager::builder()
            .shutdown_timeout(secs(3))
            .build()
            .unwrap(),
        Log::default(),
    );
    log.fake("old")
        .on_stop(Step::Take(secs(50)))
        .stop_timeout(secs(60))
        .join(&manager);
    manager.start().await.unwrap();
    let new = log.fake("new").on_start(Step::Hang).build().unwrap();
    let (removed, added, report) = tokio::join!(manager.remove("old"), manager.add(new), async {
        sleep(secs(1)).await;
        manager.shutdown().await
    });
    assert_eq!(removed.unwrap().abandoned_count(), 1);
    assert!(matches!(added, Err(Error::ShutDown)) && report.took <= secs(3));
    assert_eq!(log.of("stop"), ["old"]);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_added_on_top_of_a_resource_that_is_still_being_added() {
    let (manager, log) = setup();
    manager.start().await.unwrap();
    let db = log.fake("db").on_start(Step::Take(secs(2)));
    let user = || log.fake("user").depends_on(["db"]).build().unwrap();
    let (db, early) = tokio::join!(manager.add(db.build().unwrap()), async {
        sleep(secs(1)).await;
        manager.add(user()).await
    });
    assert!(db.is_ok() && matches!(early, Err(Error::Dependency { .. })));
    manager.add(user()).await.unwrap();
    assert_eq!(log.of("start"), ["db", "user"]);
}
