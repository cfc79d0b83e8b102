//! Ways to time a number of operations.

use std::hint::black_box;
use std::sync::Barrier;
use std::thread;
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Runtime};

/// The runtime that asynchronous cases are measured on: two worker threads.
pub fn runtime() -> Runtime {
    Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build()
        .expect("build a runtime")
}

/// Times `operations` calls on this thread.
pub fn time<T>(operations: u64, mut operation: impl FnMut() -> T) -> Duration {
    let started = Instant::now();
    for _ in 0..operations {
        black_box(operation());
    }
    started.elapsed()
}

/// Times `operations` calls in all, shared between threads that start together.
pub fn time_threads<T>(
    threads: u64,
    operations: u64,
    operation: impl Fn() -> T + Sync,
) -> Duration {
    let barrier = Barrier::new(threads as usize);
    let work = |share| {
        barrier.wait();
        let started = Instant::now();
        (started, started + time(share, &operation))
    };
    thread::scope(|scope| {
        let threads: Vec<_> = shares(operations, threads)
            .map(|share| scope.spawn(move || work(share)))
            .collect();
        let spans = threads
            .into_iter()
            .map(|thread| thread.join().expect("a timed thread panicked"));
        // From the first start to the last end, in case the threads did not get a core each.
        let whole = spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        whole.map_or(Duration::ZERO, |(start, end)| end - start)
    })
}

/// Times `operations` in all, shared between tasks. `task` is told how many are its own.
pub fn time_tasks<F>(
    runtime: &Runtime,
    tasks: u64,
    operations: u64,
    task: impl FnMut(u64) -> F,
) -> Duration
where
    F: Future<Output = ()> + Send + 'static,
{
    let tasks: Vec<_> = shares(operations, tasks).map(task).collect();
    // Timed from a worker, so that waking this thread is not part of the figure.
    let timed = runtime.spawn(async {
        let started = Instant::now();
        for task in tasks.into_iter().map(tokio::spawn).collect::<Vec<_>>() {
            task.await.expect("a timed task panicked");
        }
        started.elapsed()
    });
    runtime.block_on(timed).expect("a timed task panicked")
}

fn shares(total: u64, parts: u64) -> impl Iterator<Item = u64> {
    (0..parts).map(move |part| total / parts + u64::from(part < total % parts))
}
