//! What a call costs through a `dyn` capability, beside the same call on the typed handle.

use std::panic::Location;
use std::time::{Duration, Instant};

use metapool_bench::{Bench, runtime};
use metapool_concurrency::ConcurrencyLimit;
use metapool_core::ResourceManager;
use metapool_executor::AsyncExecutor;
use metapool_governor::GovernorLimiter;
use metapool_lock::{Lock, Scope};

pub(crate) fn run(bench: &mut Bench) {
    let (runtime, manager) = (runtime(), ResourceManager::new());
    let rate = GovernorLimiter::builder("rate")
        .limit_for_period(1_000_000_000)
        .refill_period(Duration::from_secs(1));
    manager.register(rate.build().unwrap()).unwrap();
    manager
        .register(ConcurrencyLimit::builder("calls").build().unwrap())
        .unwrap();
    manager
        .register(AsyncExecutor::builder("jobs").build().unwrap())
        .unwrap();
    manager
        .register(
            Lock::builder("locks")
                .scope(Scope::Process)
                .build()
                .unwrap(),
        )
        .unwrap();
    runtime.block_on(manager.start()).unwrap();

    // The loop runs as a task, as a request handler does.
    macro_rules! looping {
        ($handle:expr, |$it:ident| $call:expr) => {
            |operations| {
                let $it = $handle.unwrap();
                let task = runtime.spawn(async move {
                    let started = Instant::now();
                    for _ in 0..operations {
                        std::hint::black_box(&$call.unwrap());
                    }
                    started.elapsed()
                });
                runtime.block_on(task).unwrap()
            }
        };
    }

    if let Some(case) = bench.case("take a rate permit") {
        case.ours(
            "dyn",
            looping!(manager.rate_limiter("rate"), |it| it
                .try_acquire(None, 1)
                .await),
        )
        .peer(
            "the typed handle",
            looping!(manager.get::<GovernorLimiter>("rate"), |it| it.check()),
        )
        .run();
    }
    if let Some(case) = bench.case("take and return a concurrency permit") {
        let caller = Location::caller();
        case.ours(
            "dyn",
            looping!(manager.concurrency_limiter("calls"), |it| it
                .acquire(None, caller)
                .await),
        )
        .peer(
            "the typed handle",
            looping!(manager.get::<ConcurrencyLimit>("calls"), |it| it
                .acquire()
                .await),
        )
        .run();
    }
    if let Some(case) = bench.case("submit and await a job") {
        case.ours(
            "dyn",
            looping!(manager.executor("jobs"), |it| it
                .submit(async {})
                .await
                .unwrap()
                .await),
        )
        .peer(
            "the typed handle",
            looping!(manager.get::<AsyncExecutor>("jobs"), |it| it
                .submit(async {})
                .await
                .unwrap()
                .await),
        )
        .run();
    }
    if let Some(case) = bench.case("take and release an in-process lock") {
        case.ours(
            "dyn",
            looping!(manager.lock("locks"), |it| it
                .acquire("key")
                .await
                .unwrap()
                .release()
                .await),
        )
        .peer(
            "the typed handle",
            looping!(manager.get::<Lock>("locks"), |it| it
                .acquire("key")
                .await
                .unwrap()
                .release()
                .await),
        )
        .run();
    }
}
