use metapool_core::*;

use crate::fake::{Factory, Log, setup};

fn declare(manager: &ResourceManager, log: &Log, name: &str, tier: Tier) {
    manager
        .register_any(
            Declaration::new(name)
                .build(&Factory(log.clone(), tier))
                .unwrap(),
        )
        .unwrap();
}

#[test]
fn dependencies_move_ahead_and_nothing_else_moves() {
    let (manager, log) = setup();
    log.fake("a").join(&manager);
    log.fake("b").depends_on(["d"]).join(&manager);
    log.fake("c").join(&manager);
    log.fake("d").join(&manager);
    assert_eq!(manager.start_order().unwrap(), ["a", "d", "b", "c"]);
}

#[test]
fn declared_resources_go_by_tier_and_name_ahead_of_registered_ones() {
    let (manager, log) = setup();
    declare(&manager, &log, "timer", Tier::Timer);
    declare(&manager, &log, "jobs", Tier::Executor);
    log.fake("code-pool").join(&manager);
    log.fake("code-server").tier(Tier::Server).join(&manager);
    declare(&manager, &log, "z-db", Tier::Backend);
    declare(&manager, &log, "a-db", Tier::Backend);
    assert_eq!(
        manager.start_order().unwrap(),
        ["a-db", "z-db", "code-pool", "jobs", "timer", "code-server"]
    );
}

#[test]
fn a_cycle_or_an_unknown_name_is_shown() {
    let (manager, log) = setup();
    log.fake("outside").depends_on(["a"]).join(&manager);
    log.fake("a").depends_on(["b"]).join(&manager);
    log.fake("b").depends_on(["a"]).join(&manager);
    assert!(
        manager
            .start_order()
            .unwrap_err()
            .to_string()
            .ends_with(": a -> b -> a")
    );
    assert_eq!(manager.resources().len(), 3);

    log.fake("jobs").depends_on(["outsde"]).join(&manager);
    let error = manager.start_order().unwrap_err().to_string();
    assert!(
        error.contains("\"jobs\"") && error.contains("\"outsde\"; the nearest is \"outside\""),
        "{error}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_chain_of_ten_thousand_starts_and_stops() {
    let (manager, log) = setup();
    for index in 0..10_000 {
        log.fake(&index.to_string())
            .depends_on((index < 9_999).then(|| (index + 1).to_string()))
            .join(&manager);
    }
    manager.start().await.unwrap();
    assert!(manager.shutdown().await.is_clean());
    assert_eq!((&*log.of("start")[0], &*log.of("stop")[0]), ("9999", "0"));
}
