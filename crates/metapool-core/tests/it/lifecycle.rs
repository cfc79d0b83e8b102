use metapool_core::*;
use tokio::time::{Instant, sleep, timeout};

use crate::fake::{Log, Step, millis, secs, setup};

#[tokio::test(start_paused = true)]
async fn resources_start_in_order_and_stop_in_reverse_once_each() {
    let (manager, log) = setup();
    for name in ["b", "a", "c"] {
        log.fake(name).join(&manager);
    }
    manager.attach(log.fake("a").build().unwrap()).unwrap();
    let (first, second) = tokio::join!(manager.start(), manager.start());
    assert!(first.is_ok() && second.is_ok() && manager.start().await.is_ok());
    let (first, second) = tokio::join!(manager.shutdown(), manager.shutdown());
    assert!(first.is_clean() && second.resources.len() == 3);
    assert_eq!(log.of("start"), ["a", "b", "a", "c"]);
    assert_eq!(log.of("stop"), ["c", "a", "b", "a"]);
    assert_eq!(log.of("close"), log.of("stop"));
    assert_eq!(manager.state(), State::Stopped);
    assert!(matches!(manager.start().await, Err(Error::ShutDown)));
}

#[tokio::test(start_paused = true)]
async fn a_failed_start_gives_its_cause_and_stops_what_had_started() {
    let cases = [
        (Step::Fail, "connection refused"),
        (Step::Panic, "on purpose"),
        (Step::Hang, "within 2s"),
    ];
    for (step, cause) in cases {
        let (manager, log) = setup();
        log.fake("first").join(&manager);
        log.fake("second").join(&manager);
        log.fake("broken")
            .on_start(step)
            .start_timeout(secs(2))
            .join(&manager);
        log.fake("never").join(&manager);
        let error = manager.start().await.unwrap_err().to_string();
        assert!(error.contains("broken") && error.contains(cause), "{error}");
        assert_eq!(log.of("start"), ["first", "second", "broken"]);
        assert_eq!(log.of("stop"), ["second", "first"]);
        assert_eq!(log.of("close").len(), 4);
        assert_eq!(manager.start().await.unwrap_err().to_string(), error);
        assert_eq!(manager.resource("broken").unwrap().state(), State::Failed);
        assert_eq!(
            (manager.state(), manager.health().ready),
            (State::Failed, false)
        );
        assert!(manager.shutdown().await.is_clean());
    }
}

#[tokio::test(start_paused = true)]
async fn an_optional_resource_keeps_trying_and_only_degrades_the_whole() {
    for step in [Step::Fail, Step::Hang] {
        let (manager, log) = setup();
        let cache = log
            .fake("cache")
            .on_start(step)
            .required(false)
            .start_timeout(secs(5))
            .join(&manager);
        timeout(secs(2), manager.start()).await.unwrap().unwrap();
        sleep(secs(12)).await;
        let health = manager.health();
        assert_eq!((health.status, health.ready), (Status::Degraded, true));
        assert!(
            health.to_string().contains("cache is down: resource"),
            "{health}"
        );
        cache.script.lock().start = Step::Succeed;
        sleep(secs(8)).await;
        assert_eq!(manager.health().status, Status::Up);
        assert!(manager.shutdown().await.is_clean());
        assert_eq!(log.of("stop"), ["cache"]);
    }
}

#[tokio::test(start_paused = true)]
async fn cancelling_start_or_shutdown_cancels_neither() {
    let (manager, log) = setup();
    log.fake("slow")
        .on_start(Step::Take(secs(2)))
        .on_stop(Step::Take(secs(2)))
        .join(&manager);
    timeout(secs(1), manager.start()).await.unwrap_err();
    sleep(secs(2)).await;
    assert_eq!(manager.state(), State::Running);
    timeout(secs(1), manager.shutdown()).await.unwrap_err();
    assert!(manager.stopped().await.is_clean());
    assert_eq!((log.of("start").len(), log.of("stop").len()), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn shutdown_interrupts_a_start() {
    let (manager, log) = setup();
    log.fake("first").join(&manager);
    log.fake("stuck").on_start(Step::Hang).join(&manager);
    let began = Instant::now();
    let (started, report) = tokio::join!(manager.start(), async {
        sleep(secs(1)).await;
        manager.shutdown().await
    });
    assert!(matches!(started, Err(Error::ShutDown)) && report.is_clean());
    assert!(began.elapsed() < millis(1300));
    assert_eq!(log.of("stop"), ["first"]);
    assert_eq!(log.of("close"), ["stuck", "first"]);
}

#[tokio::test(start_paused = true)]
async fn shutdown_before_start_is_final() {
    let (manager, log) = setup();
    log.fake("a").join(&manager);
    assert!(manager.shutdown().await.is_clean());
    assert!(matches!(manager.start().await, Err(Error::ShutDown)));
    assert!(log.of("start").is_empty() && log.of("stop").is_empty());
}

#[tokio::test(start_paused = true)]
async fn readiness_goes_false_a_drain_delay_before_anything_stops() {
    let (manager, log) = (
        ResourceManager::builder()
            .drain_delay(secs(5))
            .build()
            .unwrap(),
        Log::default(),
    );
    let handle = log.fake("a").join(&manager);
    manager.start().await.unwrap();
    timeout(millis(4900), manager.shutdown()).await.unwrap_err();
    assert!(!manager.health().ready && log.of("stop").is_empty());
    assert!(
        handle
            .script
            .lock()
            .context
            .as_ref()
            .unwrap()
            .is_shutting_down()
    );
    timeout(millis(200), manager.shutdown()).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_stop_that_hangs_or_panics_leaves_time_for_the_others() {
    let (manager, log) = (
        ResourceManager::builder()
            .shutdown_timeout(secs(9))
            .build()
            .unwrap(),
        Log::default(),
    );
    log.fake("needs-time")
        .on_stop(Step::Take(secs(2)))
        .join(&manager);
    log.fake("panics").on_stop(Step::Panic).join(&manager);
    log.fake("hangs").on_stop(Step::Hang).join(&manager);
    manager.start().await.unwrap();
    let report = manager.shutdown().await;
    assert!(report.took <= secs(9) && !report.is_clean());
    assert!(report.get("needs-time").unwrap().is_clean());
    assert!(
        report
            .get("panics")
            .unwrap()
            .fault
            .as_ref()
            .unwrap()
            .contains("on purpose")
    );
    assert!(
        report
            .get("hangs")
            .unwrap()
            .to_string()
            .contains("fake.rs:"),
        "{report}"
    );
    assert_eq!(log.of("close"), ["hangs", "panics", "needs-time"]);
}

#[tokio::test(start_paused = true)]
async fn many_hung_stops_still_end_on_time() {
    let (manager, log) = (
        ResourceManager::builder()
            .shutdown_timeout(secs(1))
            .build()
            .unwrap(),
        Log::default(),
    );
    log.fake("quick").join(&manager);
    for index in 0..50 {
        log.fake(&format!("hung-{index}"))
            .on_stop(Step::Hang)
            .join(&manager);
    }
    manager.start().await.unwrap();
    let report = manager.shutdown().await;
    assert!(report.took < millis(1250), "{:?}", report.took);
    assert!(report.get("quick").unwrap().is_clean());
    assert_eq!(log.of("close").len(), 51);
}

#[tokio::test(start_paused = true)]
async fn a_stop_timeout_bounds_one_drain() {
    let (manager, log) = setup();
    log.fake("slow")
        .on_stop(Step::Take(secs(20)))
        .stop_timeout(secs(1))
        .join(&manager);
    manager.start().await.unwrap();
    let report = manager.shutdown().await;
    assert_eq!(
        (
            report.resources[0].took,
            report.resources[0].abandoned_count()
        ),
        (secs(1), 1)
    );
}

#[tokio::test(start_paused = true)]
async fn forcing_ends_the_delay_and_every_drain_at_once() {
    for wait in [secs(1), secs(6)] {
        let (manager, log) = (
            ResourceManager::builder()
                .drain_delay(secs(5))
                .build()
                .unwrap(),
            Log::default(),
        );
        log.fake("a").on_stop(Step::Take(secs(20))).join(&manager);
        log.fake("b").on_stop(Step::Take(secs(20))).join(&manager);
        manager.start().await.unwrap();
        timeout(wait, manager.shutdown()).await.unwrap_err();
        let report = timeout(millis(10), manager.shutdown_now()).await.unwrap();
        assert!(report.forced && report.resources.iter().all(|it| it.abandoned_count() == 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_hook_runs_its_closures_and_reports_their_failures() {
    let manager = ResourceManager::new();
    let (started, mut seen) = tokio::sync::mpsc::unbounded_channel();
    let worker = Hook::builder("worker")
        .on_start(move |context| {
            std::future::ready(started.send(context.name().to_owned()).map_err(Into::into))
        })
        .on_stop(|_| async { Err("flush failed".into()) });
    manager.register(worker.build().unwrap()).unwrap();
    manager
        .register(
            Hook::builder("slow")
                .on_stop(|_| std::future::pending())
                .build()
                .unwrap(),
        )
        .unwrap();
    manager.start().await.unwrap();
    assert_eq!(seen.try_recv().unwrap(), "worker");
    let report = manager.shutdown().await.to_string();
    assert!(
        report.contains("flush failed") && report.contains("ran out of time"),
        "{report}"
    );
}

#[tokio::test]
async fn run_gives_the_error_of_a_failed_start() {
    let (manager, log) = setup();
    log.fake("a").depends_on(["missing"]).join(&manager);
    assert!(matches!(manager.run().await, Err(Error::Dependency { .. })));
    let (manager, log) = setup();
    log.fake("a").on_start(Step::Fail).join(&manager);
    assert!(matches!(manager.run().await, Err(Error::Failed { .. })));
}
