use metapool_core::*;
use serde_json::json;

use crate::fake::{Factory, POISON, secs, setup, tunable_pool};

#[tokio::test(start_paused = true)]
async fn a_tune_is_applied_versioned_audited_and_announced() {
    let (manager, pool) = tunable_pool().await;
    let mut events = manager.subscribe();
    let tune = Tune::set("max_size", "40")
        .and("timeout", secs(90))
        .reason("sale")
        .actor("on-call");
    let tuned = manager.tune("pool", tune).await.unwrap();
    assert_eq!((pool.limit(), tuned.version), (40, 1));
    assert_eq!(tuned.changes[1].to_string(), "timeout: 30s -> 1m30s");
    let setting = manager
        .resource("pool")
        .unwrap()
        .setting("max-size")
        .unwrap();
    assert_eq!(
        (setting.value, setting.declared, setting.origin),
        (json!(40), json!(10), Origin::Operator)
    );
    let entry = serde_json::to_value(&manager.audit()[0]).unwrap();
    assert_eq!(
        entry["changes"][0],
        json!({ "key": "max-size", "old": 10, "new": 40 })
    );
    assert_eq!(
        [&entry["actor"], &entry["reason"], &entry["outcome"]],
        ["on-call", "sale", "applied"]
    );
    assert!(matches!(events.next().await, Some(Event::Tuned(entry)) if entry.resource == "pool"));

    manager.reset("pool").await.unwrap();
    assert_eq!(pool.limit(), 10);
    assert_eq!(
        manager
            .resource("pool")
            .unwrap()
            .setting("max-size")
            .unwrap()
            .origin,
        Origin::Default
    );
}

#[tokio::test(start_paused = true)]
async fn a_refused_tune_changes_nothing_says_why_and_is_audited_without_secrets() {
    use TuneErrorKind::*;
    let (manager, pool) = tunable_pool().await;
    let good = || Tune::set("max-size", 20);
    let cases = [
        (
            good().and("region", "hunter2"),
            NotWhitelisted,
            "not whitelisted",
        ),
        (
            good().and("password", "hunter2"),
            NotWhitelisted,
            "not whitelisted",
        ),
        (good().and("timeot", "hunter2"), NotWhitelisted, "`timeout`"),
        (good().and("timeout", "hunter2"), BadValue, "duration"),
        (good().and("timeout", 30), BadValue, "unit"),
        (good().and("factor", f64::NAN), BadValue, "finite"),
        (good().and("min-idle", 21), BadValue, "must not exceed"),
        (Tune::set("max-size", 257), BadValue, "ceiling of 256"),
        (Tune::set("max-size", 0), BadValue, "at least 1"),
        (Tune::set("max-size", POISON), Failed, "panicked"),
        (good().ttl(std::time::Duration::MAX), BadValue, "ttl"),
        (good().if_version(3), Conflict, "version 0"),
        (good().and("max_size", 21), Malformed, "twice"),
        (good().reason("x".repeat(2000)), Malformed, "reason"),
    ];
    let count = cases.len();
    for (tune, kind, words) in cases {
        let error = manager.tune("pool", tune).await.unwrap_err();
        assert!(
            error.kind == kind && error.to_string().contains(words),
            "{error:?}"
        );
        assert_eq!(
            (pool.limit(), manager.resource("pool").unwrap().version()),
            (10, 0)
        );
    }
    assert_eq!(
        manager.tune("poo", good()).await.unwrap_err().kind,
        NotFound
    );
    assert_eq!(
        manager.refresh("pool", "code").await.unwrap_err().kind,
        Conflict
    );
    manager.shutdown().await;
    assert_eq!(
        manager.tune("pool", good()).await.unwrap_err().kind,
        Conflict
    );
    assert_eq!(
        manager
            .audit()
            .iter()
            .filter(|entry| entry.outcome == Outcome::Refused)
            .count(),
        count + 3
    );
    let shown = format!(
        "{:?} {:?} {manager:?}",
        manager.audit(),
        manager.resource("pool").unwrap().settings()
    );
    assert!(!shown.contains("hunter2"));
}

#[tokio::test(start_paused = true)]
async fn a_tune_is_judged_on_the_resulting_settings() {
    let (manager, pool) = tunable_pool().await;
    for (min, max, accepted) in [(10, 10, true), (4, 4, true), (12, 16, true), (9, 3, false)] {
        let outcome = manager
            .tune("pool", Tune::set("min-idle", min).and("max-size", max))
            .await;
        assert_eq!(outcome.is_ok(), accepted);
    }
    assert_eq!(pool.limit(), 16);
}

#[tokio::test(start_paused = true)]
async fn without_a_whitelist_nothing_is_tunable_and_a_large_pool_can_quadruple() {
    let (manager, log) = setup();
    log.fake("fixed").join(&manager);
    log.fake("large")
        .max_size(100)
        .tunable(["max-size"])
        .join(&manager);
    assert_eq!(
        manager
            .tune("fixed", Tune::set("max-size", 5))
            .await
            .unwrap_err()
            .kind,
        TuneErrorKind::NotWhitelisted
    );
    manager
        .tune("large", Tune::set("max-size", 400))
        .await
        .unwrap();
    manager
        .tune("large", Tune::set("max-size", 401))
        .await
        .unwrap_err();
}

#[tokio::test(start_paused = true)]
async fn a_dry_run_shows_the_change_and_makes_none() {
    let (manager, pool) = tunable_pool().await;
    let tuned = manager
        .tune("pool", Tune::set("max-size", 20).ttl(secs(1)).dry_run())
        .await
        .unwrap();
    assert_eq!(
        (tuned.changes[0].to_string(), tuned.version, pool.limit()),
        ("max-size: 10 -> 20".into(), 0, 10)
    );
    assert_eq!(manager.audit()[0].outcome, Outcome::DryRun);
}

#[tokio::test(start_paused = true)]
async fn floods_cannot_push_peoples_changes_out_of_the_audit() {
    let (manager, _) = tunable_pool().await;
    manager
        .tune("pool", Tune::set("min-idle", 1).actor("on-call"))
        .await
        .unwrap();
    for _ in 0..1500 {
        manager.audit_refusal(Action::Tune, "pool", "nobody", "bad token");
        manager
            .tune("pool", Tune::set("max-size", 20).by_autopilot())
            .await
            .unwrap();
        manager.reset("nowhere").await.unwrap_err();
    }
    let audit = manager.audit();
    assert_eq!((audit.len(), &*audit[300].actor), (301, "on-call"));
}

#[tokio::test(start_paused = true)]
async fn redeclaring_is_all_or_nothing_and_spares_other_tuned_keys() {
    let (manager, log) = setup();
    for name in ["a", "b"] {
        let declaration = Declaration::new(name)
            .with("max-size", 5)
            .with("tunable", "max-size, timeout");
        manager
            .register_any(
                declaration
                    .build(&Factory(log.clone(), Tier::Backend))
                    .unwrap(),
            )
            .unwrap();
    }
    manager
        .tune("a", Tune::set("max-size", 9).and("timeout", "1s"))
        .await
        .unwrap();
    let size = |name: &str, value: usize| Redeclared {
        resource: name.into(),
        key: "max-size".into(),
        value: value.into(),
        origin: Origin::File,
    };
    let setting = |key| {
        manager
            .resource("a")
            .unwrap()
            .setting(key)
            .map(|it| (it.value, it.declared, it.origin))
            .unwrap()
    };
    for bad in [0, POISON] {
        manager
            .redeclare(&[size("a", 6), size("b", bad)], "file")
            .unwrap_err();
        assert_eq!(setting("max-size"), (json!(9), json!(5), Origin::Operator));
    }
    manager
        .redeclare(&[size("a", 6), size("b", 7)], "file")
        .unwrap();
    assert_eq!(setting("max-size"), (json!(6), json!(6), Origin::File));
    assert_eq!(
        setting("timeout"),
        (json!("1s"), json!("30s"), Origin::Operator)
    );
}
