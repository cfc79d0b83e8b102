//! No value of any key of any built-in type causes a panic, by file or by tune.
//!
//! Builders share the validation that these two go through.

use std::time::Duration;

use metapool::config::Format;
use metapool::prelude::*;
use metapool::{State, TuneErrorKind};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use crate::facade::Parsers;

/// Each type's section, with the least that declares one. Those on Redis are only loaded.
fn types() -> Vec<(&'static str, Value)> {
    vec![
        ("datasources", json!({ "url": "sqlite::memory:" })),
        ("objects", json!({})),
        ("memory", json!({})),
        ("locks", json!({ "scope": "process" })),
        (
            "rate-limiters",
            json!({ "limit-for-period": 5, "refill-period": "1s" }),
        ),
        ("concurrency-limiters", json!({})),
        ("executors", json!({ "kind": "async" })),
        ("executors", json!({ "kind": "threads" })),
        ("timers", json!({ "executor": "jobs" })),
        ("redis", json!({ "url": "redis://localhost" })),
        (
            "rate-limiters",
            json!({ "limit-for-period": 5, "refill-period": "1s", "redis": "cache" }),
        ),
    ]
}

fn load(section: &str, keys: &Value) -> Result<ResourceManager, metapool::Error> {
    let mut file = json!({ "executors": { "jobs": {} } });
    if keys.get("redis").is_some() {
        file["redis"]["cache"] = json!({ "url": "redis://localhost" });
    }
    file[section]["it"] = keys.clone();
    let loader = metapool::loader().object("it", AdaptivePool::maker(Parsers));
    loader
        .text(Format::Yaml, json!({ "metapool": file }).to_string())
        .load()
}

fn extreme() -> impl Strategy<Value = Value> {
    let texts = [
        "0",
        "1",
        "-1",
        "2",
        "0.5",
        "1e308",
        "NaN",
        "inf",
        "off",
        "",
        "4294967295",
        "4294967296",
        "100000000",
        "18446744073709551615",
        "1ns",
        "1ms",
        "3650d",
        "3651d",
        "-1s",
        "100%",
        "1B",
        "15EiB",
        "true",
    ];
    prop::sample::select(texts.map(Value::from).to_vec())
}

proptest! {
    #![proptest_config(Config { cases: 1500, rng_seed: RngSeed::Fixed(9), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_value_is_refused_or_works(
        (section, mut keys) in prop::sample::select(types()),
        key in any::<prop::sample::Index>(),
        value in extreme(),
        by_tune in any::<bool>(),
    ) {
        let settings = load(section, &keys).unwrap().resource("it").unwrap().settings();
        // These two name things to open, which is not for this test to do.
        let amounts: Vec<_> = settings.iter().filter(|it| !["url", "password-file"].contains(&&*it.key)).collect();
        let key = &key.get(&amounts).key;
        if by_tune { keys["tunable"] = json!([key]) } else { keys[key] = value.clone() }
        keys["start-timeout"] = json!("200ms");
        let Ok(manager) = load(section, &keys) else { return Ok(()) };

        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let faults = runtime.block_on(async {
            let mut faults = Vec::new();
            if manager.resource("cache").is_err() && section != "redis" {
                faults.extend(manager.start().await.err().map(|error| error.to_string()).filter(|it| it.contains("panicked")));
            }
            if by_tune && let Err(error) = manager.tune("it", Tune::set(key, value)).await {
                faults.extend((error.kind != TuneErrorKind::BadValue).then(|| error.to_string()));
            }
            if manager.state() == State::Running {
                drop(tokio::time::timeout(Duration::from_millis(20), manager.resource("it").unwrap().occupy()).await);
                let has_own_figures = manager.metrics_of("it").await.unwrap().samples().len() > 2;
                faults.extend((!has_own_figures).then(|| "its metrics failed".to_owned()));
            }
            let report = manager.shutdown().await;
            faults.extend(report.resources.into_iter().filter_map(|it| it.fault));
            faults
        });
        prop_assert_eq!(faults, [""; 0]);
    }
}
