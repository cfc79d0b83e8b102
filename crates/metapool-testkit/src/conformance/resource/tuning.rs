//! The contract of `Tunable`.

use metapool_core::{KeyInfo, Tunable, Value, Values};
use serde_json::json;

use super::ResourceSuite;
use super::lifecycle::observe;
use super::trial::Trial;

fn live_keys(tunable: &dyn Tunable) -> impl Iterator<Item = &KeyInfo> {
    tunable.keys().iter().filter(|key| key.live && !key.secret)
}

fn change(key: &str, value: &Value) -> Values {
    Values::from_iter([(key.to_owned(), value.clone())])
}

/// Ordinary values of each type, then the edges of each, then nonsense.
fn candidates() -> Vec<Value> {
    let ordinary = [
        json!(3),
        json!("3s"),
        json!("3MiB"),
        json!(0.5),
        json!(true),
        json!(false),
    ];
    let edges = [
        json!(0),
        json!(1),
        json!(u32::MAX),
        json!(u64::MAX),
        json!(1e308),
        json!("1ns"),
        json!("3650d"),
    ];
    let nonsense = [
        json!(-1),
        json!("NaN"),
        json!("inf"),
        json!(""),
        json!("999999999999y"),
        json!(null),
        json!([[]]),
    ];
    ordinary.into_iter().chain(edges).chain(nonsense).collect()
}

pub(super) async fn describes_its_settings(suite: &ResourceSuite) {
    let resource = (suite.build)();
    let Some(tunable) = resource.managed().tunable() else {
        return;
    };
    let values = tunable.values();
    assert_eq!(
        values.len(),
        tunable.keys().len(),
        "`keys` and `values` must list the same settings"
    );
    for key in tunable.keys() {
        assert!(
            values.contains_key(&key.name),
            "`{}` has no value",
            key.name
        );
        assert!(!key.doc.is_empty(), "`{}` has no documentation", key.name);
    }
    for key in live_keys(tunable) {
        let same = tunable.apply(&change(&key.name, &values[&key.name]));
        same.expect("a live key must take its own value back, even before start");
    }
    assert_eq!(
        tunable.values(),
        values,
        "values must read back as they were shown"
    );
}

pub(super) async fn tunes_are_all_or_nothing(suite: &ResourceSuite) {
    let trial = Trial::running(suite).await;
    if let Some(tunable) = trial.managed().tunable() {
        let before = (tunable.values(), trial.usage().limit);
        for key in live_keys(tunable) {
            let is_new = |value: &Value| {
                key.normalize(value)
                    .is_ok_and(|value| value != before.0[&key.name])
            };
            let changes = candidates()
                .into_iter()
                .filter(is_new)
                .map(|value| change(&key.name, &value));
            let Some(good) = changes
                .into_iter()
                .find(|good| tunable.validate(good).is_ok())
            else {
                continue;
            };
            assert_eq!(tunable.values(), before.0, "`validate` must change nothing");
            // On each side of the good key, whichever way they are gone through.
            for unknown in ["a-key-that-is-not-there", "zero-such-keys"] {
                let mut mixed = good.clone();
                mixed.insert(unknown.to_owned(), json!(1));
                assert!(
                    tunable.apply(&mixed).is_err(),
                    "an unknown key must be refused"
                );
                assert_eq!(
                    (tunable.values(), trial.usage().limit),
                    before,
                    "a refused tune must change nothing"
                );
            }
        }
    }
    trial.stop_clean().await;
}

pub(super) async fn survives_extreme_values(suite: &ResourceSuite) {
    let trial = Trial::running(suite).await;
    if let Some(tunable) = trial.managed().tunable() {
        let before = tunable.values();
        for (key, value) in live_keys(tunable)
            .flat_map(|key| candidates().into_iter().map(move |value| (key, value)))
        {
            let (name, changes) = (&key.name, change(&key.name, &value));
            let valid = tunable.validate(&changes).is_ok();
            assert_eq!(
                tunable.apply(&changes).is_ok(),
                valid,
                "`validate` and `apply` disagree on {name}: {value}"
            );
            if valid {
                assert_eq!(
                    tunable.values().get(name),
                    key.normalize(&value).ok().as_ref(),
                    "{name} must show {value}"
                );
                observe(trial.managed());
                tunable
                    .apply(&change(name, &before[name]))
                    .expect("a tune must be possible to undo");
            }
            assert_eq!(tunable.values(), before, "{name}: {value} left a trace");
        }
    }
    trial.stop_clean().await;
}
