//! From declarations to a manager.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use metapool_config::Format;
use metapool_config::figment::Figment;
use metapool_config::figment::providers::Serialized;
use metapool_core::{Error, Hook, Origin, Tier};
use serde_json::json;

use crate::fixture::*;

#[test]
fn problems_are_reported_together_with_file_line_path_and_nearest_key() {
    let text = "metapool:\n  shutdown-timeout: 30\n  datasources:\n    a:\n      max_sise: 1\n    b:\n      max-size: 0\n    \
                c:\n      tunable: [url]\n  rate-limitters:\n";
    let folder = Folder::new();
    refused(
        loader().file(folder.write("service.yaml", text)),
        &[
            "5 problems",
            "service.yaml:2: shutdown-timeout: a duration needs a unit",
            "service.yaml:5: datasources.a.max-sise: unknown key; the nearest is `max-size`",
            "service.yaml:7: datasources.b.max-size: must be at least 1",
            "service.yaml:9: datasources.c.tunable.url: cannot be changed while running",
            "service.yaml:10: rate-limitters: unknown key; the nearest is `rate-limiters`",
        ],
    );
}

#[test]
fn a_section_without_its_factory_names_the_feature() {
    refused(
        yaml("metapool: { timers: { t: } }"),
        &["timers.t", "`timer` feature"],
    );
    refused(
        yaml("metapool: { admin: { token: x } }"),
        &["`admin` feature"],
    );
    refused(
        yaml("metapool: { resources: { my-typo: { t: } } }"),
        &["Loader::factory", "the nearest is `my-type`"],
    );
}

#[test]
fn code_supplies_the_maker_of_an_object_pool_by_name() {
    let loader = yaml("metapool: { objects: { parsers: { max-size: 3 } } }");
    let maker = Factory("object", Tier::Backend);
    refused(
        loader.clone().object("parser", maker),
        &["objects.parsers", "Loader::object", "`parser`"],
    );
    assert_eq!(
        settings(&loader.object("parsers", maker).load().unwrap(), "parsers").max_size,
        3
    );
}

#[test]
fn a_control_section_is_validated_and_installed() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let with = |text| {
        let seen = seen.clone();
        yaml(text).section("admin", move |settings: FakeSettings, _| {
            seen.lock().unwrap().push(settings.max_size);
            Ok(())
        })
    };
    refused(
        with("metapool: { admin: { required: true } }"),
        &["admin.required", "unknown key"],
    );
    with("metapool:").load().unwrap();
    with("metapool: { admin: { max_size: 4 } }").load().unwrap();
    with("metapool:")
        .environment([("METAPOOL__ADMIN__MAX_SIZE", "5")])
        .load()
        .unwrap();
    with("metapool: { admin: { max_size: 6 } }")
        .text(Format::Yaml, "metapool:\n  admin:\n")
        .load()
        .unwrap();
    assert_eq!(*seen.lock().unwrap(), [4, 5, 6]);
}

#[test]
fn a_service_is_attached_to_each_loaded_manager() {
    let loader = yaml("metapool:")
        .service(|manager| manager.attach(Hook::builder("extra").build()?).map(drop));
    assert!(loader.load().unwrap().service::<Hook>("extra").is_some());
}

#[test]
fn auto_without_an_autopilot_is_refused_at_its_line() {
    let file = main_with(&["tunable:", "  max-size: { min: 1, max: 64, auto: apply }"]);
    let place = "<text>:5: datasources.main.tunable.max-size: `auto` needs";
    let message = refused(yaml(&file), &[place]);
    assert_eq!(yaml(&file).check().unwrap_err().to_string(), message);
}

#[test]
fn later_sources_override_key_by_key_and_settings_show_their_origin() {
    let figment = Figment::from(Serialized::default(
        "metapool.datasources.main",
        json!({ "url": "code", "max_size": 1 }),
    ));
    let manager = loader()
        .figment(figment)
        .text(Format::Toml, "[metapool]\ndrain_delay = '2s'\ndatasources.main = { max-size = 2, acquire_timeout = '1s' }")
        .text(Format::Yaml, "metapool:\n  datasources:\n")
        .environment([("METAPOOL__DATASOURCES__MAIN__ACQUIRE_TIMEOUT", "3s")])
        .load()
        .unwrap();
    let main = settings(&manager, "main");
    assert_eq!(
        (&*main.url, main.max_size, main.acquire_timeout.as_secs()),
        ("code", 2, 3)
    );
    assert_eq!(manager.settings().drain_delay, Duration::from_secs(2));
    let origins: Vec<_> = manager
        .resource("main")
        .unwrap()
        .settings()
        .iter()
        .map(|it| it.origin)
        .collect();
    assert_eq!(
        origins,
        [
            Origin::Code,
            Origin::Default,
            Origin::File,
            Origin::Environment
        ]
    );
}

#[test]
fn check_gives_the_start_order_and_lists_what_it_cannot_judge() {
    let text = "metapool:\n  rate-limiters: { api: }\n  datasources: { b: { depends-on: [q] }, a: }\n  \
                objects: { z: }\n  resources: { kafka: { q: { anything: 1 } } }";
    let checked = yaml(text).check().unwrap();
    assert_eq!(checked.start_order, ["a", "q", "b", "z", "api"]);
    let unchecked: Vec<_> = checked
        .unchecked
        .iter()
        .map(|it| (&*it.resource_type, &*it.name))
        .collect();
    assert_eq!(unchecked, [("object", "z"), ("kafka", "q")]);

    let error = yaml(text)
        .factory(Factory("kafka", Tier::Backend))
        .check()
        .unwrap_err();
    assert!(
        error.to_string().contains("resources.kafka.q.anything"),
        "{error}"
    );
}

#[tokio::test]
async fn a_cycle_fails_the_load_but_code_may_register_a_dependency() {
    refused(
        yaml("metapool:\n  datasources: { a: { depends-on: b }, b: { depends-on: a } }"),
        &[":2", "a -> b -> a"],
    );

    let loader = yaml(&main_with(&["depends-on: [vault]"]));
    assert!(
        matches!(loader.check(), Err(Error::Config(error)) if error.to_string().contains("vault"))
    );
    let manager = loader.load().unwrap();
    manager
        .register(Hook::builder("vault").build().unwrap())
        .unwrap();
    manager.start().await.unwrap();
    assert!(manager.shutdown().await.is_clean());
}

#[test]
fn the_schema_has_each_known_key_in_both_spellings_and_allows_unknown_types() {
    let schema = loader()
        .section("admin", |_: FakeSettings, _| Ok(()))
        .schema();
    let top = &schema["properties"]["metapool"];
    assert_eq!(top["additionalProperties"], false);
    let top = &top["properties"];
    for resource in [
        &top["rate_limiters"],
        &top["datasources"],
        &top["resources"]["properties"]["my-type"],
    ] {
        let resource = &resource["additionalProperties"];
        assert_eq!(resource["additionalProperties"], false);
        assert_eq!(resource["properties"]["max-size"]["default"], 10);
        assert!(resource["properties"]["depends_on"].is_object());
    }
    assert!(top["watch"].is_object() && top["admin"]["properties"]["url"].is_object());
    assert_eq!(
        top["resources"]["additionalProperties"]["additionalProperties"]["additionalProperties"],
        true
    );
}

#[tokio::test]
async fn ten_thousand_resources_load_start_and_stop() {
    let declared: String = (0..10_000)
        .map(|n| format!("    r{n}: {{ <<: *base }}\n"))
        .collect();
    let loader = yaml(&format!(
        "base: &base {{ max-size: 7 }}\nmetapool:\n  datasources:\n{declared}"
    ));
    let manager = loader
        .environment([("METAPOOL__DATASOURCES__R9999__MAX_SIZE", "8")])
        .load()
        .unwrap();
    manager.start().await.unwrap();
    assert_eq!(manager.resources().len(), 10_000);
    assert_eq!(
        [0, 9999].map(|n| settings(&manager, &format!("r{n}")).max_size),
        [7, 8]
    );
    assert!(manager.shutdown().await.is_clean());
}
