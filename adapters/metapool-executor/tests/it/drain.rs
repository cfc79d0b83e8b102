use std::pin::pin;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, poll};
use metapool_core::{ResourceManager, ShutdownReport};
use metapool_executor::{AsyncExecutor, JobError, SubmitErrorKind};
use tokio::time::{Instant, sleep};

use crate::support::*;

fn abandoned(report: &ShutdownReport) -> Vec<(&str, usize)> {
    report
        .resources
        .iter()
        .flat_map(|it| &it.abandoned)
        .map(|work| (&*work.what, work.count))
        .collect()
}

#[tokio::test(start_paused = true)]
async fn accepted_jobs_run_before_what_they_use_stops_and_new_ones_are_refused() {
    let (manager, log) = (ResourceManager::new(), Log::default());
    let jobs = manager
        .register(tasks(1, 10).depends_on(["pool"]).build().unwrap())
        .unwrap();
    let closing = log.clone();
    let pool = metapool_core::Hook::builder("pool").on_stop(move |_| closing.job(99).map(Ok));
    manager.register(pool.build().unwrap()).unwrap();
    manager.start().await.unwrap();
    for mark in 0..5 {
        let uses_pool = log.job(mark);
        jobs.submit(sleep(100 * MS).then(|()| uses_pool))
            .await
            .unwrap();
    }
    let (report, late) = tokio::join!(
        manager.shutdown(),
        settle().then(|()| jobs.submit(async {}))
    );
    assert_eq!(late.unwrap_err().kind(), SubmitErrorKind::Closed);
    assert!(report.is_clean(), "{report}");
    assert_eq!(log.marks(), [0, 1, 2, 3, 4, 99]);
}

#[tokio::test(start_paused = true)]
async fn a_must_finish_section_outlives_its_caller_and_its_job_is_run() {
    let (manager, jobs) = start(tasks(1, 1).build()).await;
    let log = Log::default();
    let (place, commit, receipt) = (jobs.reserve().await.unwrap(), log.job(1), log.job(2));
    let section = async move {
        sleep(100 * MS).await;
        commit.await;
        place.submit(receipt);
    };
    drop(jobs.must_finish(section).unwrap());
    assert!(manager.shutdown().await.is_clean());
    assert_eq!(log.marks(), [1, 2]);
    assert_eq!(
        jobs.must_finish(async {}).unwrap_err().kind(),
        SubmitErrorKind::Closed
    );
}

fn rally(here: AsyncExecutor, there: AsyncExecutor, left: u32, log: Log) -> BoxFuture<'static, ()> {
    async move {
        sleep(10 * MS).await;
        log.push(left);
        if left > 0 {
            there
                .submit(rally(there.clone(), here, left - 1, log))
                .await
                .unwrap();
        }
    }
    .boxed()
}

#[tokio::test(start_paused = true)]
async fn follow_up_work_passes_between_executors_until_all_are_quiet() {
    let (manager, log) = (ResourceManager::new(), Log::default());
    let [first, second] = ["first", "second"].map(|name| {
        manager
            .register(AsyncExecutor::builder(name).build().unwrap())
            .unwrap()
    });
    manager.start().await.unwrap();
    first
        .submit(rally(first.clone(), second.clone(), 5, log.clone()))
        .await
        .unwrap();
    assert!(manager.shutdown().await.is_clean());
    assert_eq!(log.marks(), [5, 4, 3, 2, 1, 0]);
    assert_eq!(
        second.try_submit(async {}).unwrap_err().kind(),
        SubmitErrorKind::Closed
    );
}

#[tokio::test(start_paused = true)]
async fn follow_up_work_stuck_in_an_executor_that_had_drained_is_reported() {
    let manager = ResourceManager::new();
    let [first, second] = ["first", "second"].map(|name| {
        manager
            .register(AsyncExecutor::builder(name).build().unwrap())
            .unwrap()
    });
    manager.start().await.unwrap();
    let job = sleep(100 * MS)
        .then(async move |()| second.submit(std::future::pending::<()>()).await.unwrap());
    let job = first.submit(job).await.unwrap();
    assert_eq!(
        abandoned(&manager.shutdown().await),
        [("running job of \"second\"", 1)]
    );
    assert_eq!(job.await.unwrap().await, Err(JobError::Abandoned));
}

#[tokio::test(start_paused = true)]
async fn at_the_deadline_everything_left_is_counted_and_no_handle_hangs() {
    let (manager, jobs) = start(tasks(1, 3).stop_timeout(Duration::from_secs(1)).build()).await;
    let mut handles = vec![jobs.must_finish(std::future::pending::<()>()).unwrap()];
    for _ in 0..3 {
        handles.push(jobs.submit(std::future::pending::<()>()).await.unwrap());
    }
    let place = jobs.reserve().await.unwrap();
    let mut waiter = pin!(jobs.submit(async {}));
    assert!(poll!(&mut waiter).is_pending());

    let began = Instant::now();
    let (report, (refused, after)) =
        tokio::join!(manager.shutdown(), waiter.map(|it| (it, began.elapsed())));
    assert_eq!(
        (refused.unwrap_err().kind(), after),
        (SubmitErrorKind::Closed, Duration::ZERO)
    );
    assert_eq!(began.elapsed(), Duration::from_secs(1));
    let expected = [
        ("running job", 1),
        ("queued job", 2),
        ("must-finish section", 1),
        ("reservation", 1),
    ];
    assert_eq!(abandoned(&report), expected);
    assert!(report.to_string().contains(file!()), "{report}");
    handles.push(place.submit(async {}));
    for handle in handles {
        assert_eq!(handle.await, Err(JobError::Abandoned));
    }
}

#[tokio::test(start_paused = true)]
async fn jobs_see_that_shutdown_has_begun() {
    let (manager, jobs) = start(tasks(1, 1).build()).await;
    let inner = jobs.clone();
    let job = async move {
        let before = inner.is_shutting_down();
        inner.shutting_down().await;
        (before, inner.is_shutting_down())
    };
    let job = jobs.submit(job).await.unwrap();
    settle().await;
    assert!(manager.shutdown().await.is_clean());
    assert_eq!(job.await, Ok((false, true)));
}

#[test]
fn handles_do_not_hang_when_the_runtime_goes_away() {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    let (_manager, jobs) = runtime.block_on(start(tasks(1, 5).build()));
    let handles = [(); 3].map(|()| jobs.try_submit(std::future::pending::<()>()).unwrap());
    runtime.block_on(settle());
    drop(runtime);
    assert_eq!(
        handles.map(|handle| handle.blocking_join()),
        [const { Err(JobError::Abandoned) }; 3]
    );
}

/// The test runs itself again as the service that is to be stopped.
#[cfg(unix)]
#[test]
fn the_process_exits_with_a_stuck_thread() {
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};

    use rustix::process::{Pid, Signal, kill_process};

    const ROLE: &str = "METAPOOL_TEST_STUCK_SERVICE";
    if std::env::var_os(ROLE).is_some() {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        return runtime.block_on(async {
            let (manager, pool) =
                start(threads(1, 1).stop_timeout(Duration::from_secs(1)).build()).await;
            let door = Door::default();
            pool.submit(door.job()).await.unwrap();
            door.reached_by(1).await;
            let mut stopped = pin!(manager.run_until_signal());
            assert!(poll!(&mut stopped).is_pending());
            println!("\nready");
            println!("{:?}", abandoned(&stopped.await));
        });
    }

    let mut service = Command::new(std::env::current_exe().unwrap())
        .args([
            "--exact",
            "drain::the_process_exits_with_a_stuck_thread",
            "--nocapture",
        ])
        .env(ROLE, "1")
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(service.stdout.take().unwrap())
        .lines()
        .map(Result::unwrap);
    assert!(lines.any(|line| line == "ready"));
    kill_process(Pid::from_child(&service), Signal::TERM).unwrap();
    metapool_testkit::eventually_blocking("the service exits", || {
        service.try_wait().unwrap().is_some()
    });
    assert!(service.wait().unwrap().success());
    assert!(lines.any(|line| line == r#"[("running job", 1)]"#));
}

#[tokio::test(start_paused = true)]
async fn a_removed_executor_drains_and_closes_even_to_other_executors() {
    let (manager, jobs) = start(tasks(1, 1).build()).await;
    let tenant = AsyncExecutor::builder("tenant").build().unwrap();
    let tenant = manager.add(tenant).await.unwrap();
    let job = tenant.submit(sleep(100 * MS)).await.unwrap();
    assert!(manager.remove("tenant").await.unwrap().is_clean());
    assert_eq!(job.await, Ok(()));
    let late = async move { tenant.try_submit(async {}).unwrap_err().kind() };
    assert_eq!(
        jobs.submit(late).await.unwrap().await,
        Ok(SubmitErrorKind::Closed)
    );
}

#[tokio::test(start_paused = true)]
async fn accepted_jobs_still_run_when_the_manager_is_dropped() {
    let (manager, jobs) = start(tasks(1, 1).build()).await;
    let handles = [(); 2].map(|()| jobs.try_submit(sleep(100 * MS)).unwrap());
    drop(manager);
    assert_eq!(join_all(handles.into()).await.len(), 2);
}
