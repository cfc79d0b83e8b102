//! Once a gate or a pool is warm, neither a loan nor a wait allocates.

use std::sync::atomic::Ordering::SeqCst;
use std::task::Poll;
use std::time::Duration;

use metapool_gate::{GateConfig, Request};
use tokio::task::unconstrained;

use crate::support::{gate, poll, pool, queued};

const ROUNDS: u64 = 1000;

/// What `round` allocates after its first few runs.
fn allocations(mut round: impl FnMut()) -> u64 {
    (0..4).for_each(|_| round());
    allocation_counter::measure(|| (0..ROUNDS).for_each(|_| round())).count_total
}

fn served<T, E>(mut future: impl Future<Output = Result<T, E>> + Unpin) -> T {
    let Poll::Ready(Ok(guard)) = poll(&mut future) else {
        panic!("the caller was not served")
    };
    guard
}

/// Takes the only slot, and hands it to a caller that has queued meanwhile.
fn hand_over<T, E, F: Future<Output = Result<T, E>> + Unpin>(acquire: impl Fn() -> F) {
    let held = served(unconstrained(acquire()));
    let waiter = queued(unconstrained(acquire()));
    drop(held);
    served(waiter);
}

#[test]
fn the_counter_sees_an_allocation() {
    assert_eq!(
        allocations(|| drop(std::hint::black_box(Box::new(0)))),
        ROUNDS
    );
}

#[tokio::test(start_paused = true)]
async fn permits_do_not_allocate() {
    let gate = gate(GateConfig::new(3));
    let acquire = |weight| gate.acquire(Request::new().weight(weight));
    assert_eq!(allocations(|| drop(served(unconstrained(acquire(1))))), 0);
    assert_eq!(
        allocations(|| drop(gate.try_acquire(Request::new()).unwrap())),
        0
    );
    assert_eq!(
        allocations(|| (2..=3).for_each(|weight| hand_over(|| acquire(weight)))),
        0
    );
}

#[tokio::test(start_paused = true)]
async fn loans_do_not_allocate_even_with_async_hooks() {
    let (engine, server) = pool(1, |config| config.validate_after = Duration::ZERO).await;
    let acquire = || engine.acquire(Request::new());
    assert_eq!(
        allocations(|| served(unconstrained(acquire())).dirty = true),
        0
    );
    assert!(server.pings.load(SeqCst) >= ROUNDS);
    assert_eq!(allocations(|| hand_over(acquire)), 0);
}
