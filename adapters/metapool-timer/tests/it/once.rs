use metapool_core::SubmitErrorKind;
use metapool_timer::Schedule;
use tokio::time::sleep;

use super::*;

#[tokio::test(start_paused = true)]
async fn timers_fire_on_time_and_in_the_order_set() {
    let (_manager, timer, log) = start().await;
    for (mark, millis) in [(4, 500), (2, 20), (3, 20), (0, 0), (1, 0)] {
        drop(timer.once(millis * MS, log.job(mark)).unwrap());
    }
    assert_eq!(
        log.after(1000).await,
        [(0, 0), (1, 0), (2, 20), (3, 20), (4, 500)]
    );
}

#[tokio::test(start_paused = true)]
async fn a_handle_tells_the_next_run_and_the_result_and_cancels() {
    let (_manager, timer, log) = start().await;
    let failing = timer
        .once(100 * MS, async { Err::<(), _>("no luck") })
        .unwrap();
    let cancelled = timer.once(100 * MS, log.job(1)).unwrap();
    sleep(30 * MS).await;
    assert_eq!(failing.time_to_next_run(), Some(70 * MS));
    assert!(failing.last_result().is_none());
    assert_eq!([cancelled.cancel(), cancelled.cancel()], [true, false]);

    assert_eq!(log.after(200).await, []);
    assert_eq!(
        failing.last_result().unwrap().unwrap_err().to_string(),
        "no luck"
    );
    assert_eq!(
        (
            failing.time_to_next_run(),
            failing.is_finished(),
            failing.cancel()
        ),
        (None, true, false)
    );
}

#[tokio::test(start_paused = true)]
async fn single_keeps_the_pending_timer_and_replace_cancels_it() {
    let (_manager, timer, log) = start().await;
    timer.single("a").once(10 * MS, log.job(1)).unwrap();
    assert_eq!(
        timer.single("a").once(MS, log.job(2)).unwrap_err().kind(),
        SubmitErrorKind::Duplicate
    );
    let replaced = timer.replace("b").once(20 * MS, log.job(3)).unwrap();
    timer.replace("b").once(30 * MS, log.job(4)).unwrap();
    assert!(replaced.is_finished());
    assert_eq!(log.after(100).await, [(1, 10), (4, 30)]);
}

#[tokio::test(start_paused = true)]
async fn a_job_can_set_the_next_timer_with_its_own_key() {
    let (_manager, timer, log) = start().await;
    let (keyed, next) = (timer.single("retry"), log.job(1));
    timer
        .single("retry")
        .once(10 * MS, async move { keyed.once(10 * MS, next).map(drop) })
        .unwrap();
    assert_eq!(log.after(100).await, [(1, 20)]);
}

#[tokio::test(start_paused = true)]
async fn delays_past_the_range_of_the_wheel_are_kept() {
    const YEAR: Duration = Duration::from_secs(365 * 86_400);
    let (_manager, timer, _) = start().await;
    let distant = timer.once(3 * YEAR, async {}).unwrap();
    let never = timer.once(Duration::MAX, async {}).unwrap();
    timer
        .repeat(Schedule::fixed_rate(Duration::MAX), || async {})
        .unwrap();
    for _ in 0..3 {
        assert!(!distant.is_finished());
        tokio::time::advance(YEAR).await;
        sleep(MS).await;
    }
    assert_eq!((distant.runs(), never.runs()), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn the_wheel_still_works_after_a_flood_is_cancelled() {
    let (_manager, timer, log) = start().await;
    let flood = Vec::from_iter((0..10_000).map(|n| timer.once(n * MS + MS, log.job(0)).unwrap()));
    assert!(flood.iter().all(|handle| handle.cancel()));
    sleep(MS).await;
    let job = log.job(1);
    // From a thread without a runtime, whose clock is the real one.
    let handle = std::thread::spawn(move || timer.once(Duration::ZERO, job).unwrap())
        .join()
        .unwrap();
    sleep(handle.time_to_next_run().unwrap() + 2 * MS).await;
    assert_eq!(
        Vec::from_iter(log.after(0).await.iter().map(|run| run.0)),
        [1]
    );
}

#[tokio::test(start_paused = true)]
async fn shutdown_runs_what_is_due_and_reports_what_never_fired() {
    let (manager, timer, log) = start().await;
    let line = line!() + 1;
    let unfired = [(); 2].map(|()| timer.once(100 * MS, log.job(0)).unwrap());
    let series = timer
        .repeat(Schedule::fixed_rate(100 * MS), || async {})
        .unwrap();
    timer.once(Duration::ZERO, log.job(1)).unwrap();

    let report = manager.shutdown().await;
    let left = Vec::from_iter(
        report
            .resources
            .iter()
            .flat_map(|it| &it.abandoned)
            .map(|it| it.to_string()),
    );
    assert_eq!(
        left,
        [format!(
            "abandoned 2 x unfired timer set at {}:{line}",
            file!()
        )]
    );
    assert!(unfired[0].is_finished() && series.is_finished());
    assert_eq!(
        timer.once(MS, async {}).unwrap_err().kind(),
        SubmitErrorKind::Closed
    );
    assert_eq!(log.after(1000).await, [(1, 0)]);
}

#[tokio::test(start_paused = true)]
async fn pending_timers_are_bounded() {
    let manager = ResourceManager::new();
    manager.register(workers().build().unwrap()).unwrap();
    let timer = manager
        .register(
            Timer::builder("timer")
                .executor("workers")
                .max_pending(1)
                .build()
                .unwrap(),
        )
        .unwrap();
    assert_eq!(
        timer.once(MS, async {}).unwrap_err().kind(),
        SubmitErrorKind::NotStarted
    );
    manager.start().await.unwrap();
    timer.replace(1).once(MS, async {}).unwrap();
    timer.replace(1).once(MS, async {}).unwrap();
    assert_eq!(
        timer.once(MS, async {}).unwrap_err().kind(),
        SubmitErrorKind::Full
    );
}
