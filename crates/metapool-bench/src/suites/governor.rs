//! The governed `check()`, counters included, beside raw governor on the same monotonic clock.

use std::num::NonZeroU32;
use std::time::Duration;

use governor::clock::MonotonicClock;
use governor::{Quota, RateLimiter};
use metapool_bench::{Bench, Target, runtime, time, time_threads};
use metapool_core::ResourceManager;
use metapool_governor::GovernorLimiter;
use tokio::runtime::Runtime;

/// A limit and its period: one that is never reached, and one that always is.
const OPEN: (u32, Duration) = (1_000_000_000, Duration::from_secs(1));
const SPENT: (u32, Duration) = (1, Duration::from_secs(86_400));

pub(crate) fn run(bench: &mut Bench) {
    let runtime = runtime();
    for (verb, rate, target) in [("admit", OPEN, 1.05), ("refuse", SPENT, 1.15)] {
        for (threads, on) in [(1, "one thread"), (2, "two threads")] {
            let Some(case) = bench.case(format!("{verb} on {on}")) else {
                continue;
            };
            let (_manager, ours) = started(&runtime, rate);
            // On the heap like ours, where a service would keep it.
            let raw = Box::new(RateLimiter::direct_with_clock(quota(rate), MonotonicClock));
            assert!(ours.check().is_ok() && raw.check().is_ok());
            case.ours("metapool", |n| {
                time_threads(threads, n, || keep(ours.check()))
            })
            .peer("governor", |n| {
                time_threads(threads, n, || keep(raw.check()))
            })
            .target(Target::CostsAtMost(target))
            .run();
            assert_eq!(
                [ours.check().is_ok(), raw.check().is_ok()],
                [rate == OPEN; 2]
            );
        }
    }

    if let Some(case) = bench.case("admit one of 1,000 keys") {
        let (_manager, ours) = started(&runtime, OPEN);
        let raw = RateLimiter::dashmap_with_clock(quota(OPEN), MonotonicClock);
        let keys: Vec<_> = (0..1000).map(|key| format!("client-{key}")).collect();
        let (mut our_keys, mut raw_keys) = (keys.iter().cycle(), keys.iter().cycle());
        case.ours("metapool", |n| {
            time(n, || our_keys.next().map(|key| ours.key(key).check()))
        })
        .peer("governor", |n| {
            time(n, || raw_keys.next().map(|key| raw.check_key(key)))
        })
        .run();
    }
}

/// Has a decision built in full, and read in place as a caller reads it. Moving it through
/// `black_box` would time a copy, and a stall whenever the call was not inlined.
#[inline(always)]
fn keep<T>(decision: T) {
    std::hint::black_box(&decision);
}

fn started(
    runtime: &Runtime,
    (limit, period): (u32, Duration),
) -> (ResourceManager, GovernorLimiter) {
    let manager = ResourceManager::new();
    let builder = GovernorLimiter::builder("bench")
        .limit_for_period(limit)
        .refill_period(period);
    let limiter = manager
        .register(builder.build().expect("build"))
        .expect("register");
    runtime.block_on(manager.start()).expect("start");
    (manager, limiter)
}

fn quota((limit, period): (u32, Duration)) -> Quota {
    let burst = NonZeroU32::new(limit).expect("a limit");
    Quota::with_period(period / limit)
        .expect("a period")
        .allow_burst(burst)
}
