use std::sync::{Arc, Mutex};
use std::time::Duration;

use metapool_core::Capacity;
use metapool_gate::{Gate, GateConfig, QueueOrder, Request};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::support::{gate, ms, poll, queued};

/// How long each answer takes, and how callers behave.
#[derive(Clone, Copy, Debug)]
struct Work(Duration, Style);

const USUAL: Work = Work(ms(50), Style::Random);

fn capacity(gate: &Gate, hold: Duration) -> f64 {
    gate.usage().limit as f64 / hold.as_secs_f64()
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Style {
    /// Random arrivals. A caller that gives up lets go of its slot.
    Random,
    /// As `Random`, but evenly spaced.
    Even,
    /// Random arrivals. Work that has begun keeps its slot to the end, as a query does.
    Committed,
}

/// Offers `load` times capacity, from callers who give up after 250 ms. Returns
/// when the last has arrived; each call yields how long its answer took, if it got one.
async fn offer(
    gate: &Gate,
    load: f64,
    span: Duration,
    Work(hold, style): Work,
) -> JoinSet<Option<Duration>> {
    let (mut calls, mut random) = (JoinSet::new(), fastrand::Rng::with_seed(1));
    let capacity = capacity(gate, hold);
    let (mut next, end) = (Instant::now(), Instant::now() + span);
    while next < end {
        sleep_until(next).await;
        let gap = if style == Style::Even {
            1.0
        } else {
            -(1.0 - random.f64()).ln()
        };
        next += Duration::from_secs_f64(gap / (load * capacity));
        let gate = gate.clone();
        calls.spawn(async move {
            let began = Instant::now();
            let call = async {
                let permit = gate.acquire(Request::new()).await.unwrap();
                let work = async move {
                    sleep(hold).await;
                    drop(permit);
                };
                if style == Style::Committed {
                    tokio::spawn(work).await.unwrap()
                } else {
                    work.await
                }
            };
            timeout(ms(250), call).await.ok().map(|()| began.elapsed())
        });
    }
    calls
}

async fn share_of_capacity(gate: &Gate, load: f64, work: Work) -> f64 {
    let answers = offer(gate, load, ms(5000), work).await.join_all().await;
    answers.iter().flatten().count() as f64 / (5.0 * capacity(gate, work.0))
}

#[tokio::test(start_paused = true)]
async fn goodput_stays_near_capacity_at_any_overload() {
    for load in [1.5, 2.0, 3.0, 10.0] {
        for style in [Style::Random, Style::Even, Style::Committed] {
            let share =
                share_of_capacity(&gate(GateConfig::new(10)), load, Work(ms(50), style)).await;
            assert!(share >= 0.95, "{share} of capacity at {load}x, {style:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn goodput_holds_for_other_sizes_and_lengths_of_work() {
    for (limit, hold) in [(1, 2), (4, 5), (2, 10), (1, 25), (50, 100)] {
        for (load, style) in [(2.0, Style::Random), (2.0, Style::Even), (3.0, Style::Even)] {
            let share =
                share_of_capacity(&gate(GateConfig::new(limit)), load, Work(ms(hold), style)).await;
            assert!(
                share >= 0.9,
                "{share} of {limit} x {hold} ms at {load}x, {style:?}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn trying_first_come_again_costs_a_mild_overload_little() {
    for load in [1.2, 1.6] {
        let gate = gate(GateConfig::new(10));
        let answers = offer(&gate, load, ms(40_000), USUAL).await.join_all().await;
        let share = answers.iter().flatten().count() as f64 / (40.0 * capacity(&gate, USUAL.0));
        assert!(share >= 0.93, "{share} of capacity at {load}x");
    }
}

#[tokio::test(start_paused = true)]
async fn a_pinned_order_stays_first_come_even_though_goodput_collapses() {
    let mut config = GateConfig::new(10);
    config.queue_order = QueueOrder::Fifo;
    let share = share_of_capacity(&gate(config), 3.0, USUAL).await;
    assert!(share < 0.2, "{share} of capacity");
}

async fn assert_first_come(gate: &Gate, jobs: usize) {
    let (order, mut tasks) = (Arc::new(Mutex::new(Vec::new())), JoinSet::new());
    for job in 0..jobs {
        let (gate, order) = (gate.clone(), order.clone());
        tasks.spawn(async move {
            let _permit = gate.acquire(Request::new()).await.unwrap();
            order.lock().unwrap().push(job);
            sleep(ms(10)).await;
        });
    }
    tasks.join_all().await;
    assert!(order.lock().unwrap().iter().copied().eq(0..jobs));
}

#[tokio::test(start_paused = true)]
async fn a_batch_in_which_nobody_gives_up_is_served_strictly_in_order() {
    assert_first_come(&gate(GateConfig::new(10)), 10_000).await;
}

#[tokio::test(start_paused = true)]
async fn it_is_back_to_normal_within_a_second_of_the_overload() {
    let gate = gate(GateConfig::new(10));
    let _overload = offer(&gate, 10.0, ms(2000), USUAL).await;
    let _easing = offer(&gate, 0.3, ms(500), USUAL).await;
    let answers = offer(&gate, 0.3, ms(400), USUAL).await.join_all().await;
    assert!(
        answers
            .iter()
            .all(|took| took.is_some_and(|took| took < ms(100))),
        "{answers:?}"
    );
    assert_first_come(&gate, 100).await;
}

/// Workers that always have another job all fit within their timeout in first-come order. If the
/// newest are served first, the same few take turns and the others keep timing out.
#[tokio::test(start_paused = true)]
async fn steady_workers_stop_timing_out_once_the_overload_has_passed() {
    for (workers, patience) in [(20, 250), (50, 1000), (110, 1000), (200, 5000)] {
        let gate = gate(GateConfig::new(10));
        let worker = |gate: Gate, seed| async move {
            let mut random = fastrand::Rng::with_seed(seed);
            loop {
                let request = Request::new().timeout(ms(patience));
                if let Ok(_permit) = gate.acquire(request).await {
                    sleep(ms(random.u64(40..=60))).await;
                }
            }
        };
        let _workers: JoinSet<()> = (0..workers)
            .map(|seed| worker(gate.clone(), seed))
            .collect();
        sleep(ms(3000)).await;
        assert_eq!(gate.usage().timeouts, 0);

        let _overload = offer(&gate, 3.0, ms(12_000), USUAL).await;
        sleep(ms(1000)).await;
        let timeouts = gate.usage().timeouts;
        sleep(ms(20_000)).await;
        assert_eq!(gate.usage().timeouts, timeouts, "{workers} workers");
    }
}

#[tokio::test(start_paused = true)]
async fn many_cancellations_in_one_instant_do_not_turn_the_order() {
    let gate = gate(GateConfig::new(1));
    let held = gate.try_acquire(Request::new()).unwrap();
    let mut waiters: Vec<_> = (0..50)
        .map(|_| queued(gate.acquire(Request::new())))
        .collect();
    sleep(ms(100)).await;
    waiters.drain(..48);
    drop(held);
    assert!(poll(&mut waiters[0]).is_ready());
    assert_eq!(gate.usage().cancelled, 48);
}

/// Workers that always have another job keep a standing queue, yet none of them gives up.
#[tokio::test(start_paused = true)]
async fn a_standing_queue_stays_in_order_however_its_holds_vary() {
    let holds: [fn(u64) -> u64; 5] = [
        |_| 20,
        |job| if job / 500 % 2 == 0 { 50 } else { 10 },
        |job| fastrand::Rng::with_seed(job).u64(1..60),
        |job| if job % 7 == 0 { 80 } else { 2 },
        |job| 5 + job / 100,
    ];
    for (case, hold) in holds.into_iter().enumerate() {
        for (limit, workers) in [(1, 6), (4, 20), (10, 50), (10, 400)] {
            let (gate, tickets) = (gate(GateConfig::new(limit)), Arc::new(Mutex::new((0, 0))));
            let worker = |gate: Gate, tickets: Arc<Mutex<(u64, u64)>>| async move {
                for _ in 0..2000 / workers {
                    let job = next(&mut tickets.lock().unwrap().0);
                    let _permit = gate.acquire(Request::new()).await.unwrap();
                    // Those who are served in one instant may run in any order.
                    let turn = next(&mut tickets.lock().unwrap().1);
                    assert!(
                        job.abs_diff(turn) < limit,
                        "case {case}, {workers} workers: job {job} had turn {turn}"
                    );
                    sleep(ms(hold(job))).await;
                }
            };
            (0..workers)
                .map(|_| worker(gate.clone(), tickets.clone()))
                .collect::<JoinSet<_>>()
                .join_all()
                .await;
        }
    }
}

fn next(counter: &mut u64) -> u64 {
    std::mem::replace(counter, *counter + 1)
}
