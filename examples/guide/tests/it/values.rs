//! No value of any key of any built-in type causes a panic, by file, builder or tune.

use std::time::Duration;

use metapool::config::Format;
use metapool::prelude::*;
use metapool::{AnyResource, ConfigError, Resource, State, TuneErrorKind};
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

    #[test]
    fn a_builder_refuses_a_value_or_keeps_it(
        size in prop::sample::select(vec![0, 1, 7, u32::MAX as usize, usize::MAX]),
        time in prop::sample::select(vec![Duration::ZERO, Duration::from_nanos(1), Duration::from_secs(1), Duration::MAX]),
        share in prop::sample::select(vec![-1.0, 0.0, 0.25, 2.0, f64::MAX, f64::INFINITY, f64::NAN]),
    ) {
        let db = SqlxPool::<sqlx::Sqlite>::builder("it").url("sqlite::memory:").max_connections(size);
        let objects = AdaptivePool::builder("it", Parsers).max_size(size).demand_factor(share);
        let rate = GovernorLimiter::builder("it").limit_for_period(7).refill_period(time).max_keys(size);
        let threads = ThreadPool::builder("it").maximum_pool_size(size).keep_alive(time).cpu_low(share);
        let built = [
            ("max-connections", erased(db.acquire_timeout(time).lifetime_jitter(share).build())),
            ("max-size", erased(objects.sample_period(time).build())),
            ("max-keys", erased(rate.build())),
            ("maximum-pool-size", erased(threads.build())),
            ("queue-capacity", erased(AsyncExecutor::builder("it").queue_capacity(size).submit_timeout(time).build())),
            ("max-concurrent", erased(ConcurrencyLimit::builder("it").max_concurrent(size).acquire_timeout(time).build())),
            ("max-waiters", erased(BufferPool::builder("it").max_bytes(size as u64).max_waiters(size).build())),
            ("max-waiters", erased(Lock::builder("it").redis("cache").lease(time).max_waiters(size).build())),
            ("max-pending", erased(Timer::builder("it").executor("jobs").max_pending(size).build())),
            ("max-in-flight", erased(RedisClient::builder("it").url("redis://localhost").max_in_flight(size).command_timeout(time).build())),
        ];
        for (key, outcome) in built {
            match outcome {
                Ok(resource) => prop_assert_eq!(&resource.managed().tunable().unwrap().values()[key], &json!(size)),
                Err(error) => prop_assert!(error.problems().iter().all(|it| it.path.len() == 2), "{}", error),
            }
        }
    }
}

fn erased<H>(built: Result<Resource<H>, ConfigError>) -> Result<AnyResource, ConfigError> {
    built.map(AnyResource::from)
}
