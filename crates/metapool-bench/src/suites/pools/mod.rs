//! The adaptive pool beside other async pools: acquire plus release, and goodput under overload.

mod goodput;
mod peers;
mod plot;

use std::hint::black_box;
use std::time::Duration;

use metapool_adaptive::{AdaptivePool, AdaptivePoolBuilder};
use metapool_bench::{Bench, Role, Target, runtime, time_tasks};
use metapool_core::ResourceManager;
use tokio::runtime::Runtime;

use self::peers::Numbers;

/// Tasks, objects, and whether a task yields while it holds one.
type Shape = (u64, usize, bool);

const SHAPES: [(&str, Shape, f64); 5] = [
    ("1 task", (1, 16, false), 3.0),
    ("2 tasks, pool of 16", (2, 16, false), 10.0),
    ("16 tasks, pool of 32, yielding", (16, 32, true), 2.0),
    ("64 tasks, pool of 8, yielding", (64, 8, true), 2.0),
    ("1,000 tasks, pool of 16, yielding", (1000, 16, true), 2.0),
];

/// A contender that calls `$get` on its own clone of `$pool` in each task.
macro_rules! looping {
    ($runtime:expr, $shape:expr, $pool:expr, $get:ident) => {{
        let (runtime, (tasks, _, yields), pool) = ($runtime, $shape, $pool);
        move |operations| {
            time_tasks(runtime, tasks, operations, |share| {
                let pool = pool.clone();
                async move {
                    for _ in 0..share {
                        let mut object = pool.$get().await.unwrap();
                        **black_box(&mut object) += 1;
                        if yields {
                            tokio::task::yield_now().await;
                        }
                    }
                }
            })
        }
    }};
}

pub(crate) fn run(bench: &mut Bench) {
    for (name, shape, times) in SHAPES {
        let (runtime, manager, size) = (&runtime(), ResourceManager::new(), shape.1);
        if let Some(case) = bench.case(name) {
            let _entered = runtime.enter();
            let ours = start(
                runtime,
                &manager,
                AdaptivePool::builder("ours", Numbers).max_size(size),
            );
            case.ours("metapool", looping!(runtime, shape, ours, acquire))
                .peer(
                    "asyncband",
                    looping!(runtime, shape, peers::asyncband(size), get),
                )
                .peer(
                    "deadpool",
                    looping!(runtime, shape, peers::deadpool(size), get),
                )
                .peer("bb8", looping!(runtime, shape, peers::bb8(size), get))
                .peer("mobc", looping!(runtime, shape, peers::mobc(size), get))
                .peer(
                    "fast_pool",
                    looping!(runtime, shape, peers::fast_pool(size), get),
                )
                .timed(
                    Role::Reference,
                    "a bare tokio semaphore",
                    looping!(runtime, shape, peers::Bare::new(size), get),
                )
                .target(Target::Faster(times))
                .run();
        }
    }
    objects(bench);
    waiters(bench);
    goodput::run(bench);
}

fn start(
    runtime: &Runtime,
    manager: &ResourceManager,
    builder: AdaptivePoolBuilder<Numbers>,
) -> AdaptivePool<Numbers> {
    let pool = manager.register(builder.build().unwrap()).unwrap();
    runtime.block_on(manager.start()).unwrap();
    pool
}

/// The worst case for a pool that searches: all but two objects are held, and both of those are
/// borrowed in turn, so that the one given back last is not the only one needed.
fn objects(bench: &mut Bench) {
    let (runtime, managers) = (&runtime(), [ResourceManager::new(), ResourceManager::new()]);
    let Some(case) = bench.case("from 8 objects to 10,000") else {
        return;
    };
    let contender = |manager, size| {
        let pool = start(
            runtime,
            manager,
            AdaptivePool::builder("ours", Numbers)
                .max_size(size)
                .min_idle(size),
        );
        let held: Vec<_> = (2..size)
            .map(|_| pool.acquire_blocking().unwrap())
            .collect();
        move |operations| {
            black_box(&held);
            time_tasks(runtime, 1, operations, |share| {
                let pool = pool.clone();
                async move {
                    for _ in 0..share.div_ceil(2) {
                        drop(black_box((
                            pool.acquire().await.unwrap(),
                            pool.acquire().await.unwrap(),
                        )));
                    }
                }
            })
        }
    };
    case.ours("10,000 objects", contender(&managers[0], 10_000))
        .peer("8 objects", contender(&managers[1], 8))
        .target(Target::CostsAtMost(1.25))
        .run();
}

/// One task polls every waiter by hand, so that the figure is the queue's and not the scheduler's.
fn waiters(bench: &mut Bench) {
    let (runtime, managers) = (&runtime(), [ResourceManager::new(), ResourceManager::new()]);
    let Some(case) = bench.case("from 64 waiters to 100,000") else {
        return;
    };
    let contender = |manager, waiters| {
        let builder = AdaptivePool::builder("ours", Numbers)
            .max_size(1)
            .acquire_timeout(Duration::from_secs(3600));
        let pool = start(runtime, manager, builder);
        move || {
            let _entered = runtime.enter();
            let mut context = std::task::Context::from_waker(std::task::Waker::noop());
            let mut held = Some(pool.acquire_blocking().unwrap());
            let mut queue: Vec<_> = (0..waiters).map(|_| Box::pin(pool.acquire())).collect();
            assert!(
                queue
                    .iter_mut()
                    .all(|waiter| waiter.as_mut().poll(&mut context).is_pending())
            );
            let (mut turns, operations) = ((0..waiters).cycle(), 400_000);
            let took = metapool_bench::time(operations, || {
                held = None;
                let next = &mut queue[turns.next().unwrap()];
                let std::task::Poll::Ready(object) = next.as_mut().poll(&mut context) else {
                    panic!("out of turn")
                };
                held = Some(object.unwrap());
                next.set(pool.acquire());
                assert!(next.as_mut().poll(&mut context).is_pending());
            });
            took.as_secs_f64() * 1e9 / operations as f64
        }
    };
    case.measured(
        Role::Ours,
        "100,000 waiters",
        contender(&managers[0], 100_000),
    )
    .measured(Role::Peer, "64 waiters", contender(&managers[1], 64))
    .target(Target::CostsAtMost(1.25))
    .run();
}
