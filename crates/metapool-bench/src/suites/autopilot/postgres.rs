//! A real PostgreSQL server, whose knee is set by this machine's cores.

use std::time::Duration;

use metapool_bench::{Bench, Role, Target, Unit};
use metapool_core::{Auto, ResourceManager, TunableKey};
use metapool_sqlx::SqlxPool;
use metapool_testkit::Postgres;
use tokio::task::JoinSet;
use tokio::time::sleep;

/// Some waiting and some computing, as a transaction has.
const QUERY: &str = "select pg_sleep(0.004), (select count(*) from generate_series(1, 10000))";
const LARGEST: usize = 96;

struct Measured {
    limit: usize,
    calls_per_second: f64,
    hold_ms: f64,
}

async fn measure(
    server: &Postgres,
    limit: usize,
    auto: Auto,
    settle: Duration,
    period: Duration,
) -> Measured {
    let manager = ResourceManager::new();
    metapool_autopilot::attach(&manager).expect("a new manager");
    let key = TunableKey::new("max-connections")
        .min(1)
        .max(LARGEST)
        .auto(auto);
    let db = SqlxPool::<sqlx::Postgres>::builder("main")
        .url(server.url())
        .max_connections(limit)
        .tunable([key]);
    let db = manager
        .register(db.build().expect("valid settings"))
        .expect("a new name");
    manager.start().await.expect("a start");
    let mut callers = JoinSet::new();
    for db in vec![db; 2 * LARGEST] {
        callers.spawn(async move { while sqlx::query(QUERY).execute(&db).await.is_ok() {} });
    }
    let holds = || {
        manager
            .resource("main")
            .ok()
            .and_then(|main| main.usage())
            .expect("a pool")
            .hold
    };
    sleep(settle).await;
    let before = holds();
    sleep(period).await;
    let hold = holds().since(&before);
    assert!(callers.try_join_next().is_none(), "a query failed");
    manager.shutdown().await;
    let hold_ms = hold.mean().expect("some calls").as_secs_f64() * 1e3;
    Measured {
        limit,
        calls_per_second: hold.count() as f64 / period.as_secs_f64(),
        hold_ms,
    }
}

pub(super) fn run(bench: &mut Bench) {
    for (size, first) in [("small", 1), ("large", LARGEST)] {
        let name = format!("PostgreSQL, from far too {size}");
        if !bench.wants(&name) {
            continue;
        }
        let server = Postgres::builder()
            .config("max_connections", 2 * LARGEST)
            .start();
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .expect("a runtime");
        let run = |limit, auto, settle, period| {
            runtime.block_on(measure(
                &server,
                limit,
                auto,
                Duration::from_millis(settle),
                Duration::from_millis(period),
            ))
        };
        let fixed =
            [4, 8, 12, 16, 24, 32, 48, LARGEST].map(|limit| run(limit, Auto::Off, 800, 1200));
        let fastest = fixed
            .iter()
            .max_by(|a, b| a.calls_per_second.total_cmp(&b.calls_per_second))
            .expect("some limits");
        // The best limit is the smallest with full throughput, give or take the noise.
        let best = fixed
            .iter()
            .find(|it| it.calls_per_second >= 0.95 * fastest.calls_per_second)
            .expect("the greatest");
        let ours = run(first, Auto::Apply, 30_000, 8_000);
        // The greatest of several short samples is partly luck, so the winners are measured afresh.
        let [fastest, best] = [fastest, best].map(|it| run(it.limit, Auto::Off, 1_000, 4_000));
        let comparisons = [
            (
                "throughput",
                Unit::Higher("calls/s"),
                ours.calls_per_second,
                (fastest.limit, fastest.calls_per_second),
                Target::Faster(0.9),
            ),
            (
                "time in the backend",
                Unit::Lower("ms"),
                ours.hold_ms,
                (best.limit, best.hold_ms),
                Target::CostsAtMost(1.5),
            ),
        ];
        for (what, unit, ours, (limit, theirs), target) in comparisons {
            let peer = format!("best fixed limit ({limit})");
            if let Some(case) = bench.case(format!("{name}: {what}")) {
                let case = case.unit(unit).repeats(1).target(target);
                case.measured(Role::Ours, "autopilot", || ours)
                    .measured(Role::Peer, &peer, || theirs)
                    .run();
            }
        }
    }
}
