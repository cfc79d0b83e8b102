use metapool_executor::{RejectionPolicy, ThreadPool};
use metapool_timer::Schedule;
use tracing::Span;

use super::*;

const POLICIES: [RejectionPolicy; 4] = [
    RejectionPolicy::Wait,
    RejectionPolicy::Abort,
    RejectionPolicy::DiscardOldest,
    RejectionPolicy::CallerRuns,
];

#[tokio::test(start_paused = true)]
async fn a_slow_job_or_a_full_executor_delays_no_other_timer() {
    let (manager, timer, log) = start_on(workers().maximum_pool_size(2).queue_capacity(0)).await;
    manager
        .add(AsyncExecutor::builder("spare").build().unwrap())
        .await
        .unwrap();
    let other = manager
        .add(Timer::builder("other").executor("spare").build().unwrap())
        .await
        .unwrap();
    timer.once(10 * MS, log.slow_job(1, 1000 * MS)).unwrap();
    timer.once(20 * MS, log.slow_job(2, 1000 * MS)).unwrap();
    timer.once(30 * MS, log.job(3)).unwrap();
    other.once(40 * MS, log.job(4)).unwrap();
    assert_eq!(
        log.after(2000).await,
        [(1, 10), (2, 20), (4, 40), (3, 1010)]
    );
}

#[tokio::test(start_paused = true)]
async fn no_timer_is_lost_to_a_full_executor_and_a_waiting_one_can_be_cancelled() {
    for policy in POLICIES {
        let executor = workers()
            .maximum_pool_size(1)
            .queue_capacity(1)
            .submit_timeout(10 * MS);
        let (_manager, timer, log) = start_on(executor.rejection_policy(policy)).await;
        let timers =
            [0, 1, 2, 3, 4].map(|mark| timer.once(MS, log.slow_job(mark, 100 * MS)).unwrap());
        log.after(50).await;
        // One is in the executor's queue, and one waits for room there.
        assert!(timers[1].cancel() && timers[2].cancel());
        assert_eq!(
            log.after(1000).await,
            [(0, 1), (3, 101), (4, 201)],
            "{policy}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_due_timer_keeps_its_turn_against_other_submitters() {
    for policy in POLICIES {
        let executor = workers().maximum_pool_size(1).queue_capacity(1);
        let executor = executor.submit_timeout(MS).max_waiters(0);
        let (manager, timer, log) = start_on(executor.rejection_policy(policy)).await;
        let executor = manager.executor("workers").unwrap();
        executor.submit(log.slow_job(0, 102 * MS)).await.unwrap();
        executor.submit(log.slow_job(1, 100 * MS)).await.unwrap();
        timer.once(MS, log.job(2)).unwrap();
        log.after(101).await;
        let metrics = manager.metrics_of("workers").await.unwrap();
        assert_eq!(
            metrics.value("executor.rejected.total"),
            Some(0.0),
            "{policy}"
        );
        // The queue has had room for a millisecond, and the timer has taken it.
        log.after(103).await;
        executor.submit(log.job(3)).await.unwrap_err();
        assert_eq!(
            log.after(300).await,
            [(0, 0), (1, 102), (2, 202)],
            "{policy}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn timers_cancelled_behind_a_full_executor_do_not_pile_up() {
    let (manager, timer, log) = start_on(workers().maximum_pool_size(1).queue_capacity(0)).await;
    timer.once(MS, log.slow_job(0, 10_000 * MS)).unwrap();
    timer.once(MS, log.job(1)).unwrap();
    for _ in 0..1000 {
        timer.replace("key").once(MS, log.job(2)).unwrap();
        tokio::time::sleep(2 * MS).await;
    }
    let metrics = manager.metrics_of("timer").await.unwrap();
    assert_eq!(metrics.value("timer.pending"), Some(2.0));
    assert_eq!(log.after(11_000).await, [(0, 1), (1, 10_001), (2, 10_001)]);
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_timer_does_not_make_its_resource_wait_for_a_full_executor() {
    let (manager, timer, log) = start_on(workers().maximum_pool_size(1).queue_capacity(0)).await;
    timer.once(MS, log.slow_job(0, 1000 * MS)).unwrap();
    let waiting = timer.once(MS, log.job(1)).unwrap();
    log.after(10).await;
    assert!(waiting.cancel());
    assert!(manager.remove("timer").await.unwrap().is_clean());
    assert_eq!(log.began.elapsed(), 10 * MS);
}

#[tokio::test]
async fn blocking_jobs_run_on_the_named_pool_in_the_span_that_set_them() {
    tracing::subscriber::set_global_default(tracing_subscriber::registry()).unwrap();
    let manager = ResourceManager::new();
    manager
        .register(
            ThreadPool::builder("pool")
                .maximum_pool_size(1)
                .build()
                .unwrap(),
        )
        .unwrap();
    let timer = manager
        .register(Timer::builder("timer").executor("pool").build().unwrap())
        .unwrap();
    manager.start().await.unwrap();

    let (sender, mut seen) = tokio::sync::mpsc::unbounded_channel();
    let look = move || {
        sender.send((
            std::thread::current().name().map(str::to_owned),
            Span::current().metadata().map(|it| it.name()),
        ))
    };
    tracing::info_span!("request").in_scope(|| {
        timer.once_blocking(MS, look.clone()).unwrap();
        timer
            .repeat_blocking(Schedule::fixed_delay(MS), look)
            .unwrap();
    });
    for _ in 0..4 {
        assert_eq!(
            seen.recv().await.unwrap(),
            (Some("pool-1".to_owned()), Some("request"))
        );
    }
    assert!(manager.shutdown().await.is_clean());
}

#[tokio::test]
async fn an_unknown_executor_fails_the_start() {
    let manager = ResourceManager::new();
    manager
        .register(Timer::builder("timer").executor("nowhere").build().unwrap())
        .unwrap();
    let error = metapool_core::describe(&manager.start().await.unwrap_err());
    assert!(error.contains("nowhere"), "{error}");
}

#[test]
fn a_declared_timer_conforms() {
    let declaration = metapool_core::Declaration::new("timer").with("executor", "workers");
    metapool_testkit::conformance::resource(move || {
        declaration.build(&metapool_timer::TimerFactory)
    })
    .depending_on(|| workers().build())
    .run();
}
