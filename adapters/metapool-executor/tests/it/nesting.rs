use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use metapool_executor::{AsyncExecutor, JobOptions, RejectionPolicy, ThreadPool};
use tokio::time::Instant;

use crate::support::*;

fn fibonacci(jobs: AsyncExecutor, n: u32) -> BoxFuture<'static, u32> {
    async move {
        if n < 2 {
            return n;
        }
        let parts = jobs
            .run_all([
                fibonacci(jobs.clone(), n - 1),
                fibonacci(jobs.clone(), n - 2),
            ])
            .await;
        parts.into_iter().map(Result::unwrap).sum()
    }
    .boxed()
}

fn blocking_fibonacci(pool: &ThreadPool, n: u32) -> u32 {
    if n < 2 {
        return n;
    }
    let parts = [1, 2].map(|back| {
        let inner = pool.clone();
        pool.blocking_submit(move || blocking_fibonacci(&inner, n - back))
            .unwrap()
    });
    parts
        .into_iter()
        .map(|part| part.blocking_join().unwrap())
        .sum()
}

#[tokio::test(start_paused = true)]
async fn futures_that_wait_for_their_own_full_executor_do_not_deadlock_it() {
    for policy in [RejectionPolicy::Wait, RejectionPolicy::CallerRuns] {
        let (_manager, jobs) = start(tasks(1, 0).rejection_policy(policy).build()).await;
        let began = Instant::now();
        assert_eq!(
            jobs.submit(fibonacci(jobs.clone(), 12))
                .await
                .unwrap()
                .await,
            Ok(144)
        );
        assert!(began.elapsed().is_zero());
    }
}

#[tokio::test]
async fn closures_that_wait_for_their_own_full_pool_do_not_deadlock_it() {
    for size in [1, 3] {
        let (manager, pool) = start(threads(size, 0).build()).await;
        let inner = pool.clone();
        assert_eq!(
            pool.submit(move || blocking_fibonacci(&inner, 12))
                .await
                .unwrap()
                .await,
            Ok(144)
        );
        assert!(manager.shutdown().await.is_clean());
    }
}

#[tokio::test]
async fn a_closure_may_also_wait_through_the_runtime() {
    let (_manager, pool) = start(threads(1, 0).build()).await;
    let inner = pool.clone();
    let outer = move || {
        tokio::runtime::Handle::current()
            .block_on(async { inner.submit(|| 4).await.unwrap().await })
    };
    assert_eq!(pool.submit(outer).await.unwrap().await, Ok(Ok(4)));
}

#[tokio::test(start_paused = true)]
async fn a_lent_slot_goes_to_the_awaited_job_and_its_key_and_to_no_other() {
    let (_manager, jobs) = start(tasks(1, 10).build()).await;
    let (busy, log) = (block(&jobs).await, Log::default());
    let (inner, child, after) = (jobs.clone(), log.job(2), log.job(3));
    let parent = async move {
        inner
            .submit_with(JobOptions::new().serial("k"), child)
            .await
            .unwrap()
            .await
            .unwrap();
        after.await;
    };
    jobs.submit(parent).await.unwrap();
    let bystander = jobs.submit(log.job(4)).await.unwrap();
    jobs.submit_with(JobOptions::new().serial("k"), log.job(1))
        .await
        .unwrap();
    drop(busy);
    bystander.await.unwrap();
    assert_eq!(log.marks(), [1, 2, 3, 4]);
}

#[tokio::test(start_paused = true)]
async fn a_job_may_transfer_to_its_own_executor_or_wait_for_a_section_that_submits() {
    let (_manager, jobs) = start(tasks(1, 0).build()).await;
    let (inner, innermost) = (jobs.clone(), jobs.clone());
    let parent = async move {
        let one = inner
            .submit_with(JobOptions::new().transfer(), async { 1 })
            .await
            .unwrap();
        let two = inner
            .must_finish(async move { innermost.submit(async { 2 }).await.unwrap().await })
            .unwrap();
        one.await.unwrap() + two.await.unwrap().unwrap()
    };
    assert_eq!(jobs.submit(parent).await.unwrap().await, Ok(3));
}

#[tokio::test(start_paused = true)]
async fn follow_up_work_is_bounded_too() {
    let (_manager, jobs) = start(tasks(1, 2).max_waiters(3).build()).await;
    let inner = jobs.clone();
    let flood = async move {
        let mut accepted = 0;
        while inner.submit(async {}).await.is_ok() {
            accepted += 1;
        }
        accepted
    };
    assert_eq!(jobs.submit(flood).await.unwrap().await, Ok(5));
}

/// A random tree of jobs, some with a key of their depth. Returns how many levels it went down.
fn tree(jobs: AsyncExecutor, depth: u32, mut random: fastrand::Rng) -> BoxFuture<'static, u32> {
    async move {
        tokio::time::sleep(random.u32(..3) * MS).await;
        let mut children = Vec::new();
        for _ in 0..if depth == 0 { 0 } else { random.u8(1..4) } {
            let options = match random.u8(..5) {
                0 | 1 => JobOptions::new().serial(depth),
                2 => JobOptions::new().priority(),
                3 => JobOptions::new().transfer(),
                _ => JobOptions::new(),
            };
            let child = tree(jobs.clone(), depth - 1, random.fork());
            children.push(jobs.submit_with(options, child).await.unwrap());
        }
        join_all(children)
            .await
            .into_iter()
            .max()
            .map_or(0, |below| below + 1)
    }
    .boxed()
}

#[tokio::test(start_paused = true)]
async fn random_trees_of_keyed_jobs_always_finish() {
    for seed in 0..30 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (manager, jobs) = start(tasks(random.usize(1..4), random.usize(..3)).build()).await;
        let roots = [(); 4].map(|()| tree(jobs.clone(), 3, random.fork()));
        let depths = tokio::time::timeout(20_000 * MS, jobs.run_all(roots)).await;
        assert!(
            depths.unwrap().into_iter().all(|depth| depth.unwrap() == 3),
            "seed {seed}"
        );
        assert!(manager.shutdown().await.is_clean());
    }
}
