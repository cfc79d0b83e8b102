//! Whether the cost of a file is linear in its resources.

use std::time::Instant;

use metapool_bench::{Bench, Role, Target, Unit, runtime};
use metapool_config::{Format, Loader};
use metapool_governor::GovernorFactory;

/// Microseconds for each of `count` rate limiters, to load, start and stop.
fn cost(format: Format, count: u32) -> f64 {
    let (head, entry) = match format {
        Format::Toml => (
            "[metapool.rate-limiters]\n",
            " = { limit-for-period = 9, refill-period = '1s' }\n",
        ),
        _ => (
            "metapool:\n rate-limiters:\n",
            ": { limit-for-period: 9, refill-period: 1s }\n",
        ),
    };
    let entries: String = (0..count).map(|n| format!("  r{n}{entry}")).collect();
    let loader = Loader::new()
        .factory(GovernorFactory)
        .text(format, head.to_owned() + &entries);
    runtime().block_on(async {
        let began = Instant::now();
        let manager = loader.load().expect("a valid file");
        manager.start().await.expect("a start");
        assert!(manager.shutdown().await.is_clean());
        began.elapsed().as_secs_f64() * 1e6 / f64::from(count)
    })
}

pub(crate) fn run(bench: &mut Bench) {
    for (name, format) in [("YAML", Format::Yaml), ("TOML", Format::Toml)] {
        if let Some(case) = bench.case(format!("load, start and stop, {name}")) {
            case.unit(Unit::Lower("µs a resource"))
                .repeats(3)
                .measured(Role::Ours, "10,000 resources", || cost(format, 10_000))
                .measured(Role::Peer, "1,000 resources", || cost(format, 1_000))
                .target(Target::CostsAtMost(2.0))
                .run();
        }
    }
}
