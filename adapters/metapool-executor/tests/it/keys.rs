use std::pin::pin;

use futures_util::poll;
use metapool_executor::{JobError, JobOptions, RejectionPolicy, SubmitErrorKind};
use tokio::sync::oneshot;

use crate::support::*;

fn serial(key: impl std::fmt::Display) -> JobOptions {
    JobOptions::new().serial(key)
}

#[tokio::test(start_paused = true)]
async fn a_single_job_is_skipped_while_its_key_is_queued_or_running() {
    let (_manager, jobs) = start(tasks(1, 10).build()).await;
    let single = || JobOptions::new().single("report");
    let busy = block(&jobs).await;
    let (release, released) = oneshot::channel::<()>();
    let first = jobs.submit_with(single(), released).await.unwrap();
    for step in [busy, release] {
        let skipped = jobs.submit_with(single(), async {}).await.unwrap_err();
        assert_eq!(skipped.kind(), SubmitErrorKind::Duplicate);
        drop(step);
        settle().await;
    }
    assert!(first.is_finished());
    jobs.submit_with(single(), async {}).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_blocked_key_holds_no_worker_and_keeps_its_order() {
    let (manager, jobs) = start(tasks(2, 5).build()).await;
    let log = Log::default();
    let (release, released) = oneshot::channel::<()>();
    jobs.submit_with(serial("a"), released).await.unwrap();
    for mark in 1..=5 {
        jobs.submit_with(serial("a"), log.job(mark)).await.unwrap();
    }
    let mut sixth = pin!(jobs.submit_with(serial("a"), log.job(6)));
    assert!(poll!(&mut sixth).is_pending());

    // The queue is full of that key's backlog, but a worker is free.
    jobs.submit_with(serial("b"), log.job(0))
        .await
        .unwrap()
        .await
        .unwrap();
    assert_eq!(metric(&manager, "executor.active").await, 1);
    drop(release);
    sixth.await.unwrap().await.unwrap();
    assert_eq!(log.marks(), Vec::from_iter(0..=6));
}

#[tokio::test(start_paused = true)]
async fn a_key_goes_on_after_a_panic_a_cancellation_or_a_discard() {
    let (_manager, jobs) = start(
        tasks(1, 3)
            .rejection_policy(RejectionPolicy::DiscardOldest)
            .build(),
    )
    .await;
    let (busy, log) = (block(&jobs).await, Log::default());
    let discarded = jobs.submit_with(serial(1), log.job(0)).await.unwrap();
    jobs.submit_with(serial(1), async { panic!("boom") })
        .await
        .unwrap();
    let cancelled = jobs.submit_with(serial(1), log.job(1)).await.unwrap();
    let last = jobs.submit_with(serial(1), log.job(2)).await.unwrap();
    cancelled.cancel();
    drop(busy);
    last.await.unwrap();
    assert_eq!(
        (discarded.await, log.marks()),
        (Err(JobError::Discarded), vec![2])
    );
}

#[tokio::test(start_paused = true)]
async fn priority_goes_ahead_of_the_queue() {
    let (_manager, jobs) = start(tasks(1, 10).build()).await;
    let (busy, log) = (block(&jobs).await, Log::default());
    jobs.submit(log.job(3)).await.unwrap();
    jobs.submit(log.job(4)).await.unwrap();
    for mark in [1, 2] {
        jobs.submit_with(JobOptions::new().priority(), log.job(mark))
            .await
            .unwrap();
    }
    drop(busy);
    settle().await;
    assert_eq!(log.marks(), [1, 2, 3, 4]);
}

#[tokio::test(start_paused = true)]
async fn a_transfer_returns_when_a_worker_has_the_job_or_hands_it_back() {
    let (_manager, jobs) = start(tasks(1, 10).build()).await;
    let transfer = || JobOptions::new().transfer();
    let busy = block(&jobs).await;
    let refused = jobs
        .submit_with(transfer().timeout(5 * MS), async { 1 })
        .await
        .unwrap_err();
    assert_eq!(refused.kind(), SubmitErrorKind::TimedOut);

    let mut submission = pin!(jobs.submit_with(transfer(), std::future::pending::<()>()));
    assert!(poll!(&mut submission).is_pending());
    settle().await;
    assert!(poll!(&mut submission).is_pending());
    drop(busy);
    assert!(!submission.await.unwrap().is_finished());
}
