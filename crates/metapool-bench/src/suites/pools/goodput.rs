//! Answers that arrive in time, as the load passes what a pool can serve.
//!
//! With `METAPOOL_BENCH_PLOT` set to a path, the curve is also drawn there as SVG.

use std::sync::Arc;
use std::time::Duration;

use metapool_adaptive::{AdaptivePool, QueueOrder};
use metapool_bench::{Bench, Role, Target, Unit, runtime};
use metapool_core::ResourceManager;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::peers::{self, Numbers};
use super::plot;

const SIZE: usize = 10;
const HOLD: Duration = Duration::from_millis(50);
const PATIENCE: Duration = Duration::from_millis(250);
const SPAN: Duration = Duration::from_secs(6);
/// Answers a second, if no time at all were lost between holds.
const CAPACITY: f64 = SIZE as f64 / HOLD.as_secs_f64();

const LOADS: [f64; 8] = [0.5, 0.8, 1.0, 1.5, 2.0, 3.0, 5.0, 10.0];
const CONTENDERS: [(Role, &str); 3] = [
    (Role::Ours, "metapool"),
    (Role::Reference, "metapool, queue-order: fifo"),
    (Role::Peer, "deadpool"),
];

pub(super) fn run(bench: &mut Bench) {
    let name = |load| format!("goodput at {load}x capacity");
    let loads: Vec<_> = LOADS
        .into_iter()
        .filter(|load| bench.wants(&name(*load)))
        .collect();
    // The callers only sleep, so all the runs can share the same few seconds.
    let runtime = runtime();
    let runs: Vec<_> = loads
        .iter()
        .map(|load| runtime.spawn(compare(*load)))
        .collect();
    let curve: Vec<_> = loads
        .into_iter()
        .zip(runs)
        .map(|(load, run)| (load, runtime.block_on(run).unwrap()))
        .collect();

    for &(load, shares) in &curve {
        let Some(mut case) = bench.case(name(load)) else {
            continue;
        };
        for ((role, contender), share) in CONTENDERS.into_iter().zip(shares) {
            case = case.measured(role, contender, move || share);
        }
        let case = case.unit(Unit::Higher("% of capacity")).repeats(1);
        if load >= 2.0 {
            case.target(Target::AtLeast(90.0)).run()
        } else {
            case.run()
        }
    }
    if let Some(path) = std::env::var_os("METAPOOL_BENCH_PLOT").filter(|_| !curve.is_empty()) {
        std::fs::write(path, plot::draw(CONTENDERS.map(|(_, name)| name), &curve)).unwrap();
    }
}

async fn compare(load: f64) -> [f64; 3] {
    let manager = ResourceManager::new();
    let builder = |name| AdaptivePool::builder(name, Numbers).max_size(SIZE);
    let ours = manager.register(builder("ours").build().unwrap()).unwrap();
    let fifo = manager
        .register(
            builder("fifo")
                .queue_order(QueueOrder::Fifo)
                .build()
                .unwrap(),
        )
        .unwrap();
    manager.start().await.unwrap();
    tokio::join!(
        offer(
            load,
            ours,
            |pool| async move { pool.acquire().await.unwrap() }
        ),
        offer(
            load,
            fifo,
            |pool| async move { pool.acquire().await.unwrap() }
        ),
        offer(load, peers::deadpool(SIZE), |pool| async move {
            pool.get().await.unwrap()
        }),
    )
    .into()
}

/// Sends callers at random moments, and returns those answered within the span as a share of capacity.
async fn offer<P, F>(load: f64, pool: P, acquire: fn(Arc<P>) -> F) -> f64
where
    F: Future<Output: Send> + Send + 'static,
{
    let (pool, mut calls, mut random) =
        (Arc::new(pool), JoinSet::new(), fastrand::Rng::with_seed(1));
    let (mut next, end) = (Instant::now(), Instant::now() + SPAN);
    while next < end {
        sleep_until(next).await;
        next += Duration::from_secs_f64(-(1.0 - random.f64()).ln() / (load * CAPACITY));
        let acquire = acquire(pool.clone());
        calls.spawn(async move {
            let call = async {
                let _object = acquire.await;
                sleep(HOLD).await;
            };
            timeout(PATIENCE, call).await.is_ok() && Instant::now() <= end
        });
    }
    let answered = calls
        .join_all()
        .await
        .into_iter()
        .filter(|answered| *answered)
        .count();
    100.0 * answered as f64 / (CAPACITY * SPAN.as_secs_f64())
}
