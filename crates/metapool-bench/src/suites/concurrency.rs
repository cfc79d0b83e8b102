//! The cost of a keyed permit, which must not grow with the keys in use or a blocked key's backlog.

use std::task::{Context, Waker};
use std::time::Duration;

use metapool_bench::{Bench, Role, Target, runtime, time};
use metapool_concurrency::ConcurrencyLimit;
use metapool_core::ResourceManager;
use tokio::runtime::Runtime;
use tokio::sync::Semaphore;

/// The most that a cost may differ and still count as the same.
const SAME: Target = Target::CostsAtMost(1.25);
const MANY: usize = 100_000;

pub(crate) fn run(bench: &mut Bench) {
    let runtime = runtime();
    let _context = runtime.enter();
    let names = |count| Vec::from_iter((0..count).map(|key| format!("host-{key:06}")));
    let (few, many) = (names(10), names(MANY));

    if let Some(case) = bench.case("take and return a permit") {
        let ((_manager, limit), semaphore) = (started(&runtime), Semaphore::new(64));
        case.ours("metapool", |n| {
            time(n, || limit.try_acquire().expect("free"))
        })
        .ours("metapool, with a key", dispatch(&limit, &few))
        .timed(Role::Reference, "tokio Semaphore", |n| {
            time(n, || semaphore.try_acquire().expect("free"))
        })
        .run();
    }

    if let Some(case) = bench.case("dispatch over 100,000 keys") {
        let (_manager, limit) = started(&runtime);
        case.ours("100,000 keys", dispatch(&limit, &many))
            .timed(Role::Reference, "10 keys", dispatch(&limit, &few))
            .target_against("10 keys", SAME)
            .run();
    }

    if let Some(case) = bench.case("dispatch while 100,000 keys are busy") {
        let [(_first, crowded), (_second, quiet)] = [(); 2].map(|()| started(&runtime));
        let hold = |limit: &ConcurrencyLimit, keys: &[String]| {
            Vec::from_iter(
                keys.iter()
                    .map(|key| limit.key(key).try_acquire().expect("free")),
            )
        };
        let _held = (hold(&crowded, &many), hold(&quiet, &few));
        case.ours("100,000 busy keys", dispatch(&crowded, &many))
            .timed(Role::Reference, "10 busy keys", dispatch(&quiet, &few))
            .target_against("10 busy keys", SAME)
            .run();
    }

    if let Some(case) = bench.case("dispatch beside a backlog of 100,000") {
        let [(_first, blocked), (_second, quiet)] = [(); 2].map(|()| started(&runtime));
        let _held = [(); 5].map(|()| blocked.key("blocked").try_acquire().expect("free"));
        let mut backlog =
            Vec::from_iter((0..MANY).map(|_| Box::pin(blocked.key("blocked").acquire())));
        for waiter in &mut backlog {
            assert!(
                waiter
                    .as_mut()
                    .poll(&mut Context::from_waker(Waker::noop()))
                    .is_pending()
            );
        }
        case.ours("backlog", dispatch(&blocked, &few))
            .timed(Role::Reference, "no backlog", dispatch(&quiet, &few))
            .target_against("no backlog", SAME)
            .run();
    }
}

fn dispatch<'a>(
    limit: &'a ConcurrencyLimit,
    keys: &'a [String],
) -> impl FnMut(u64) -> Duration + 'a {
    let mut keys = keys.iter().cycle();
    move |n| {
        time(n, || {
            keys.next()
                .map(|key| limit.key(key).try_acquire().expect("free"))
        })
    }
}

fn started(runtime: &Runtime) -> (ResourceManager, ConcurrencyLimit) {
    let manager = ResourceManager::new();
    let builder = ConcurrencyLimit::builder("bench")
        .max_concurrent(2 * MANY)
        .max_per_key(5);
    let limit = manager
        .register(builder.build().expect("build"))
        .expect("register");
    runtime.block_on(manager.start()).expect("start");
    (manager, limit)
}
