//! A slot in a hot loop goes by the housekeeper's ticks. Here time passes and no tick comes.

use std::sync::atomic::Ordering::SeqCst;
use std::thread;

use metapool_core::Capacity;
use metapool_gate::{Engine, GateConfig, Request};
use tokio::task::unconstrained;
use tokio::time::{Instant, advance};

use crate::support::{Client, gate, hold, ms, pool, queued};

async fn heat(engine: &Engine<Client>) {
    for _ in 0..1000 {
        unconstrained(hold(engine, 1)).await;
    }
}

#[tokio::test]
async fn an_object_is_validated_after_the_runtimes_thread_was_blocked() {
    let (engine, server) = pool(1, |config| config.check_interval = ms(0)).await;
    heat(&engine).await;
    let pings = server.pings.load(SeqCst);
    thread::sleep(ms(500));
    hold(&engine, 1).await;
    assert_eq!(server.pings.load(SeqCst), pings + 1);
}

#[tokio::test(start_paused = true)]
async fn an_object_is_not_lent_past_its_lifetime_after_paused_time_jumps() {
    let (engine, _) = pool(1, |_| ()).await;
    heat(&engine).await;
    advance(ms(3_600_000)).await;
    assert_eq!(hold(&engine, 1).await[0].id, 1);
}

#[tokio::test(start_paused = true)]
async fn doubt_and_refresh_reach_an_object_in_a_hot_loop() {
    let (engine, server) = pool(1, |_| ()).await;
    heat(&engine).await;
    engine.doubt();
    let held = hold(&engine, 1).await;
    assert_eq!(server.pings.load(SeqCst), 1);
    engine.retire_all();
    drop(held);
    assert_eq!(hold(&engine, 1).await[0].id, 1);
}

#[tokio::test(start_paused = true)]
async fn a_permit_taken_after_a_stall_is_not_as_old_as_the_stall() {
    let gate = gate(GateConfig::new(1));
    for _ in 0..1000 {
        drop(gate.try_acquire(Request::new()).unwrap());
    }
    advance(ms(120_000)).await;
    let _permit = gate.try_acquire(Request::new()).unwrap();
    assert_eq!(gate.holders()[0].age, ms(0));
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_begins_after_rapid_hand_overs_does_not_end_early() {
    for stall in [ms(90), ms(5000)] {
        let gate = gate(GateConfig::new(1));
        let mut held = gate.try_acquire(Request::new()).unwrap();
        for _ in 0..100 {
            let next = queued(unconstrained(gate.acquire(Request::new())));
            drop(held);
            held = next.await.unwrap();
        }
        advance(stall).await;
        let began = Instant::now();
        let wait = gate.acquire(Request::new().timeout(ms(2000)));
        wait.await.unwrap_err();
        assert!((ms(2000)..=ms(2100)).contains(&began.elapsed()));
    }
}
