use metapool_executor::{Failure, JobError};
use tokio::time::{Instant, sleep};

use crate::support::*;

#[tokio::test]
async fn run_all_keeps_the_order_and_each_failure_to_itself() {
    let (_manager, pool) = start(threads(2, 1).build()).await;
    let mut results = pool
        .run_all((0..20_u32).map(|n| move || 100_u32.checked_div(n).unwrap()))
        .await;
    assert!(matches!(
        results.remove(0),
        Err(Failure::Job(JobError::Panicked(_)))
    ));
    assert!(
        results
            .into_iter()
            .map(Result::unwrap)
            .eq((1..20).map(|n| 100 / n))
    );
}

#[tokio::test(start_paused = true)]
async fn the_first_success_cancels_running_queued_and_unsubmitted_jobs() {
    let (manager, jobs) = start(tasks(3, 1).build()).await;
    let log = Log::default();
    let entrants = [1, 50, 10, 50, 50, 50, 50, 50].map(|millis| {
        let finished = log.job(millis);
        async move {
            sleep(millis * MS).await;
            finished.await;
            if millis == 1 {
                Err("too quick")
            } else {
                Ok(millis)
            }
        }
    });
    let began = Instant::now();
    assert_eq!(jobs.first_success(entrants).await.unwrap(), 10);
    assert_eq!(began.elapsed(), 10 * MS);
    assert!(manager.shutdown().await.is_clean());
    assert_eq!(log.marks(), [1, 10]);
}

#[tokio::test(start_paused = true)]
async fn without_a_success_every_failure_is_returned() {
    let (_manager, jobs) = start(tasks(2, 10).build()).await;
    let failing = |count| (0..count).map(|n| async move { Err::<(), u32>(n) });
    let error = jobs.first_success(failing(3)).await.unwrap_err();
    assert_eq!(error.to_string(), "all 3 jobs failed; the first: 0");
    assert!(
        jobs.first_success(failing(0))
            .await
            .unwrap_err()
            .failures
            .is_empty()
    );
}

#[tokio::test(start_paused = true)]
async fn the_first_success_cancels_the_job_that_took_the_winners_slot() {
    let (manager, jobs) = start(tasks(1, 0).build()).await;
    let log = Log::default();
    let entrants = [1, 50].map(|millis| {
        let finished = log.job(millis);
        async move {
            sleep(millis * MS).await;
            finished.await;
            Ok::<_, ()>(millis)
        }
    });
    assert_eq!(jobs.first_success(entrants).await.unwrap(), 1);
    assert!(manager.shutdown().await.is_clean());
    assert_eq!(log.marks(), [1]);
}
