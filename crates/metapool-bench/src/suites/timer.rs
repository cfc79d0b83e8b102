//! Pending timers beside sleeping tasks.

use std::time::Duration;

use metapool_bench::{Bench, Role, Target, Unit, runtime, time};
use metapool_core::ResourceManager;
use metapool_executor::AsyncExecutor;
use metapool_timer::{Timer, TimerHandle};
use tokio::runtime::Runtime;

const MILLION: u64 = 1_000_000;

/// Delays of one to two hours, in no order.
fn delay(n: u64) -> Duration {
    Duration::from_millis(3_600_000 + n.wrapping_mul(2_654_435_761) % 3_600_000)
}

fn set(timer: &Timer, n: u64) -> TimerHandle {
    timer.once(delay(n), async {}).expect("room")
}

fn start(runtime: &Runtime, pending: u64) -> (ResourceManager, Timer) {
    let manager = ResourceManager::new();
    manager
        .register(
            AsyncExecutor::builder("jobs")
                .build()
                .expect("valid settings"),
        )
        .expect("a new name");
    let timer = Timer::builder("timer")
        .executor("jobs")
        .build()
        .expect("valid settings");
    let timer = manager.register(timer).expect("a new name");
    runtime.block_on(manager.start()).expect("a timer starts");
    (0..pending).for_each(|n| drop(set(&timer, n)));
    (manager, timer)
}

pub(crate) fn run(bench: &mut Bench) {
    let runtime = runtime();
    #[cfg(target_os = "linux")]
    memory(bench, &runtime);
    if let Some(case) = bench.case("set and cancel") {
        let (few, many) = (start(&runtime, 1000), start(&runtime, MILLION));
        let cost = |timer: &Timer, operations| {
            let mut numbers = 0..;
            time(operations, || {
                numbers.next().map(|n| set(timer, n).cancel())
            })
        };
        case.ours("among a million", |n| cost(&many.1, n))
            .peer("among a thousand", |n| cost(&few.1, n))
            .target(Target::CostsAtMost(1.5))
            .run();
        for (manager, _) in [few, many] {
            runtime.block_on(manager.shutdown());
        }
    }
}

/// Resident memory, which counts the allocator's overhead too.
#[cfg(target_os = "linux")]
fn memory(bench: &mut Bench, runtime: &Runtime) {
    fn resident() -> f64 {
        let status = std::fs::read_to_string("/proc/self/status").expect("procfs");
        let line = status
            .lines()
            .find_map(|line| line.strip_prefix("VmRSS:"))
            .expect("a VmRSS line");
        line.trim_end_matches("kB")
            .trim()
            .parse::<f64>()
            .expect("a number")
            * 1024.0
    }

    let Some(case) = bench.case("memory of a million") else {
        return;
    };
    // The first million soaks up memory that earlier cases freed, and is not counted. Timers come
    // before tasks, whose alignment leaves gaps that timers would fill for nothing.
    let sleepers = metapool_bench::runtime();
    let (manager, timer) = start(runtime, MILLION);
    let before = resident();
    (0..MILLION).for_each(|n| drop(set(&timer, n)));
    let between = resident();
    for n in 0..MILLION {
        sleepers.spawn(async move { tokio::time::sleep(delay(n)).await });
    }
    let [ours, theirs] = [between - before, resident() - between].map(|all| all / MILLION as f64);
    runtime.block_on(manager.shutdown());
    case.unit(Unit::Lower("bytes each"))
        .repeats(1)
        .measured(Role::Ours, "metapool", || ours)
        .measured(Role::Peer, "a sleeping task", || theirs)
        .target(Target::CostsAtMost(0.5))
        .run();
}
