//! loom runs each of these under every interleaving. A lost wake-up shows as a deadlock, and an
//! object that is lent twice as a data race on its cell.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::task::{Context, Waker};

use loom::cell::Cell;
use loom::future::block_on;
use loom::thread::{self, JoinHandle};
use metapool_core::AcquireErrorKind;

use super::{Core, Entry, Layer, Phase, Waiter};
use crate::{Gate, GateConfig, Identity, Permit, Request};

fn model(body: fn()) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(body);
}

/// Open, and seeming to have a housekeeper, so that no waiter asks for a timer.
fn open<L: Layer>(core: &Core<L>) {
    // loom cannot see the `OnceLock` that publishes a table's growth, so that happens up front.
    core.mail.at(0);
    core.slots.at(0);
    core.open();
    core.tick.store(1, Relaxed);
}

fn assert_empty<L: Layer>(core: &Core<L>) {
    core.close();
    let state = core.state.lock();
    assert_eq!(
        (state.used, state.reclaimed, state.queue.len(), state.phases),
        (0, 0, 0, [0; 4])
    );
    assert_eq!(state.free.len(), state.books.len());
}

fn gate(limit: u64) -> Gate {
    let gate = Gate::new("model", Identity::OBJECT, GateConfig::new(limit));
    open(&gate.core);
    gate
}

fn take(gate: &Gate, weight: u64) -> Permit {
    block_on(gate.acquire(Request::new().weight(weight))).unwrap()
}

fn spawn<T: Clone + Send + 'static>(
    shared: &T,
    body: impl FnOnce(T) + Send + 'static,
) -> JoinHandle<()> {
    let shared = shared.clone();
    thread::spawn(move || body(shared))
}

fn join<const N: usize>(threads: [JoinHandle<()>; N]) {
    threads
        .into_iter()
        .for_each(|thread| thread.join().unwrap());
}

/// A layer whose items are cells, supplied by the test.
struct Cells;

impl Layer for Cells {
    type Item = Cell<u32>;
    const MINT: Option<fn() -> Cell<u32>> = None;
}

type Objects = Arc<Core<Cells>>;

fn objects(count: u64) -> Objects {
    let core = Core::new("model", Identity::OBJECT, Cells);
    core.configure(&GateConfig::new(count));
    open(&core);
    (0..count).for_each(|_| supply(&core));
    core
}

fn supply(core: &Objects) {
    if let Some((seat, ())) = core.reserve(|_| Some(())) {
        Entry::new(seat, Cell::new(0)).release();
    }
}

fn borrow(core: &Objects) -> Box<Entry<Cells>> {
    let mut waiter = Waiter::new(Request::new());
    let entry = block_on(poll_fn(|cx| waiter.poll(core, cx))).unwrap();
    entry.item.set(entry.item.get() + 1);
    entry
}

#[test]
fn one_object_passes_between_three_threads() {
    model(|| {
        let core = objects(1);
        let others = [(); 2].map(|()| spawn(&core, |core| borrow(&core).release()));
        borrow(&core).release();
        join(others);
        assert_eq!(borrow(&core).item.get(), 4);
        assert_empty(&core);
    });
}

#[test]
fn a_thread_that_reuses_its_slot_does_not_strand_a_waiter() {
    model(|| {
        let core = objects(1);
        let other = spawn(&core, |core| borrow(&core).release());
        borrow(&core).release();
        borrow(&core).release();
        join([other]);
        assert_empty(&core);
    });
}

#[test]
fn a_new_object_and_a_returned_one_both_reach_waiters() {
    model(|| {
        let core = objects(1);
        let held = borrow(&core);
        core.configure(&GateConfig::new(2));
        let waiter = spawn(&core, |core| drop((borrow(&core), borrow(&core))));
        let supplier = spawn(&core, |core| supply(&core));
        held.release();
        join([waiter, supplier]);
        assert_empty(&core);
    });
}

#[test]
fn a_sweep_neither_sees_a_lent_object_nor_hides_an_idle_one() {
    model(|| {
        let core = objects(1);
        let sweeper = spawn(&core, |core| {
            core.sweep(|entry, _| (entry.item.get() == 1).then_some((Phase::Tending, ())))
                .into_iter()
                .for_each(|(entry, ())| entry.release());
        });
        borrow(&core).release();
        borrow(&core).release();
        join([sweeper]);
        assert_empty(&core);
    });
}

#[test]
fn reclaiming_races_with_the_return() {
    model(|| {
        let core = objects(1);
        let mut held = borrow(&core);
        let since = held.restart();
        held.lend(None);
        let reclaimer = spawn(&core, move |core| core.reclaim(0, since));
        let now = held.end();
        held.release_at(now);
        join([reclaimer]);
        supply(&core);
        assert_eq!(core.load().live, 1);
        assert_eq!(core.sweep(|_, _| Some((Phase::Retiring, ()))).len(), 1);
        assert_empty(&core);
    });
}

#[test]
fn a_cancelled_waiter_passes_its_permit_on() {
    model(|| {
        let gate = gate(1);
        let held = take(&gate, 1);
        let mut quitter = gate.clone().acquire_owned(Request::new());
        assert!(
            Pin::new(&mut quitter)
                .poll(&mut Context::from_waker(Waker::noop()))
                .is_pending()
        );
        let quitter = thread::spawn(move || drop(quitter));
        let stayer = spawn(&gate, |gate| drop(take(&gate, 1)));
        drop(held);
        join([quitter, stayer]);
        assert_empty(&gate.core);
    });
}

#[test]
fn growing_wakes_a_waiter() {
    model(|| {
        let gate = gate(1);
        let held = take(&gate, 1);
        let waiter = spawn(&gate, |gate| drop(take(&gate, 1)));
        gate.configure(GateConfig::new(2));
        join([waiter]);
        drop(held);
        assert_empty(&gate.core);
    });
}

#[test]
fn shrinking_races_with_returns_and_ends_exact() {
    model(|| {
        let gate = gate(2);
        // Through the stack once, so that these returns can skip the lock.
        drop([take(&gate, 1), take(&gate, 1)]);
        let returns =
            [take(&gate, 1), take(&gate, 1)].map(|permit| thread::spawn(move || drop(permit)));
        gate.configure(GateConfig::new(1));
        join(returns);
        let only = gate.try_acquire(Request::new()).unwrap();
        assert!(gate.acquire_if_free(Request::new()).is_none());
        drop(only);
        assert_empty(&gate.core);
    });
}

#[test]
fn closing_wakes_a_waiter_and_frees_every_slot() {
    model(|| {
        let gate = gate(1);
        drop(take(&gate, 1));
        let held = take(&gate, 1);
        let waiter = spawn(&gate, |gate| {
            if let Err(error) = block_on(gate.acquire(Request::new())) {
                assert_eq!(error.kind(), AcquireErrorKind::Closed);
            }
        });
        let holder = thread::spawn(move || drop(held));
        gate.close();
        assert!(gate.acquire_if_free(Request::new()).is_none());
        join([waiter, holder]);
        assert_eq!(gate.core.state.lock().used, 0);
    });
}

#[test]
fn a_heavy_waiter_collects_what_light_holders_return() {
    model(|| {
        let shared = (gate(2), Arc::new(AtomicU64::new(0)));
        let hold = |(gate, held): (Gate, Arc<AtomicU64>), weight| {
            let permit = take(&gate, weight);
            assert!(held.fetch_add(weight, SeqCst) + weight <= 2);
            thread::yield_now();
            held.fetch_sub(weight, SeqCst);
            drop(permit);
        };
        let heavy = spawn(&shared, move |shared| hold(shared, 2));
        hold(shared.clone(), 1);
        hold(shared.clone(), 1);
        join([heavy]);
        assert_empty(&shared.0.core);
    });
}

#[test]
fn a_slot_that_changes_weight_is_never_taken_at_the_old_one() {
    model(|| {
        let gate = gate(3);
        let cycle = |gate: &Gate, weight| assert_eq!(take(gate, weight).weight(), weight);
        let other = spawn(&gate, move |gate| (0..2).for_each(|_| cycle(&gate, 3)));
        (0..3).for_each(|_| cycle(&gate, 2));
        join([other]);
        assert_empty(&gate.core);
    });
}
