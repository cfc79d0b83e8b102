//! What governing costs: the same manager under deadpool or bb8, and under metapool.

use std::convert::Infallible;
use std::hint::black_box;
use std::time::Duration;

use deadpool::managed::{Metrics, RecycleResult};
use metapool_bb8::Bb8Pool;
use metapool_bench::{Bench, Role, Target, runtime, time_tasks};
use metapool_core::ResourceManager;
use metapool_deadpool::Deadpool;

/// metapool's default, and bb8's.
const TIMEOUT: Duration = Duration::from_secs(30);

/// Tasks, and objects. With more than two tasks, each yields while it holds one.
const SHAPES: [(u64, usize); 5] = [(1, 16), (2, 16), (16, 32), (64, 8), (1000, 16)];

/// Objects that cost nothing to make or check, so that only the pool is timed.
struct Counters;

impl deadpool::managed::Manager for Counters {
    type Type = u64;
    type Error = Infallible;

    async fn create(&self) -> Result<u64, Infallible> {
        Ok(0)
    }

    async fn recycle(&self, counter: &mut u64, _: &Metrics) -> RecycleResult<Infallible> {
        black_box(counter);
        Ok(())
    }
}

impl bb8::ManageConnection for Counters {
    type Connection = u64;
    type Error = Infallible;

    async fn connect(&self) -> Result<u64, Infallible> {
        Ok(0)
    }

    async fn is_valid(&self, counter: &mut u64) -> Result<(), Infallible> {
        black_box(counter);
        Ok(())
    }

    fn has_broken(&self, counter: &mut u64) -> bool {
        *counter == u64::MAX
    }
}

fn raw_deadpool(size: usize, wait: Option<Duration>) -> deadpool::managed::Pool<Counters> {
    let builder = deadpool::managed::Pool::builder(Counters).runtime(deadpool::Runtime::Tokio1);
    builder.max_size(size).wait_timeout(wait).build().unwrap()
}

pub(crate) fn run(bench: &mut Bench) {
    for (tasks, size) in SHAPES {
        let (runtime, manager) = (&runtime(), ResourceManager::new());
        let governed = manager.register(
            Deadpool::builder("governed", Counters)
                .max_size(size)
                .build()
                .unwrap(),
        );
        let adopted = manager.register(
            Deadpool::adopt("adopted", raw_deadpool(size, Some(TIMEOUT)))
                .build()
                .unwrap(),
        );
        let bb8 = manager.register(
            Bb8Pool::builder("bb8", Counters)
                .max_size(size)
                .build()
                .unwrap(),
        );
        runtime.block_on(manager.start()).unwrap();

        macro_rules! borrowing {
            ($pool:expr, $get:ident) => {{
                let pool = $pool;
                move |operations| {
                    time_tasks(runtime, tasks, operations, |share| {
                        let pool = pool.clone();
                        async move {
                            for _ in 0..share {
                                let mut counter = pool.$get().await.unwrap();
                                *black_box(&mut *counter) += 1;
                                if tasks > 2 {
                                    tokio::task::yield_now().await;
                                }
                            }
                        }
                    })
                }
            }};
        }

        if let Some(case) = bench.case(format!("deadpool, {tasks} borrowing, pool of {size}")) {
            case.ours("governed manager", borrowing!(governed.unwrap(), acquire))
                .ours("adopted pool", borrowing!(adopted.unwrap(), acquire))
                .peer(
                    "deadpool",
                    borrowing!(raw_deadpool(size, Some(TIMEOUT)), get),
                )
                .timed(
                    Role::Reference,
                    "deadpool, no timeout",
                    borrowing!(raw_deadpool(size, None), get),
                )
                .target(Target::CostsAtMost(1.10))
                .run();
        }
        if let Some(case) = bench.case(format!("bb8, {tasks} borrowing, pool of {size}")) {
            let raw = bb8::Pool::builder()
                .max_size(size as u32)
                .connection_timeout(TIMEOUT);
            case.ours("governed manager", borrowing!(bb8.unwrap(), acquire))
                .peer(
                    "bb8",
                    borrowing!(runtime.block_on(raw.build(Counters)).unwrap(), get),
                )
                .target(Target::CostsAtMost(1.10))
                .run();
        }
    }
}
