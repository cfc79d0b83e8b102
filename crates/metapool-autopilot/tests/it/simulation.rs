//! The search, against simulated backends in paused time.

use std::time::Duration;

use metapool_core::{Auto, Outcome, ResourceManager, TunableKey, Tune};
use metapool_testkit::knee::{Shape, SimulatedPool, Simulation, Spread};

use crate::load::{limit, manager, millis, seconds};

fn shape(knee: u64, millis: u64) -> Shape {
    Shape::new(knee, Duration::from_millis(millis))
}

async fn start(shape: Shape, limit: u64, max: u64, auto: Auto) -> (ResourceManager, SimulatedPool) {
    let manager = manager();
    let tunable = TunableKey::new("max-size").min(2).max(max).auto(auto);
    let pool = manager
        .register(SimulatedPool::resource(
            "pool",
            Simulation::new(shape, limit, 1),
            tunable,
        ))
        .unwrap();
    manager.start().await.unwrap();
    (manager, pool)
}

/// The least and the greatest limit over the next `period` seconds.
async fn range(manager: &ResourceManager, period: u64) -> (u64, u64) {
    let mut range = (u64::MAX, 0);
    for _ in 0..period * 20 {
        millis(50).await;
        let limit = limit(manager, "pool");
        range = (range.0.min(limit), range.1.max(limit));
    }
    range
}

#[tokio::test(start_paused = true)]
async fn it_is_near_the_best_fixed_limit_within_thirty_seconds_of_each_change() {
    let backends = [
        (4, 1, 0.0, Spread::Exponential, 2),
        (4, 5, 0.5, Spread::LogNormal(1.2), 32),
        (16, 10, 0.0, Spread::LogNormal(1.2), 128),
        (16, 500, 0.0, Spread::Narrow, 2),
        (100, 50, 0.5, Spread::Exponential, 2),
        (100, 200, 0.0, Spread::Narrow, 400),
    ];
    for (knee, latency, collapse, spread, first) in backends {
        let shape = Shape {
            collapse,
            spread,
            ..shape(knee, latency)
        };
        let (manager, pool) = start(shape, first, knee * 8, Auto::Apply).await;
        for knee in [knee, knee / 2, knee] {
            pool.with(|it| it.shape.knee = knee);
            seconds(30).await;
            let before = pool.with(|it| it.usage());
            seconds(30).await;
            let hold = pool.with(|it| it.usage()).hold.since(&before.hold);
            // The best fixed limit is the knee, where each call takes `latency`.
            let throughput =
                hold.count() as f64 / 30.0 / (knee as f64 / shape.latency.as_secs_f64());
            let slowdown = hold.mean().unwrap().div_duration_f64(shape.latency);
            assert!(
                throughput >= 0.9 && slowdown <= 1.5,
                "{throughput:.2}, {slowdown:.2} at {knee} of {shape:?}"
            );
        }
        manager.shutdown().await;
    }
}

#[tokio::test(start_paused = true)]
async fn it_never_grows_while_calls_fail_and_recovers_when_they_stop() {
    let failing = Shape {
        deadline: Duration::ZERO,
        spread: Spread::Narrow,
        ..shape(1000, 200)
    };
    let (manager, pool) = start(failing, 8, 32, Auto::Apply).await;
    assert_eq!(range(&manager, 5).await.1, 8);
    pool.with(|it| it.shape = shape(1000, 10));
    seconds(10).await;
    assert!(limit(&manager, "pool") >= 8);
}

#[tokio::test(start_paused = true)]
async fn failures_that_load_does_not_cause_neither_raise_nor_starve_the_limit() {
    let (manager, _pool) = start(
        Shape {
            deadline: Duration::from_millis(20),
            ..shape(1000, 10)
        },
        16,
        64,
        Auto::Apply,
    )
    .await;
    let (least, greatest) = range(&manager, 120).await;
    assert!(least >= 8 && greatest == 16, "{least} to {greatest}");
}

#[tokio::test(start_paused = true)]
async fn it_backs_out_of_an_overload_that_times_every_call_out() {
    let shape = Shape {
        deadline: Duration::from_millis(30),
        spread: Spread::Narrow,
        ..shape(8, 10)
    };
    let (manager, _pool) = start(shape, 200, 256, Auto::Apply).await;
    seconds(30).await;
    let (least, greatest) = range(&manager, 30).await;
    assert!(least >= 5 && greatest <= 12, "{least} to {greatest}");
}

#[tokio::test(start_paused = true)]
async fn it_does_not_grow_without_demand_and_gives_up_unused_room() {
    let (manager, pool) = start(
        Shape {
            callers: 0,
            ..shape(100, 10)
        },
        64,
        256,
        Auto::Apply,
    )
    .await;
    assert_eq!(range(&manager, 60).await, (64, 64));
    pool.with(|it| it.shape.callers = 6);
    assert_eq!(range(&manager, 60).await.1, 64);
    let (least, greatest) = range(&manager, 200).await;
    assert!(
        least >= 6 && greatest <= 16,
        "{least} to {greatest}: a healthy service is left alone"
    );
}

#[tokio::test(start_paused = true)]
async fn it_shrinks_a_pool_that_overloads_the_backend_although_nobody_waits() {
    let (manager, _pool) = start(
        Shape {
            callers: 60,
            collapse: 0.2,
            ..shape(8, 10)
        },
        256,
        256,
        Auto::Apply,
    )
    .await;
    seconds(30).await;
    assert!(range(&manager, 30).await.1 <= 13);
}

#[tokio::test(start_paused = true)]
async fn it_keeps_to_its_bounds() {
    let (manager, pool) = start(shape(100, 10), 4, 12, Auto::Apply).await;
    assert_eq!(range(&manager, 30).await.1, 12);
    pool.with(|it| it.shape.knee = 1);
    assert_eq!(range(&manager, 30).await.0, 2);
    assert!(
        manager
            .audit()
            .iter()
            .all(|entry| entry.outcome == Outcome::Applied && entry.actor == "autopilot")
    );
}

#[tokio::test(start_paused = true)]
async fn it_is_off_by_default() {
    let (manager, _pool) = start(shape(16, 10), 2, 64, Auto::Off).await;
    assert_eq!(range(&manager, 20).await, (2, 2));
    assert!(
        metapool_autopilot::attach(&manager)
            .unwrap()
            .advice()
            .is_empty()
    );
}

#[tokio::test(start_paused = true)]
async fn an_operators_tune_pauses_it_until_that_expires_or_is_reset() {
    let (manager, _pool) = start(shape(16, 10), 2, 64, Auto::Apply).await;
    seconds(1).await;
    manager
        .tune(
            "pool",
            Tune::set("max-size", 3).ttl(Duration::from_secs(31)),
        )
        .await
        .unwrap();
    assert_eq!(range(&manager, 30).await, (3, 3));
    assert!(
        metapool_autopilot::attach(&manager).unwrap().advice()[0]
            .reason
            .contains("paused")
    );
    assert!(range(&manager, 20).await.1 >= 16);

    manager
        .tune("pool", Tune::set("max-size", 60).actor("on-call"))
        .await
        .unwrap();
    assert_eq!(range(&manager, 30).await, (60, 60));
    manager.reset("pool").await.unwrap();
    assert!((16..60).contains(&range(&manager, 20).await.1));
    assert!(
        manager
            .audit()
            .iter()
            .all(|entry| entry.outcome == Outcome::Applied)
    );
}

#[tokio::test(start_paused = true)]
async fn advice_is_published_with_its_reason_and_changes_nothing() {
    let (manager, pool) = start(shape(16, 10), 8, 64, Auto::Advise).await;
    let autopilot = metapool_autopilot::attach(&manager).unwrap();
    assert_eq!(range(&manager, 20).await, (8, 8));
    let advice = &autopilot.advice()[0];
    assert_eq!((advice.key, advice.value), ("max-size", 16));
    assert!(advice.reason.contains("callers wait"), "{advice:?}");
    let findings = manager.diagnosis().await;
    assert_eq!(
        findings.iter().find(|it| it.kind == "advice").unwrap().tune["max-size"],
        16
    );

    pool.with(|it| it.shape.knee = 3);
    seconds(5).await;
    assert_eq!(autopilot.advice()[0].value, 4);
    pool.with(|it| {
        it.shape = Shape {
            deadline: Duration::ZERO,
            ..shape(16, 10)
        }
    });
    seconds(5).await;
    assert_eq!(autopilot.advice()[0].value, 8);
    assert!(manager.audit().is_empty());
}
