use std::ops::ControlFlow;

use metapool_core::JobError;
use metapool_timer::{Missed, RunError, Schedule};

use super::*;

/// The times at which a job begins whose runs take `lengths`, and after those no time.
async fn beginnings(schedule: Schedule, lengths: &[u32], until: u32) -> Vec<u128> {
    let (_manager, timer, log) = start().await;
    let (jobs, mut lengths) = (log.clone(), Vec::from(lengths).into_iter());
    timer
        .repeat(schedule, move || {
            jobs.slow_job(0, lengths.next().unwrap_or(0) * MS)
        })
        .unwrap();
    log.times_after(until).await
}

#[tokio::test(start_paused = true)]
async fn a_fixed_rate_does_not_drift_and_a_fixed_delay_counts_from_the_end() {
    assert_eq!(
        beginnings(Schedule::fixed_rate(100 * MS), &[30, 30], 350).await,
        [100, 200, 300]
    );
    let delayed = Schedule::fixed_delay(100 * MS).first_after(Duration::ZERO);
    assert_eq!(beginnings(delayed, &[30, 30], 350).await, [0, 130, 260]);
}

#[tokio::test(start_paused = true)]
async fn a_slow_run_is_never_overlapped_and_missed_runs_follow_the_policy() {
    let schedule = || Schedule::fixed_rate(100 * MS);
    assert_eq!(beginnings(schedule(), &[250], 550).await, [100, 400, 500]);
    assert_eq!(
        beginnings(schedule().missed(Missed::CatchUp), &[250], 550).await,
        [100, 350, 350, 400, 500]
    );
}

#[tokio::test(start_paused = true)]
async fn a_function_gives_each_delay_and_ends_the_series() {
    let mut delays = [10, 20, 40].into_iter();
    assert_eq!(
        beginnings(
            Schedule::from_fn(move |_| Some(delays.next()? * MS)),
            &[],
            1000
        )
        .await,
        [10, 30, 70]
    );
    assert_eq!(beginnings(Schedule::from_fn(|_| None), &[], 1000).await, []);
    let panicking = Schedule::from_fn(|_| panic!("boom")).first_after(MS);
    assert_eq!(beginnings(panicking, &[], 1000).await, [1]);
}

#[tokio::test(start_paused = true)]
async fn a_period_of_zero_does_not_spin() {
    assert_eq!(
        beginnings(Schedule::fixed_delay(Duration::ZERO), &[0, 0, 100], 50).await,
        [1, 2, 3]
    );
}

#[tokio::test(start_paused = true)]
async fn a_series_survives_an_error_and_a_panic_and_can_end_itself() {
    let (_manager, timer, log) = start().await;
    let mut run = 0;
    let job = move || {
        run += 1;
        assert_ne!(run, 2, "boom");
        std::future::ready(if run == 1 {
            Err("no luck")
        } else {
            Ok(ControlFlow::Break(()))
        })
    };
    let series = timer
        .single("series")
        .repeat(Schedule::fixed_rate(10 * MS), job)
        .unwrap();
    log.after(15).await;
    assert!(matches!(
        series.last_result(),
        Some(Err(RunError::Failed(_)))
    ));
    log.after(25).await;
    assert!(matches!(
        series.last_result(),
        Some(Err(RunError::Job(JobError::Panicked(_))))
    ));
    assert_eq!(series.time_to_next_run(), Some(5 * MS));
    log.after(100).await;
    assert!(matches!(series.last_result(), Some(Ok(()))));
    assert_eq!((series.runs(), series.is_finished()), (3, true));
    timer.single("series").once(MS, async {}).unwrap();
}

#[tokio::test(start_paused = true)]
async fn cancelling_during_a_run_lets_it_end_and_prevents_the_next() {
    let (_manager, timer, log) = start().await;
    let jobs = log.clone();
    let series = timer
        .repeat(Schedule::fixed_rate(10 * MS), move || {
            jobs.slow_job(0, 5 * MS)
        })
        .unwrap();
    log.after(12).await;
    assert!(series.cancel() && !series.is_finished());
    assert_eq!(log.times_after(100).await, [10]);
    assert!(series.is_finished() && series.last_result().unwrap().is_ok());
}
