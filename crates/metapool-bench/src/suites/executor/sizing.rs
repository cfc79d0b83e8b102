//! A pool that sizes itself, beside pools of fixed sizes, as the work changes.

use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use metapool_bench::{Bench, Role, Target, Unit};
use metapool_executor::{ThreadPool, ThreadPoolBuilder};
use tokio::runtime::Runtime;

use super::start;

const COMPUTE: Duration = Duration::from_micros(250);
/// With `COMPUTE`, 95% of a job.
const SLEEP: Duration = Duration::from_micros(4750);
const SECOND: Duration = Duration::from_secs(1);

fn compute(rounds: u64) {
    black_box((0..rounds).fold(1_u64, |state, round| {
        black_box(state.wrapping_mul(31) ^ round)
    }));
}

#[derive(Default)]
struct Load {
    sleeping: AtomicBool,
    over: AtomicBool,
    done: AtomicU64,
}

impl Load {
    /// Changes the work, lets `wait` pass, and returns the jobs a second from then on.
    fn rate(&self, sleeping: bool, wait: Duration) -> f64 {
        self.sleeping.store(sleeping, Relaxed);
        thread::sleep(wait);
        let (began, before) = (Instant::now(), self.done.load(Relaxed));
        thread::sleep(SECOND / 2);
        (self.done.load(Relaxed) - before) as f64 / began.elapsed().as_secs_f64()
    }
}

/// Keeps a pool's queue full while `observe` runs.
fn under_backlog<T>(
    runtime: &Runtime,
    pool: ThreadPoolBuilder,
    rounds: u64,
    observe: impl FnOnce(&Load) -> T,
) -> T {
    let (pool, load) = (
        start(runtime, pool.queue_capacity(2000).build()),
        Arc::new(Load::default()),
    );
    let job = || {
        let load = load.clone();
        move || {
            if !load.over.load(Relaxed) {
                compute(rounds);
                if load.sleeping.load(Relaxed) {
                    thread::sleep(SLEEP);
                }
                load.done.fetch_add(1, Relaxed);
            }
        }
    };
    thread::scope(|scope| {
        scope.spawn(|| {
            while !load.over.load(Relaxed) {
                // Topped up in batches: waiting for room would wake this thread for every job.
                let queued = pool
                    .manager
                    .resource("bench")
                    .expect("registered")
                    .usage()
                    .map_or(0, |it| it.waiting);
                (queued..1500).for_each(|_| drop(pool.handle.try_submit(job())));
                thread::sleep(Duration::from_millis(20));
            }
        });
        let observed = observe(&load);
        load.over.store(true, Relaxed);
        observed
    })
}

pub(super) fn run(bench: &mut Bench, runtime: &Runtime) {
    let phases = [
        "sizing: computing",
        "sizing: then 95% sleeping",
        "sizing: then computing again",
    ];
    if !phases.iter().any(|phase| bench.wants(phase)) {
        return;
    }
    let time_a_million = |_| metapool_bench::time(1, || compute(1_000_000));
    let rounds = (1e6
        * COMPUTE.div_duration_f64((0..5).map(time_a_million).min().unwrap_or(COMPUTE)))
        as u64;
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let fixed = |sleeping, per_core: &[usize]| {
        let rate = |size| {
            let pool = ThreadPool::builder("bench")
                .core_pool_size(size)
                .maximum_pool_size(size);
            (
                size,
                under_backlog(runtime, pool, rounds, |load| {
                    load.rate(sleeping, SECOND / 5)
                }),
            )
        };
        Vec::from_iter(per_core.iter().map(|threads| rate(threads * cores)))
    };
    let (computing, sleeping) = (fixed(false, &[1, 2, 4]), fixed(true, &[16, 24, 32, 64]));
    // Each figure is of the half second that ends 3 s after the change.
    let ours = under_backlog(runtime, ThreadPool::builder("bench"), rounds, |load| {
        [false, true, false].map(|sleeping| load.rate(sleeping, SECOND * 5 / 2))
    });
    for ((phase, ours), fixed) in phases
        .into_iter()
        .zip(ours)
        .zip([&computing, &sleeping, &computing])
    {
        let Some(case) = bench.case(phase) else {
            continue;
        };
        let case =
            case.unit(Unit::PerSecond)
                .repeats(1)
                .measured(Role::Ours, "self-sizing", move || ours);
        let case = fixed.iter().fold(case, |case, &(size, rate)| {
            case.measured(Role::Peer, &format!("{size} threads"), move || rate)
        });
        case.target(Target::Faster(0.9)).run();
    }
}
