use std::sync::Arc;

use metapool_core::{Capacity, Deadline, ManagedLifecycle};
use metapool_gate::{GateConfig, Request};
use tokio::time::sleep;

use crate::support::{gate, ms};

#[tokio::test(start_paused = true)]
async fn a_holder_shows_its_line_age_and_detail_wherever_it_is_reported() {
    let gate = gate(GateConfig::new(1));
    let (mut permit, line) = (gate.acquire(Request::new()).await.unwrap(), line!());
    permit.describe(Arc::new("select ?"));
    sleep(ms(250)).await;
    let site = format!("{}:{line} `select ?`", file!());

    let holder = gate.holders().pop().unwrap();
    assert_eq!((holder.site(), holder.age), (site.clone(), ms(250)));
    assert!(
        gate.try_acquire(Request::new())
            .unwrap_err()
            .to_string()
            .contains(&site)
    );
    assert_eq!(
        gate.stop(Deadline::after(ms(10))).await[0].holders[0].site(),
        site
    );
}

#[tokio::test(start_paused = true)]
async fn marks_do_not_outlive_their_hold() {
    let gate = gate(GateConfig::new(1));
    let mut permit = gate.try_acquire(Request::new()).unwrap();
    permit.describe(Arc::new("first"));
    permit.mark_long_running();
    drop(permit);
    let _permit = gate.try_acquire(Request::new()).unwrap();
    let holder = gate.holders().pop().unwrap();
    assert_eq!((holder.detail, holder.long_running), (None, false));
}

#[tokio::test(start_paused = true)]
async fn a_leak_is_counted_once_and_a_long_running_hold_never() {
    let mut config = GateConfig::new(2);
    config.leak_threshold = ms(200);
    let gate = gate(config);
    let _leaked = gate.try_acquire(Request::new()).unwrap();
    let mut marked = gate.try_acquire(Request::new()).unwrap();
    marked.mark_long_running();
    sleep(ms(1000)).await;
    assert_eq!(gate.usage().leaks, 1);
    let mut seen: Vec<_> = gate
        .holders()
        .iter()
        .map(|holder| (holder.leaked, holder.long_running))
        .collect();
    seen.sort_unstable();
    assert_eq!(seen, [(false, true), (true, false)]);
}

#[tokio::test(start_paused = true)]
async fn a_holder_that_waits_for_a_second_slot_is_pointed_out() {
    let gate = gate(GateConfig::new(2));
    let _plain = gate.try_acquire(Request::new()).unwrap();
    let nested = gate.clone();
    tokio::spawn(async move {
        let _first = nested.acquire(Request::new()).await;
        let _second = nested.acquire(Request::new()).await;
    });
    sleep(ms(10)).await;
    assert_eq!(
        gate.holders()
            .iter()
            .filter(|holder| holder.waiting_for_more)
            .count(),
        1
    );
}

#[tokio::test(start_paused = true)]
async fn a_large_gate_still_names_its_oldest_holder() {
    let gate = gate(GateConfig::new(1000));
    let take = || gate.try_acquire(Request::new()).unwrap();
    let mut held: Vec<_> = (0..999).map(|_| take()).collect();
    let (_oldest, line) = (gate.try_acquire(Request::new()).unwrap(), line!());
    sleep(ms(50)).await;
    held.clear();
    held.extend((0..999).map(|_| take()));
    sleep(ms(100)).await;
    let error = gate.try_acquire(Request::new()).unwrap_err();
    assert_eq!(
        (error.in_use, error.holders[0].location.unwrap().line()),
        (1000, line)
    );
}

#[tokio::test(start_paused = true)]
async fn counts_stay_exact_and_a_long_hold_is_timed_in_a_hot_loop() {
    let gate = gate(GateConfig::new(1));
    for _ in 0..1000 {
        drop(gate.acquire(Request::new()).await.unwrap());
    }
    let permit = gate.acquire(Request::new()).await.unwrap();
    sleep(ms(300)).await;
    assert_eq!(gate.holders()[0].age, ms(300));
    drop(permit);
    let usage = gate.usage();
    assert_eq!(
        (usage.completed, usage.hold.count(), usage.wait.count()),
        (1001, 1001, 1001)
    );
    assert!((ms(300)..ms(306)).contains(&usage.hold.sum));
}
