use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use metapool_core::AcquireErrorKind::{Busy, Closed, NotStarted, QueueFull, TooLarge};
use metapool_core::{Capacity, Deadline, ManagedLifecycle, Status};
use metapool_gate::{Gate, GateConfig, Identity, Request};
use tokio::time::{Instant, sleep};

use crate::support::{gate, ms, poll, queued};

#[test]
fn refuses_until_it_is_opened() {
    let gate = Gate::new("test", Identity::OBJECT, GateConfig::new(1));
    assert_eq!(
        gate.try_acquire(Request::new()).unwrap_err().kind(),
        NotStarted
    );
}

#[tokio::test(start_paused = true)]
async fn each_wait_ends_at_its_own_deadline() {
    let gate = gate(GateConfig::new(1));
    let _held = gate.try_acquire(Request::new()).unwrap();
    let wait = async |request| {
        let began = Instant::now();
        assert_eq!(gate.acquire(request).await.unwrap_err().kind(), Busy);
        began.elapsed()
    };
    let within = |timeout| wait(Request::new().timeout(timeout));
    let waited = tokio::join!(
        wait(Request::new()),
        within(ms(1234)),
        within(ms(7)),
        within(ms(0))
    );
    assert_eq!(waited, (ms(30_000), ms(1234), ms(7), ms(0)));
    assert_eq!((gate.usage().timeouts, gate.usage().waiting), (3, 0));
}

#[tokio::test(start_paused = true)]
async fn extreme_values_do_not_panic() {
    let mut config = GateConfig::new(u64::MAX);
    (config.acquire_timeout, config.leak_threshold) = (Duration::MAX, Duration::MAX);
    let gate = gate(config);
    let all = gate.acquire(Request::new().weight(u64::MAX)).await.unwrap();
    let waiter = tokio::spawn(
        gate.clone()
            .acquire_owned(Request::new().weight(0).timeout(Duration::MAX)),
    );
    sleep(ms(1000)).await;
    drop(all);
    assert_eq!(waiter.await.unwrap().unwrap().weight(), 1);
}

#[test]
fn a_wait_still_times_out_when_the_gates_own_runtime_has_gone() {
    let runtime = || {
        tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build()
            .unwrap()
    };
    let gate = runtime().block_on(async { gate(GateConfig::new(1)) });
    let _held = gate.try_acquire(Request::new()).unwrap();
    assert_eq!(
        runtime()
            .block_on(gate.acquire(Request::new()))
            .unwrap_err()
            .kind(),
        Busy
    );
}

#[tokio::test(start_paused = true)]
async fn the_queue_is_bounded_and_counts_enlisted_callers() {
    let mut config = GateConfig::new(1);
    config.max_waiters = 2;
    let gate = gate(config);
    let _held = gate.try_acquire(Request::new()).unwrap();
    let (_waiter, enlisted) = (queued(gate.acquire(Request::new())), gate.enlist().unwrap());
    let error = gate.acquire(Request::new()).await.unwrap_err();
    assert_eq!(
        (error.kind(), error.waiting, error.in_use, error.limit),
        (QueueFull, 2, 1, 1)
    );
    assert_eq!(gate.enlist().unwrap_err().kind(), QueueFull);
    assert_eq!(enlisted.timed_out().kind(), Busy);
    let usage = gate.usage();
    assert_eq!((usage.waiting, usage.timeouts, usage.rejected), (1, 1, 2));
}

#[tokio::test(start_paused = true)]
async fn a_heavy_waiter_is_not_overtaken_and_is_refused_if_it_no_longer_fits() {
    let gate = gate(GateConfig::new(10));
    let _held = gate.try_acquire(Request::new().weight(4)).unwrap();
    assert_eq!(
        gate.acquire(Request::new().weight(11))
            .await
            .unwrap_err()
            .kind(),
        TooLarge
    );
    let heavy = queued(gate.acquire(Request::new().weight(10)));
    let mut light = queued(gate.acquire(Request::new()));
    assert!(poll(&mut light).is_pending());
    gate.configure(GateConfig::new(9));
    assert_eq!(heavy.await.unwrap_err().kind(), TooLarge);
    assert!(light.await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_full_gate_is_up_and_one_whose_callers_keep_waiting_is_degraded() {
    let gate = gate(GateConfig::new(1));
    let held = gate.try_acquire(Request::new()).unwrap();
    gate.acquire(Request::new().timeout(ms(300)))
        .await
        .unwrap_err();
    sleep(ms(2000)).await;
    assert_eq!(gate.health().status, Status::Up);

    let waiter = queued(gate.acquire(Request::new()));
    sleep(ms(800)).await;
    assert_eq!(gate.health().status, Status::Degraded);
    drop((waiter, held));
    sleep(ms(500)).await;
    assert_eq!(gate.health().status, Status::Up);
}

#[tokio::test(start_paused = true)]
async fn drain_refuses_waiters_and_ends_with_the_last_holder() {
    let gate = gate(GateConfig::new(1));
    let held = gate.try_acquire(Request::new()).unwrap();
    let waiter = queued(gate.acquire(Request::new()));
    let began = Instant::now();
    let release = async {
        sleep(ms(40)).await;
        drop(held);
    };
    let (left, refused, ()) = tokio::join!(gate.stop(Deadline::after(ms(500))), waiter, release);
    assert!(left.is_empty());
    assert_eq!(
        (refused.unwrap_err().kind(), began.elapsed()),
        (Closed, ms(40))
    );
}

#[tokio::test]
async fn a_loop_that_never_waits_still_lets_other_tasks_run() {
    let gate = gate(GateConfig::new(1));
    let done = Arc::new(AtomicBool::new(false));
    let flag = done.clone();
    tokio::spawn(async move { flag.store(true, SeqCst) });
    for _ in 0..200_000 {
        drop(gate.acquire(Request::new()).await.unwrap());
    }
    assert!(done.load(SeqCst));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn the_limit_holds_on_real_threads_under_cancels_and_resizes() {
    let gate = gate(GateConfig::new(4));
    let held = Arc::new(AtomicU64::new(0));
    let callers = (0..32).map(|seed| {
        let (gate, held, mut random) = (gate.clone(), held.clone(), fastrand::Rng::with_seed(seed));
        tokio::spawn(async move {
            for _ in 0..500 {
                let weight = if random.u8(..4) == 0 { 2 } else { 1 };
                let mut acquire = gate.acquire(Request::new().weight(weight));
                match random.u8(..16) {
                    0 => gate.configure(GateConfig::new(random.u64(2..=4))),
                    1 | 2 => drop(poll(&mut acquire)),
                    _ => {
                        let _permit = acquire.await.unwrap();
                        assert!(held.fetch_add(weight, SeqCst) + weight <= 4);
                        tokio::task::yield_now().await;
                        held.fetch_sub(weight, SeqCst);
                    }
                }
            }
        })
    });
    for caller in callers.collect::<Vec<_>>() {
        caller.await.unwrap();
    }
    gate.configure(GateConfig::new(3));
    let _all = gate.try_acquire(Request::new().weight(3)).unwrap();
    assert!(gate.try_acquire(Request::new()).is_err());
}
