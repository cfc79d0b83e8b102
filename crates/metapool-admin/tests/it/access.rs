use metapool_admin::{Access, Admin, AdminBuilder, AdminSettings};
use metapool_core::{ResourceManager, Settings};
use serde_json::json;

use crate::service::{READER, Service, TUNER};

const OPEN: [&str; 5] = ["/", "/health", "/health/live", "/health/ready", "/metrics"];
const READS: [&str; 5] = [
    "/resources",
    "/resources/main",
    "/resources/main/holders",
    "/audit",
    "/diagnosis",
];
const CHANGES: [&str; 3] = [
    "/resources/main/tune",
    "/resources/main/reset",
    "/resources/main/refresh",
];
const GROW: &str = r#"{"set": {"max-size": 4}}"#;

#[test]
fn only_the_probes_metrics_and_page_are_open() {
    let service = Service::start();
    for path in OPEN {
        assert_eq!(service.get(path, None).status, 200, "{path}");
    }
    for path in READS {
        let refused = service.get(path, None);
        refused.problem(401);
        assert!(
            refused.headers["www-authenticate"]
                .to_str()
                .unwrap()
                .starts_with("Bearer")
        );
        assert_eq!(service.get(path, Some(READER)).status, 200, "{path}");
    }
    // Not even whether a name exists.
    service.get("/resources/nothing", None).problem(401);
}

#[test]
fn health_gives_reasons_only_to_a_reader() {
    let service = Service::start();
    for token in [None, Some("wrong")] {
        assert_eq!(
            service.get("/health", token).json["resources"]["main"],
            json!({ "status": "up" })
        );
    }
    assert!(service.get("/health", Some(READER)).json["resources"]["main"]["reason"].is_string());
}

#[test]
fn a_token_that_is_nearly_right_changes_nothing() {
    let service = Service::start();
    for token in ["", &TUNER[..5], &TUNER.repeat(2), &TUNER.to_uppercase()] {
        service.post(CHANGES[0], Some(token), GROW).problem(401);
    }
    assert_eq!(service.max_size(), 2);
}

#[test]
fn refusals_are_audited_under_the_name_of_their_token() {
    let service = Service::start();
    for path in CHANGES {
        service.post(path, None, GROW).problem(401);
        assert!(
            service
                .post(path, Some(READER), GROW)
                .problem(403)
                .contains("may only read")
        );
    }
    assert_eq!(service.max_size(), 2);
    let audit = service.manager.audit();
    let entries: Vec<_> = audit
        .iter()
        .take(2)
        .map(|it| format!("{} {} {}", it.actor, it.action, it.outcome))
        .collect();
    assert_eq!(
        entries,
        ["grafana refresh refused", "anonymous refresh refused"]
    );
    assert_eq!(audit.len(), 6);
}

#[test]
fn a_flood_of_strangers_leaves_real_changes_in_the_audit() {
    let service = Service::start();
    service.post(CHANGES[0], Some(TUNER), GROW);
    for _ in 0..300 {
        service.post(CHANGES[0], None, "").problem(401);
    }
    let audit = service.get("/audit", Some(READER)).json;
    let audit = audit.as_array().unwrap();
    assert!(audit.len() < 300);
    assert_eq!(audit.last().unwrap()["actor"], "alice");
}

#[test]
fn without_a_configured_token_the_refusal_says_how_to_set_one() {
    let service = Service::with(|admin| admin);
    assert!(
        service
            .get("/resources", None)
            .problem(401)
            .contains("admin.token")
    );
    assert!(
        service
            .post(CHANGES[0], Some(""), GROW)
            .problem(401)
            .contains("admin.token")
    );
}

#[test]
fn open_reads_opens_no_change() {
    let service = Service::with(|admin| admin.open_reads(true));
    for path in READS {
        assert_eq!(service.get(path, None).status, 200, "{path}");
    }
    for path in CHANGES {
        service.post(path, None, GROW).problem(401);
    }
}

#[test]
fn a_files_named_tokens_only_read_unless_they_say_otherwise() {
    let mut settings = AdminSettings::default();
    settings.set("token", &json!("root")).unwrap();
    settings
        .set(
            "tokens",
            &json!({ "bob": { "token": TUNER, "access": "tune" }, "eve": { "token": READER } }),
        )
        .unwrap();
    assert!(!format!("{settings:?} {:?}", settings.values()).contains("s3cret"));
    let service = Service::with(|admin| admin.settings(settings));
    let statuses =
        [READER, TUNER, "root"].map(|token| service.post(CHANGES[0], Some(token), GROW).status);
    assert_eq!(statuses, [403, 200, 200]);
    assert_eq!(
        Vec::from_iter(service.manager.audit().iter().map(|it| &*it.actor)),
        ["admin", "bob", "eve"]
    );

    for misplaced in [
        json!({ "bob": TUNER }),
        json!({ "bob": { TUNER: "tune" } }),
        json!({ "bob": { "token": "x", "access": TUNER } }),
    ] {
        assert!(
            !AdminSettings::default()
                .set("tokens", &misplaced)
                .unwrap_err()
                .to_string()
                .contains(TUNER)
        );
    }
}

#[test]
fn unusable_settings_are_refused_when_built() {
    let refusal = |configure: fn(AdminBuilder) -> AdminBuilder| {
        let error = configure(Admin::builder(&ResourceManager::new()))
            .build()
            .unwrap_err()
            .to_string();
        assert!(!error.contains("s3cret"), "{error}");
        error
    };
    assert_eq!(
        refusal(|it| it.token("")),
        "admin.token: a token must not be empty"
    );
    assert!(refusal(|it| it.named_token("bob", " ", Access::Read)).starts_with("admin.tokens.bob"));
    assert!(refusal(|it| it.token("s3cret\n")).contains("line break"));
    assert!(
        refusal(|it| it.token(TUNER).named_token("bob", TUNER, Access::Read))
            .contains("same token")
    );
    assert!(
        refusal(|it| it.token(TUNER).named_token("admin", READER, Access::Read))
            .contains("this name")
    );
    assert!(refusal(|it| it.listen("9464")).starts_with("admin.listen"));
}
