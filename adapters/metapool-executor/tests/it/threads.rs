use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use futures_util::poll;
use metapool_core::Tune;
use metapool_executor::{JobOptions, RejectionPolicy, SubmitErrorKind, ThreadPool};
use metapool_testkit::eventually;

use crate::support::*;

#[tokio::test]
async fn of_ten_jobs_two_run_three_queue_and_five_are_refused() {
    let (manager, pool) = start(
        threads(2, 3)
            .rejection_policy(RejectionPolicy::Abort)
            .build(),
    )
    .await;
    let door = Door::default();
    let outcomes = futures_util::future::join_all((0..10).map(|_| pool.submit(door.job()))).await;
    assert!(
        outcomes
            .iter()
            .map(Result::is_ok)
            .eq((0..10).map(|n| n < 5))
    );
    door.reached_by(2).await;
    let figures = [
        "executor.active",
        "executor.pool.size",
        "executor.queue.size",
        "executor.rejected.total",
    ];
    assert_eq!(metrics(&manager, figures).await, [2, 2, 3, 5]);
    door.open();
    assert!(manager.shutdown().await.is_clean());
    assert_eq!(door.arrivals(), 5);
}

#[tokio::test]
async fn both_sizes_change_together_or_not_at_all_and_revoke_nothing() {
    let (manager, pool) = start(
        threads(10, 10)
            .tunable(["core-pool-size", "maximum-pool-size"])
            .build(),
    )
    .await;
    let door = Door::default();
    let handles = Vec::from_iter((0..8).map(|_| pool.try_submit(door.job()).unwrap()));
    door.reached_by(8).await;
    let resize = |core: u32, max: u32| {
        manager.tune(
            "jobs",
            Tune::set("core-pool-size", core).and("maximum-pool-size", max),
        )
    };

    resize(4, 4).await.unwrap();
    eventually("idle threads go", async || {
        metric(&manager, "executor.pool.size").await == 8
    })
    .await;
    resize(12, 16).await.unwrap();
    resize(9, 3).await.unwrap_err();
    let figures = ["executor.active", "executor.pool.size", "resource.limit"];
    assert_eq!(metrics(&manager, figures).await, [8, 12, 16]);
    door.open();
    assert_eq!(join_all(handles).await.len(), 8);
}

#[tokio::test]
async fn raising_the_maximum_serves_a_backlog_at_once() {
    let (manager, pool) = start(threads(1, 100).tunable(["maximum-pool-size"]).build()).await;
    let door = Door::default();
    (0..40).for_each(|_| drop(pool.try_submit(door.job()).unwrap()));
    manager
        .tune("jobs", Tune::set("maximum-pool-size", 32))
        .await
        .unwrap();
    assert_eq!(metric(&manager, "executor.pool.target").await, 32);
    door.reached_by(32).await;
    door.open();
}

#[tokio::test]
async fn raising_a_maximum_that_was_not_in_the_way_starts_no_threads() {
    // No CPU use is under zero, so the pool does not grow of its own accord.
    let builder = ThreadPool::builder("jobs")
        .maximum_pool_size(1000)
        .cpu_low(0.0);
    let (manager, pool) = start(builder.tunable(["maximum-pool-size"]).build()).await;
    let (door, size) = (
        Door::default(),
        metric(&manager, "executor.pool.target").await,
    );
    (0..size + 5).for_each(|_| drop(pool.try_submit(door.job()).unwrap()));
    let raise = Tune::set("maximum-pool-size", 2000);
    manager.tune("jobs", raise).await.unwrap();
    assert_eq!(metric(&manager, "executor.pool.target").await, size);
    door.open();
}

#[tokio::test]
async fn direct_hand_off_grows_to_the_maximum_and_idle_threads_expire() {
    let builder = ThreadPool::builder("jobs")
        .core_pool_size(1)
        .maximum_pool_size(6)
        .queue_capacity(0);
    let (manager, pool) = start(builder.keep_alive(20 * MS).build()).await;
    let door = Door::default();
    (0..6).for_each(|_| drop(pool.try_submit(door.job()).unwrap()));
    assert_eq!(
        pool.try_submit(door.job()).unwrap_err().kind(),
        SubmitErrorKind::Full
    );
    door.reached_by(6).await;
    door.open();
    eventually("only the core is left", async || {
        metric(&manager, "executor.pool.size").await == 1
    })
    .await;
    assert_eq!(pool.submit(|| 1).await.unwrap().await, Ok(1));
}

#[tokio::test]
async fn a_backlog_of_waiting_jobs_grows_the_pool() {
    // The other tests of this process use CPU too, so any use counts as low.
    let (manager, pool) = start(
        ThreadPool::builder("jobs")
            .cpu_low(1.0)
            .cpu_high(1.0)
            .build(),
    )
    .await;
    let initial = metric(&manager, "executor.pool.target").await;
    let handles =
        Vec::from_iter((0..10_000).map(|_| pool.try_submit(|| thread::sleep(20 * MS)).unwrap()));
    eventually("growth", async || {
        metric(&manager, "executor.active").await > initial
    })
    .await;
    handles.iter().for_each(|handle| handle.cancel());
    assert!(manager.shutdown().await.is_clean());
}

#[tokio::test]
async fn threads_that_only_queue_for_a_slow_downstream_are_given_up() {
    let builder = ThreadPool::builder("jobs").maximum_pool_size(5000);
    let (manager, pool) = start(builder.cpu_low(1.0).cpu_high(1.0).build()).await;
    let downstream = Arc::new(parking_lot::Mutex::new(()));
    let handles = Vec::from_iter((0..10_000).map(|_| {
        let downstream = downstream.clone();
        let call = move || {
            let _one_at_a_time = downstream.lock();
            thread::sleep(3 * MS);
        };
        pool.try_submit(call).unwrap()
    }));
    let peak = AtomicUsize::new(0);
    eventually("growth is undone", async || {
        let [size, queued] =
            metrics(&manager, ["executor.pool.target", "executor.queue.size"]).await;
        size < peak.fetch_max(size, SeqCst) && queued > 0
    })
    .await;
    assert!(peak.load(SeqCst) < 5000);
    handles.iter().for_each(|handle| handle.cancel());
    assert!(manager.shutdown().await.is_clean());
}

#[tokio::test]
async fn caller_runs_uses_a_plain_thread_and_never_an_async_one() {
    let (_manager, pool) = start(
        threads(1, 0)
            .rejection_policy(RejectionPolicy::CallerRuns)
            .build(),
    )
    .await;
    let (door, whose) = (Door::default(), || {
        thread::current().name().map(str::to_owned)
    });
    pool.submit(door.job()).await.unwrap();
    let plain = pool.clone();
    let caller = thread::Builder::new().name("plain".to_owned());
    let caller = caller
        .spawn(move || plain.blocking_submit(whose).unwrap().blocking_join())
        .unwrap();
    assert_eq!(caller.join().unwrap().unwrap().as_deref(), Some("plain"));

    let refused = pool
        .blocking_submit_with(JobOptions::new().timeout(MS), whose)
        .unwrap_err();
    assert_eq!(refused.kind(), SubmitErrorKind::TimedOut);
    let mut waiting = std::pin::pin!(pool.submit(whose));
    assert!(poll!(&mut waiting).is_pending());
    door.open();
    assert_eq!(
        waiting.await.unwrap().await.unwrap().as_deref(),
        Some("jobs-1")
    );
}

/// Counts the jobs that run at once, overall and for each key.
#[derive(Default)]
struct Census {
    running: AtomicUsize,
    peak: AtomicUsize,
    keys: [AtomicUsize; 3],
    ran: AtomicUsize,
}

impl Census {
    fn job(self: &Arc<Self>, key: Option<usize>) -> impl FnOnce() + use<> {
        let census = self.clone();
        move || {
            census
                .peak
                .fetch_max(census.running.fetch_add(1, SeqCst) + 1, SeqCst);
            if let Some(key) = key {
                assert_eq!(census.keys[key].fetch_add(1, SeqCst), 0);
                std::hint::spin_loop();
                census.keys[key].fetch_sub(1, SeqCst);
            }
            census.ran.fetch_add(1, SeqCst);
            census.running.fetch_sub(1, SeqCst);
        }
    }
}

#[tokio::test]
async fn under_a_random_mix_of_calls_and_tunes_no_job_is_lost_or_run_twice() {
    let builder = ThreadPool::builder("jobs")
        .maximum_pool_size(4)
        .keep_alive(Duration::ZERO);
    let (manager, pool) = start(
        builder
            .tunable(["maximum-pool-size", "queue-capacity", "rejection-policy"])
            .build(),
    )
    .await;
    let census = Arc::new(Census::default());
    let submitters = [1, 2, 3].map(|seed| {
        let (pool, census, mut random) =
            (pool.clone(), census.clone(), fastrand::Rng::with_seed(seed));
        thread::spawn(move || {
            let mut handles = Vec::new();
            for _ in 0..1500 {
                let (options, key) = (JobOptions::new(), random.usize(..3));
                let (options, key) = match random.u8(..12) {
                    0 => (options.serial(key), Some(key)),
                    1 => (options.single(key).priority(), Some(key)),
                    2 => (options.serial(key).transfer().timeout(MS), Some(key)),
                    _ => (options, None),
                };
                handles.extend(pool.blocking_submit_with(options, census.job(key)).ok());
                if let Some(handle) = handles.last().filter(|_| random.u8(..10) == 0) {
                    handle.cancel();
                }
            }
            handles
                .into_iter()
                .filter_map(|handle| handle.blocking_join().ok())
                .count()
        })
    });
    let mut random = fastrand::Rng::with_seed(4);
    while !submitters.iter().all(thread::JoinHandle::is_finished) {
        let tune = Tune::set("maximum-pool-size", random.u32(1..=4))
            .and("queue-capacity", [0, 2, 500][random.usize(..3)])
            .and(
                "rejection-policy",
                ["wait", "wait", "abort", "discard-oldest"][random.usize(..4)],
            );
        manager.tune("jobs", tune).await.unwrap();
        tokio::time::sleep(MS).await;
    }
    let succeeded: usize = submitters.into_iter().map(|it| it.join().unwrap()).sum();
    assert_eq!(
        (
            census.ran.load(SeqCst),
            metric(&manager, "executor.panicked.total").await
        ),
        (succeeded, 0)
    );
    assert!((1..=4).contains(&census.peak.load(SeqCst)));
    assert!(manager.shutdown().await.is_clean());
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_threads_of_an_idle_pool_are_never_scheduled() {
    let switches = || {
        let tasks = std::fs::read_dir("/proc/self/task").unwrap();
        let statuses =
            tasks.filter_map(|task| std::fs::read_to_string(task.ok()?.path().join("status")).ok());
        let ours = statuses
            .filter(|status| status.starts_with("Name:\tidle-") && status.contains("(sleeping)"));
        Vec::from_iter(ours.map(|status| {
            String::from_iter(status.lines().filter(|line| line.contains("ctxt_switches")))
        }))
    };
    let (_manager, pool) = start(
        ThreadPool::builder("idle")
            .core_pool_size(2)
            .maximum_pool_size(2)
            .build(),
    )
    .await;
    pool.run_all([|| thread::sleep(MS); 20]).await;
    eventually("two workers and the sizer stay asleep", async || {
        let before = switches();
        tokio::time::sleep(500 * MS).await;
        before.len() == 3 && before == switches()
    })
    .await;
}
