use std::pin::pin;

use futures_util::poll;
use metapool_core::Tune;
use metapool_executor::{JobError, JobOptions, RejectionPolicy, SubmitErrorKind};
use tokio::time::sleep;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_reservation_keeps_its_place_until_it_is_used_or_dropped() {
    let (_manager, jobs) =
        start(tasks(1, 2).rejection_policy(RejectionPolicy::Abort).build()).await;
    let busy = block(&jobs).await;
    let (used, unused) = (jobs.reserve().await.unwrap(), jobs.reserve().await.unwrap());
    assert_eq!(
        jobs.reserve().await.unwrap_err().kind(),
        SubmitErrorKind::Full
    );
    assert_eq!(
        jobs.try_submit(async {}).unwrap_err().kind(),
        SubmitErrorKind::Full
    );
    let handle = used.submit(async { 5 });
    drop(unused);
    jobs.try_submit(async {}).unwrap();
    drop(busy);
    assert_eq!(handle.await, Ok(5));
}

#[tokio::test(start_paused = true)]
async fn a_job_in_a_reserved_place_is_never_discarded() {
    let builder = tasks(1, 2).rejection_policy(RejectionPolicy::DiscardOldest);
    let (manager, jobs) = start(builder.build()).await;
    let (busy, log) = (block(&jobs).await, Log::default());
    jobs.reserve().await.unwrap().submit(log.job(1));
    // Submitting by name takes a place too, but promises no more than any other submission.
    let by_name = manager.executor("jobs").unwrap();
    let ordinary = by_name.submit(log.job(2)).await.unwrap();
    jobs.reserve().await.unwrap().submit(log.job(3));
    let late = jobs.try_submit(log.job(4)).map(drop);
    drop(busy);
    assert_eq!(ordinary.await, Err(JobError::Discarded));
    assert_eq!(late.unwrap_err().kind(), SubmitErrorKind::Full);
    assert!(manager.shutdown().await.is_clean());
    assert_eq!(log.marks(), [1, 3]);
}

#[tokio::test(start_paused = true)]
async fn a_reserved_job_takes_its_turn_among_the_others() {
    let (manager, jobs) = start(tasks(1, 10).build()).await;
    let (busy, log) = (block(&jobs).await, Log::default());
    jobs.submit(log.job(1)).await.unwrap();
    jobs.reserve().await.unwrap().submit(log.job(2));
    jobs.submit(log.job(3)).await.unwrap();
    let urgent = JobOptions::new().priority();
    jobs.submit_with(urgent, log.job(0)).await.unwrap();
    drop(busy);
    assert!(manager.shutdown().await.is_clean());
    assert_eq!(log.marks(), [0, 1, 2, 3]);
}

#[tokio::test(start_paused = true)]
async fn shutdown_refuses_a_waiting_reservation_and_waits_for_a_granted_one() {
    let (manager, jobs) = start(tasks(1, 0).build()).await;
    let place = jobs.reserve().await.unwrap();
    let mut waiting = pin!(jobs.reserve());
    assert!(poll!(&mut waiting).is_pending());
    let (report, job) = tokio::join!(manager.shutdown(), async {
        assert_eq!(waiting.await.unwrap_err().kind(), SubmitErrorKind::Closed);
        sleep(100 * MS).await;
        place.submit(async { 5 }).await
    });
    assert!(report.is_clean(), "{report}");
    assert_eq!(job, Ok(5));
}

#[tokio::test(start_paused = true)]
async fn every_commit_gets_its_job_through_hang_ups_tunes_and_shutdown() {
    for seed in 0..20 {
        let keys = ["maximum-pool-size", "queue-capacity", "rejection-policy"];
        let (manager, jobs) = start(tasks(2, 4).tunable(keys).build()).await;
        let (commits, receipts) = (Log::default(), Log::default());
        let mut random = fastrand::Rng::with_seed(seed);
        for order in 0..200 {
            let (jobs, commit, receipt) = (jobs.clone(), commits.job(order), receipts.job(order));
            let [patience, committing, sending] = [(); 3].map(|()| random.u32(..8) * MS);
            tokio::spawn(tokio::time::timeout(patience, async move {
                drop(jobs.try_submit(sleep(sending)));
                let place = jobs.reserve().await.ok()?;
                let section = jobs.must_finish(async move {
                    sleep(committing).await;
                    commit.await;
                    place.submit(async move {
                        sleep(sending).await;
                        receipt.await;
                    });
                });
                section.ok()?.await.ok()
            }));
            if order % 5 == 0 {
                let policies = ["wait", "abort", "discard-oldest", "caller-runs"];
                let tune = Tune::set(keys[0], random.u32(1..4))
                    .and(keys[1], random.u32(..8))
                    .and(keys[2], policies[random.usize(..4)]);
                manager.tune("jobs", tune).await.unwrap();
                sleep(5 * MS).await;
            }
        }
        assert!(manager.shutdown().await.is_clean(), "seed {seed}");
        let [mut commits, mut receipts] = [commits.marks(), receipts.marks()];
        commits.sort_unstable();
        receipts.sort_unstable();
        assert!(!commits.is_empty());
        assert_eq!(commits, receipts, "seed {seed}");
    }
}
