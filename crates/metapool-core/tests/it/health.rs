use metapool_core::*;
use tokio::time::sleep;

use crate::fake::{millis, secs, setup};

#[tokio::test(start_paused = true)]
async fn the_whole_is_the_worst_of_its_parts_and_names_them() {
    let (manager, log) = setup();
    let (db, queue) = (
        log.fake("db").join(&manager),
        log.fake("queue").join(&manager),
    );
    let cache = log.fake("cache").required(false).join(&manager);
    assert!(!manager.health().ready);
    manager.start().await.unwrap();
    let steps = [
        (&cache, Health::down("refused"), Status::Degraded, true),
        (&queue, Health::degraded("slow"), Status::Degraded, true),
        (&db, Health::down("gone"), Status::Down, false),
    ];
    for (part, health, status, ready) in steps {
        part.set_health(health);
        sleep(millis(800)).await;
        assert_eq!(
            (manager.health().status, manager.health().ready),
            (status, ready)
        );
    }
    let expected = "down; db is down: gone; queue is degraded: slow; cache is down: refused";
    assert_eq!(manager.health().to_string(), expected);
}

#[tokio::test(start_paused = true)]
async fn short_spikes_do_not_flap_it_and_changes_reach_subscribers() {
    let (manager, log) = setup();
    let db = log.fake("db").join(&manager);
    manager.start().await.unwrap();
    let mut events = manager.subscribe();
    for (steady, spike) in [
        (Health::up(), Health::down("blip")),
        (Health::down("gone"), Health::up()),
    ] {
        db.set_health(steady.clone());
        sleep(secs(2)).await;
        for _ in 0..10 {
            db.set_health(spike.clone());
            sleep(millis(400)).await;
            assert_eq!(manager.health().status, steady.status);
            db.set_health(steady.clone());
            sleep(millis(300)).await;
        }
    }
    db.script
        .lock()
        .context
        .as_ref()
        .unwrap()
        .report_leak(&Holder::new(None, secs(9)));
    manager.shutdown().await;
    assert!(
        matches!(events.next().await, Some(Event::Health { health, .. }) if health.status == Status::Down)
    );
    assert!(
        matches!(events.next().await, Some(Event::Leak { holder, .. }) if holder.age == secs(9))
    );
    assert!(matches!(
        events.next().await,
        Some(Event::State {
            state: State::Draining,
            ..
        })
    ));
}

#[tokio::test(start_paused = true)]
async fn a_check_that_panics_or_hangs_affects_that_resource_alone() {
    let (manager, log) = setup();
    let [panics, hangs, fine] =
        ["panics", "hangs", "fine"].map(|name| log.fake(name).join(&manager));
    manager.start().await.unwrap();
    panics.script.lock().panic_when_sampled = true;
    let blocked = hangs.sampling.lock().await;
    fine.set_health(Health::degraded("still sampled"));
    sleep(secs(2)).await;

    let health = manager.health();
    assert!(health.get("panics").unwrap().reason.contains("bad gauge"));
    assert!(
        health
            .get("hangs")
            .unwrap()
            .reason
            .contains("does not return")
    );
    assert_eq!(&*health.get("fine").unwrap().reason, "still sampled");
    let figures = manager.metrics().await;
    let limits: Vec<_> = figures
        .iter()
        .map(|it| it.metrics.value("resource.limit"))
        .collect();
    assert_eq!(limits, [None, None, Some(10.0)]);
    assert_eq!(figures[1].metrics.value("resource.health"), Some(0.0));

    drop(blocked);
    // The hung call returns in real time, which this clock outruns.
    while manager.health().get("hangs").unwrap().status != Status::Up {
        sleep(secs(1)).await;
    }
    assert!(manager.shutdown().await.is_clean());
}
