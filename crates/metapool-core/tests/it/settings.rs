use metapool_core::*;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

use crate::fake::{Factory, FakeSettings, Log, secs};

fn build(declaration: Declaration) -> Result<AnyResource, ConfigError> {
    declaration.build(&Factory(Log::default(), Tier::Backend))
}

#[test]
fn values_are_read_as_people_write_them() {
    let cases = [
        ("max-size", json!("20"), json!(20)),
        ("max_size", json!(" 10_000 "), json!(10_000)),
        ("max-size", json!(20.0), json!(20)),
        ("timeout", json!("1m 30s"), json!("1m30s")),
        ("timeout", json!("1.5s"), json!("1s500ms")),
        ("timeout", json!(0), json!("0s")),
        ("lifetime", json!("0"), json!(null)),
        ("lifetime", json!("off"), json!(null)),
        ("factor", json!("40%"), json!(0.4)),
        ("budget", json!("64 MiB"), json!("64MiB")),
        ("budget", json!("1MB"), json!("1000000B")),
        ("region", json!("007"), json!("007")),
        ("password", json!("off"), json!("***")),
    ];
    for (key, given, shown) in cases {
        let (settings, _) = Declaration::new("a")
            .with(key, given)
            .parse::<FakeSettings>()
            .unwrap();
        assert_eq!(settings.values()[&key.replace('_', "-")], shown, "{key}");
    }
}

#[test]
fn all_mistakes_are_reported_together_without_their_text() {
    let declaration = Declaration::new("main")
        .with("max_sise", 1)
        .with("timeout", 30)
        .with("factor", "hunter2");
    let error = build(declaration.with("lifetime", "5M"))
        .unwrap_err()
        .to_string();
    for words in [
        "4 problems",
        "main.max-sise",
        "`max-size`",
        "needs a unit",
        "main.factor",
        "lower case",
    ] {
        assert!(error.contains(words), "{error}");
    }
    assert!(!error.contains("hunter2"));
}

#[test]
fn a_whitelist_that_cannot_work_fails_at_load() {
    let cases = [
        (json!(["region"]), "cannot be changed while running"),
        (json!(["max-sise"]), "`max-size`"),
        (json!(["max-size", "max_size"]), "twice"),
        (json!({ "max-size": { "min": 8, "max": 4 } }), "above `max`"),
        (json!({ "max-size": { "max": 4 } }), "declared value 10"),
        (json!({ "max-size": { "mx": 4 } }), "`max`"),
        (json!({ "timeout": { "max": 60 } }), "unit"),
        (
            json!({ "max-size": { "max": 40, "auto": "apply" } }),
            "both",
        ),
        (
            json!({ "min-idle": { "min": 0, "max": 4, "auto": "advise" } }),
            "capacity",
        ),
    ];
    for (tunable, words) in cases {
        let error = build(Declaration::new("main").with("tunable", tunable))
            .unwrap_err()
            .to_string();
        assert!(
            error.starts_with("main.tunable") && error.contains(words),
            "{error}"
        );
    }
}

#[test]
fn a_builder_refuses_what_a_file_would() {
    let log = Log::default();
    for builder in [
        log.fake("a").max_size(0),
        log.fake("a").timeout(std::time::Duration::MAX),
        log.fake("a").lifetime(secs(0)),
        log.fake("a").factor(f64::NAN),
        log.fake("a").budget(1024).region("eu").min_idle(11),
        log.fake("a").start_timeout(secs(0)),
        log.fake(""),
        log.fake("a/b"),
        log.fake("a\nb"),
    ] {
        assert!(!builder.build().unwrap_err().to_string().contains('\n'));
    }
    assert!(log.fake("заказы 注文").build().is_ok());
}

fn any_value() -> impl Strategy<Value = Value> {
    prop_oneof![
        any::<i64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        "-?[0-9]{1,25}(\\.[0-9]{1,3})?(e[0-9]{1,3})? ?(|ns|ms|s|d|y|%|KiB|EiB)"
            .prop_map(Value::from),
        ".{0,12}".prop_map(Value::from),
        Just(json!(null)),
        Just(json!([[], {}])),
    ]
}

proptest! {
    #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_value_is_refused_or_reads_back_as_itself(key in 0..FakeSettings::keys().len(), value in any_value()) {
        let info = &FakeSettings::keys()[key];
        match build(Declaration::new("a").with(&info.name, value)) {
            Ok(resource) => {
                let shown = resource.managed().tunable().unwrap().values()[&info.name].clone();
                prop_assert_eq!(info.normalize(&shown), Ok(shown));
            }
            Err(error) => prop_assert_eq!(&error.problems()[0].path[1], &info.name),
        }
    }
}

#[test]
fn text_that_would_overwhelm_a_parser_is_refused() {
    let cases = [
        ("factor", "5%%".to_owned()),
        ("factor", format!("5{}", "%".repeat(60_000))),
        ("timeout", format!("{}s 1000000000ns", u64::MAX)),
    ];
    for (key, text) in cases {
        let error = build(Declaration::new("a").with(key, text)).unwrap_err();
        assert!(error.to_string().contains("expected a"), "{error}");
    }
}
