use std::pin::pin;
use std::time::Duration;

use futures_util::poll;
use metapool_core::{Status, Tune};
use metapool_executor::{AsyncExecutor, JobError, JobOptions, RejectionPolicy, SubmitErrorKind};
use tokio::time::{Instant, sleep};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn nothing_is_accepted_before_start() {
    let resource = tasks(1, 1).build().unwrap();
    let refused = resource.handle().submit(async { 1 }).await.unwrap_err();
    assert_eq!(refused.kind(), SubmitErrorKind::NotStarted);
    assert_eq!(refused.into_job().await, 1);
}

#[tokio::test(start_paused = true)]
async fn jobs_run_in_order_even_if_their_handles_are_dropped() {
    let (_manager, jobs) = start(tasks(1, 100).build()).await;
    let log = Log::default();
    for mark in 0..50 {
        drop(jobs.submit(log.job(mark)).await.unwrap());
    }
    settle().await;
    assert_eq!(log.marks(), Vec::from_iter(0..50));
}

#[tokio::test(start_paused = true)]
async fn a_panic_goes_to_its_own_caller() {
    let (manager, jobs) = start(tasks(1, 10).build()).await;
    let bad = jobs.submit(async { panic!("boom") }).await.unwrap();
    let good = jobs.submit(async { 2 }).await.unwrap();
    assert_eq!(bad.await, Err::<(), _>(JobError::Panicked("boom".into())));
    assert_eq!(good.await, Ok(2));
    assert_eq!(metric(&manager, "executor.panicked.total").await, 1);
}

#[tokio::test(start_paused = true)]
async fn whoever_has_a_result_finds_the_slot_free() {
    let (_manager, jobs) =
        start(tasks(1, 0).rejection_policy(RejectionPolicy::Abort).build()).await;
    for round in 0..100 {
        assert_eq!(
            jobs.submit(async move { round }).await.unwrap().await,
            Ok(round)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn waiting_submitters_are_served_in_order() {
    let (_manager, jobs) = start(tasks(1, 0).build()).await;
    let (busy, log) = (block(&jobs).await, Log::default());
    for mark in 0..20 {
        let (jobs, job) = (jobs.clone(), log.job(mark));
        tokio::spawn(async move { drop(jobs.submit(job).await.unwrap()) });
        settle().await;
    }
    drop(busy);
    jobs.submit(log.job(20)).await.unwrap().await.unwrap();
    assert_eq!(log.marks(), Vec::from_iter(0..=20));
}

#[tokio::test(start_paused = true)]
async fn a_wait_ends_at_the_timeout_and_hands_the_job_back() {
    let (manager, jobs) = start(tasks(1, 0).build()).await;
    let _busy = block(&jobs).await;
    let began = Instant::now();
    let refused = jobs.submit(async { 7 }).await.unwrap_err();
    assert_eq!(
        (refused.kind(), began.elapsed()),
        (SubmitErrorKind::TimedOut, Duration::from_secs(30))
    );
    assert_eq!(
        refused.to_string(),
        r#"resource "jobs" was still busy after 30.0s (1 of 1 running, 0 queued)"#
    );
    assert_eq!(refused.into_job().await, 7);
    assert_eq!(metric(&manager, "executor.rejected.total").await, 1);
}

#[tokio::test(start_paused = true)]
async fn waiters_are_bounded_and_a_cancelled_one_leaves_no_trace() {
    let (manager, jobs) = start(tasks(1, 0).max_waiters(1).build()).await;
    let (busy, log) = (block(&jobs).await, Log::default());
    let mut waiter =
        Box::pin(jobs.submit_with(JobOptions::new().timeout(Duration::MAX), log.job(1)));
    assert!(poll!(&mut waiter).is_pending());
    assert_eq!(
        jobs.submit(log.job(2)).await.unwrap_err().kind(),
        SubmitErrorKind::Full
    );
    drop((waiter, busy));
    settle().await;
    assert_eq!(
        (log.marks(), metric(&manager, "resource.waiting").await),
        (vec![], 0)
    );
}

#[tokio::test(start_paused = true)]
async fn discard_oldest_tells_the_discarded_job() {
    let (manager, jobs) = start(
        tasks(1, 2)
            .rejection_policy(RejectionPolicy::DiscardOldest)
            .build(),
    )
    .await;
    let busy = block(&jobs).await;
    let mut handles = Vec::new();
    for value in 0..4 {
        handles.push(jobs.submit(async move { value }).await.unwrap());
    }
    drop(busy);
    let results = futures_util::future::join_all(handles).await;
    assert_eq!(
        results,
        [
            Err(JobError::Discarded),
            Err(JobError::Discarded),
            Ok(2),
            Ok(3)
        ]
    );
    assert_eq!(metric(&manager, "executor.discarded.total").await, 2);
}

#[tokio::test(start_paused = true)]
async fn caller_runs_polls_a_future_in_the_caller() {
    let (manager, jobs) = start(
        tasks(1, 0)
            .rejection_policy(RejectionPolicy::CallerRuns)
            .build(),
    )
    .await;
    let busy = block(&jobs).await;
    let handle = jobs.submit(async { tokio::task::try_id() }).await.unwrap();
    assert!(handle.is_finished());
    assert_eq!(handle.await, Ok(tokio::task::try_id()));

    let mut cancelled = Box::pin(jobs.submit(std::future::pending::<()>()));
    assert!(poll!(&mut cancelled).is_pending());
    drop((cancelled, busy));
    assert!(manager.shutdown().await.is_clean());
}

#[tokio::test(start_paused = true)]
async fn cancelling_frees_a_queue_place_or_a_slot() {
    let (_manager, jobs) = start(tasks(1, 1).build()).await;
    let running = jobs.submit(std::future::pending::<()>()).await.unwrap();
    let queued = jobs.submit(async { unreachable!() }).await.unwrap();
    settle().await;
    queued.cancel();
    let next = jobs.try_submit(async { 3 }).unwrap();
    running.cancel();
    assert_eq!(queued.await, Err::<(), _>(JobError::Cancelled));
    assert_eq!(running.await, Err(JobError::Cancelled));
    assert_eq!(next.await, Ok(3));
}

#[tokio::test(start_paused = true)]
async fn tunes_act_at_once_under_backlog_and_revoke_nothing() {
    let (manager, jobs) = start(
        tasks(1, 3)
            .tunable(["maximum-pool-size", "queue-capacity"])
            .build(),
    )
    .await;
    let mut handles = Vec::new();
    for _ in 0..4 {
        handles.push(jobs.submit(sleep(100 * MS)).await.unwrap());
    }
    let mut waiter = pin!(jobs.submit(sleep(MS)));
    assert!(poll!(&mut waiter).is_pending());
    manager
        .tune("jobs", Tune::set("queue-capacity", 4))
        .await
        .unwrap();
    assert!(poll!(&mut waiter).is_ready());

    for size in [3, 1] {
        manager
            .tune("jobs", Tune::set("maximum-pool-size", size))
            .await
            .unwrap();
        settle().await;
        assert_eq!(metric(&manager, "executor.active").await, 3);
    }
    assert_eq!(join_all(handles).await.len(), 4);
}

#[tokio::test]
async fn a_backlog_degrades_health_and_holders_name_the_call_site() {
    let (manager, jobs) = start(tasks(1, 10).build()).await;
    let line = line!() + 1;
    let held = jobs.submit(std::future::pending::<()>()).await.unwrap();
    jobs.submit(async {}).await.unwrap();
    metapool_testkit::eventually("degraded", async || {
        manager.health().status == Status::Degraded
    })
    .await;
    let holders = manager.resource("jobs").unwrap().holders();
    assert_eq!(
        Vec::from_iter(holders.iter().map(|it| it.site())),
        [format!("{}:{line}", file!())]
    );
    held.cancel();
    metapool_testkit::eventually("up", async || manager.health().status == Status::Up).await;
}

#[test]
fn bad_settings_are_refused_by_name() {
    let message = AsyncExecutor::builder("jobs")
        .maximum_pool_size(0)
        .build()
        .unwrap_err()
        .to_string();
    assert!(message.contains("maximum-pool-size"), "{message}");
    let message = threads(1, usize::MAX)
        .cpu_low(f64::NAN)
        .build()
        .unwrap_err()
        .to_string();
    assert!(
        message.contains("queue-capacity") && message.contains("cpu-low"),
        "{message}"
    );
}
