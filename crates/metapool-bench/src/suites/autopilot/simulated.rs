//! Seeded simulations in paused time, so the figures do not depend on the machine.
//!
//! The search's constants were chosen on other seeds and shapes than those of `settling`:
//! 5, 50 and 500 ms, a collapse of 0 or 0.5, and a log-normal sigma of 1.2.

use std::time::Duration;

use metapool_bench::{Bench, Role, Target, Unit};
use metapool_core::{Auto, ResourceManager, TunableKey, Usage};
use metapool_testkit::knee::{Shape, SimulatedPool, Simulation, Spread};
use tower_resilience::adaptive::{Aimd, ConcurrencyAlgorithm, Vegas};

const PHASE: Duration = Duration::from_secs(60);

/// The knee of each phase: it halves, then doubles.
fn knees(shape: Shape) -> [u64; 3] {
    [shape.knee, shape.knee / 2, shape.knee]
}

/// The counts halfway through each phase and at its end, under the autopilot in a real manager.
fn steered(shape: Shape, first: u64, seed: u64) -> Vec<[Usage; 2]> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build();
    runtime.expect("a runtime").block_on(async {
        let manager = ResourceManager::new();
        metapool_autopilot::attach(&manager).expect("a new manager");
        let auto = TunableKey::new("max-size")
            .min(1)
            .max(shape.knee * 8)
            .auto(Auto::Apply);
        let pool = SimulatedPool::resource("pool", Simulation::new(shape, first, seed), auto);
        let pool = manager.register(pool).expect("a new name");
        manager.start().await.expect("a start");
        let mut phases = Vec::new();
        for knee in knees(shape) {
            pool.with(|it| it.shape.knee = knee);
            tokio::time::sleep(PHASE / 2).await;
            let halfway = pool.with(|it| it.usage());
            tokio::time::sleep(PHASE / 2).await;
            phases.push([halfway, pool.with(|it| it.usage())]);
        }
        manager.shutdown().await;
        phases
    })
}

/// The share of phases that are on target from 30 s after their change: 90% of the throughput of the
/// best fixed limit, which is the knee, at no more than 1.5 times its time in the backend.
pub(super) fn settling(bench: &mut Bench) {
    let spreads = [
        ("narrow", Spread::Narrow),
        ("exponential", Spread::Exponential),
        ("heavy tail", Spread::LogNormal(1.3)),
    ];
    for (latency, (name, spread)) in [1, 20, 100, 500]
        .into_iter()
        .flat_map(|ms| spreads.map(|spread| (ms, spread)))
    {
        let Some(case) = bench.case(format!("on target after 30 s, {latency} ms, {name}")) else {
            continue;
        };
        let mut case = case
            .unit(Unit::Higher("% of phases"))
            .repeats(1)
            .target(Target::AtLeast(100.0));
        for knee in [4, 16, 100] {
            case = case.measured(Role::Ours, &format!("knee {knee}"), move || {
                // Each call is an event, so the quickest backends get fewer runs.
                let runs = (latency * 40 / knee).clamp(2, 16);
                let phases = (0..runs).flat_map(|run| {
                    let (collapse, first) =
                        [(0.0, 1), (0.3, knee * 4), (0.3, 1), (0.0, knee * 4)][run as usize % 4];
                    let shape = Shape {
                        collapse,
                        spread,
                        ..Shape::new(knee, Duration::from_millis(latency))
                    };
                    steered(shape, first, 9000 + run)
                        .into_iter()
                        .zip(knees(shape))
                        .map(move |([from, to], knee)| {
                            let hold = to.hold.since(&from.hold);
                            let best = knee as f64 * (PHASE / 2).div_duration_f64(shape.latency);
                            hold.count() as f64 >= 0.9 * best
                                && hold.mean() <= Some(shape.latency.mul_f64(1.5))
                        })
                });
                100.0 * phases.filter(|met| *met).count() as f64 / (runs * 3) as f64
            });
        }
        case.run();
    }
}

fn goodput(usage: &Usage) -> f64 {
    (usage.completed - usage.failed) as f64 / (PHASE * 3).as_secs_f64()
}

/// The goodput under a fixed limit, or under a limiter that hears of every call.
fn unsteered(
    shape: Shape,
    first: u64,
    seed: u64,
    limiter: Option<&dyn ConcurrencyAlgorithm>,
) -> f64 {
    let mut simulation = Simulation::new(shape, first, seed);
    for (phase, knee) in (1..).zip(knees(shape)) {
        simulation.shape.knee = knee;
        simulation.run_until(PHASE * phase, |took, succeeded| {
            let limiter = limiter?;
            if succeeded {
                limiter.record_success(took)
            } else {
                limiter.record_failure()
            }
            Some(limiter.limit() as u64)
        });
    }
    goodput(&simulation.usage())
}

fn best(figures: impl IntoIterator<Item = f64>) -> f64 {
    figures.into_iter().fold(0.0, f64::max)
}

/// Each peer gets the best of several settings, chosen with hindsight for that backend.
pub(super) fn moving_knee(bench: &mut Bench) {
    const SEED: u64 = 9100;
    let backend = |knee, ms, spread, collapse| Shape {
        collapse,
        spread,
        ..Shape::new(knee, Duration::from_millis(ms))
    };
    let backends = [
        (
            "knee 4, 10 ms, collapsing",
            backend(4, 10, Spread::Exponential, 0.7),
        ),
        (
            "knee 16, 20 ms, collapsing",
            backend(16, 20, Spread::Exponential, 0.7),
        ),
        (
            "knee 16, 20 ms, heavy tail, collapsing",
            backend(16, 20, Spread::LogNormal(1.3), 0.7),
        ),
        (
            "knee 100, 100 ms, collapsing",
            backend(100, 100, Spread::Exponential, 0.7),
        ),
        (
            "knee 16, 20 ms, narrow, collapsing",
            backend(16, 20, Spread::Narrow, 0.7),
        ),
        // Without a deadline nothing beats the largest limit on a flat backend, at any latency.
        (
            "knee 16, 20 ms, narrow, flat, 35 ms deadline",
            Shape {
                deadline: Duration::from_millis(35),
                ..backend(16, 20, Spread::Narrow, 0.0)
            },
        ),
    ];
    for (name, shape) in backends {
        let Some(case) = bench.case(format!("goodput, {name}")) else {
            continue;
        };
        let (first, max) = (shape.knee * 3 / 4, shape.knee as usize * 8);
        let with =
            |limiter: &dyn ConcurrencyAlgorithm| unsteered(shape, first, SEED, Some(limiter));
        let aimd = |(threshold, decrease)| {
            let aimd = Aimd::builder()
                .initial_limit(first as usize)
                .max_limit(max)
                .decrease_factor(decrease);
            with(
                &aimd
                    .latency_threshold(shape.latency.mul_f64(threshold))
                    .build()
                    .expect("valid settings"),
            )
        };
        let vegas = |(alpha, beta)| {
            with(&Vegas::new(first as usize, 1, max, alpha, beta).expect("valid settings"))
        };
        // No limit outside the range of the knee does better than one at its edge.
        let limits = (shape.knee / 2..=shape.knee)
            .step_by((shape.knee as usize / 16).max(1))
            .chain([shape.knee]);
        let thresholds = [1.25, 1.5, 2.0, 3.0, 5.0]
            .into_iter()
            .flat_map(|times| [(times, 0.5), (times, 0.9)]);
        case.unit(Unit::Higher("calls/s"))
            .repeats(1)
            .measured(Role::Ours, "autopilot", || {
                goodput(&steered(shape, first, SEED)[2][1])
            })
            .measured(Role::Peer, "best fixed limit", || {
                best(
                    limits
                        .clone()
                        .map(|limit| unsteered(shape, limit, SEED, None)),
                )
            })
            .measured(Role::Peer, "tower-resilience AIMD", || {
                best(thresholds.clone().map(aimd))
            })
            .measured(Role::Peer, "tower-resilience Vegas", || {
                best([(1, 2), (3, 6), (10, 20), (100, 200)].map(vegas))
            })
            .target(Target::Faster(1.0))
            .run();
    }
}
