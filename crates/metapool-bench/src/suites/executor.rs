//! The thread pool beside `spawn_blocking`, rayon and `threadpool`; async jobs beside `tokio::spawn`.

mod sizing;

use std::hint::black_box;
use std::time::{Duration, Instant};

use metapool_bench::{Bench, Role, Target, runtime};
use metapool_core::{ConfigError, Resource, ResourceManager};
use metapool_executor::{AsyncExecutor, JobOptions, ThreadPool};
use tokio::runtime::Runtime;
use tokio::sync::oneshot;

const JOBS: u64 = 200_000;

pub(crate) fn run(bench: &mut Bench) {
    let runtime = runtime();
    blocking_jobs(bench, &runtime);
    async_jobs(bench, &runtime);
    keyed_jobs(bench, &runtime);
    sizing::run(bench, &runtime);
}

/// A resource that runs until this is dropped.
struct Started<'a, H> {
    runtime: &'a Runtime,
    manager: ResourceManager,
    handle: H,
}

fn start<H>(runtime: &Runtime, resource: Result<Resource<H>, ConfigError>) -> Started<'_, H>
where
    H: Clone + Send + Sync + 'static,
{
    let manager = ResourceManager::new();
    let handle = manager
        .register(resource.expect("valid settings"))
        .expect("a new name");
    runtime
        .block_on(manager.start())
        .expect("an executor starts");
    Started {
        runtime,
        manager,
        handle,
    }
}

impl<H> Drop for Started<'_, H> {
    fn drop(&mut self) {
        self.runtime.block_on(self.manager.shutdown());
    }
}

/// Nanoseconds a job, for `jobs` jobs that are submitted `batch` at a time and then awaited.
///
/// It is a macro so that the whole loop is one future that a worker of the runtime can run.
macro_rules! per_job {
    ($runtime:expr, $jobs:expr, $batch:expr, $with:expr, |$it:pat_param, $n:ident| $submit:expr) => {{
        let ($it, jobs, batch): (_, u64, u64) = ($with.clone(), $jobs, $batch);
        let task = $runtime.spawn(async move {
            let mut handles = Vec::with_capacity(batch as usize);
            let started = Instant::now();
            for _ in 0..jobs / batch {
                for $n in 0..batch {
                    handles.push($submit);
                }
                for handle in handles.drain(..) {
                    black_box(handle.await.expect("a tiny job finishes"));
                }
            }
            started.elapsed()
        });
        let took: Duration = $runtime.block_on(task).expect("the loop finishes");
        took.as_secs_f64() * 1e9 / jobs as f64
    }};
}

/// A job for a pool that has no handles, and where its result will be.
fn answering(n: u64) -> (impl FnOnce() + Send, oneshot::Receiver<u64>) {
    let (sender, receiver) = oneshot::channel();
    (move || _ = sender.send(n + 1), receiver)
}

fn blocking_jobs(bench: &mut Bench, runtime: &Runtime) {
    for (name, jobs, batch) in [
        ("200,000 tiny jobs", JOBS, JOBS),
        ("one blocking job at a time", 5_000, 1),
    ] {
        let Some(mut case) = bench.case(name) else {
            continue;
        };
        // Like its peers', its queue holds the whole batch.
        let ours = start(
            runtime,
            ThreadPool::builder("bench")
                .queue_capacity(JOBS as usize)
                .build(),
        );
        let defaults = start(runtime, ThreadPool::builder("bench").build());
        for (role, name, pool) in [
            (Role::Ours, "metapool", ours),
            (Role::Reference, "metapool, default queue", defaults),
        ] {
            case = case.measured(role, name, move || {
                let pool = &pool;
                per_job!(runtime, jobs, batch, pool.handle, |pool, n| pool
                    .submit(move || n + 1)
                    .await
                    .expect("room"))
            });
        }
        case = case.measured(Role::Reference, "spawn_blocking", || {
            per_job!(runtime, jobs, batch, (), |(), n| {
                tokio::task::spawn_blocking(move || n + 1)
            })
        });
        for threads in [1, 2] {
            let rayon = std::sync::Arc::new(
                rayon::ThreadPoolBuilder::new()
                    .num_threads(threads)
                    .build()
                    .expect("threads"),
            );
            let plain = threadpool::ThreadPool::new(threads);
            case = case
                .measured(Role::Peer, &format!("rayon x{threads}"), move || {
                    per_job!(runtime, jobs, batch, rayon, |pool, n| {
                        let (job, answer) = answering(n);
                        pool.spawn(job);
                        answer
                    })
                })
                .measured(Role::Peer, &format!("threadpool x{threads}"), move || {
                    per_job!(runtime, jobs, batch, plain, |pool, n| {
                        let (job, answer) = answering(n);
                        pool.execute(job);
                        answer
                    })
                });
        }
        if batch > 1 {
            case = case
                .target(Target::Faster(1.5))
                .target_against("spawn_blocking", Target::Faster(4.0));
        }
        case.run();
    }
}

fn async_jobs(bench: &mut Bench, runtime: &Runtime) {
    for (name, batch) in [
        ("200,000 async jobs", JOBS),
        ("async jobs, 100 at a time", 100),
        ("one async job at a time", 1),
    ] {
        let Some(case) = bench.case(name) else {
            continue;
        };
        let builder = || AsyncExecutor::builder("bench");
        // Like its peer's, its queue holds the whole batch.
        let ours = start(runtime, builder().queue_capacity(JOBS as usize).build());
        let defaults = start(runtime, builder().build());
        let cost = |executor: &AsyncExecutor| {
            per_job!(runtime, JOBS, batch, executor, |jobs, n| jobs
                .submit(async move { n + 1 })
                .await
                .expect("room"))
        };
        case.measured(Role::Ours, "metapool", || cost(&ours.handle))
            .measured(Role::Reference, "metapool, default queue", || {
                cost(&defaults.handle)
            })
            .measured(Role::Peer, "tokio::spawn", || {
                per_job!(runtime, JOBS, batch, (), |(), n| tokio::spawn(async move {
                    n + 1
                }))
            })
            .target(Target::CostsAtMost(1.3))
            .run();
    }
}

fn keyed_jobs(bench: &mut Bench, runtime: &Runtime) {
    const KEYED: u64 = 100_000;
    let Some(case) = bench.case("serial keys") else {
        return;
    };
    let executor = || {
        start(
            runtime,
            AsyncExecutor::builder("bench")
                .queue_capacity(2 * KEYED as usize)
                .build(),
        )
    };
    let (clear, blocked) = (executor(), executor());
    let (release, released) = oneshot::channel::<()>();
    let stuck = || JobOptions::new().serial("stuck");
    blocked
        .handle
        .blocking_submit_with(stuck(), released)
        .expect("room");
    for _ in 0..KEYED {
        blocked
            .handle
            .blocking_submit_with(stuck(), async {})
            .expect("room");
    }
    let cost = |executor: &AsyncExecutor, keys: u64| {
        per_job!(runtime, KEYED, KEYED, executor, |jobs, n| {
            jobs.submit_with(JobOptions::new().serial(n % keys), async move { n })
                .await
                .expect("room")
        })
    };
    case.measured(Role::Peer, "10 keys", || cost(&clear.handle, 10))
        .measured(Role::Ours, "100,000 keys", || cost(&clear.handle, KEYED))
        .measured(
            Role::Ours,
            "10 keys beside a blocked backlog of 100,000",
            || cost(&blocked.handle, 10),
        )
        .target(Target::CostsAtMost(1.5))
        .run();
    drop(release);
}
