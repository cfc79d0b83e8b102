use std::sync::atomic::Ordering::Relaxed;

use axum::Router;
use metapool_core::{Finding, Health, Severity};
use metapool_testkit::Proxy;
use serde_json::{Value, json};

use crate::browser::{Browser, ENTER};
use crate::service::{CACHE, READER, Service, TUNER};

const MARKUP: &str = r#"<img src=x onerror="document.title='owned'">"#;
const TUNE: &str = "/resources/main/tune";

fn sign_in(browser: &Browser, token: &str) {
    browser.sees("#sign-in", "token");
    browser.press(&format!("{token}{ENTER}"));
}

fn signed_in(url: &str, token: &str) -> Browser {
    let browser = Browser::start();
    browser.open(url);
    sign_in(&browser, token);
    browser.sees("#name", "main");
    browser
}

#[test]
fn the_page_loads_nothing_and_runs_only_its_own_script() {
    let service = Service::start();
    let [page, again] = [(); 2].map(|()| service.get("/", None));
    let policy = page.headers["content-security-policy"].to_str().unwrap();
    assert!(
        policy.starts_with("default-src 'none'") && !policy.contains("unsafe"),
        "{policy}"
    );
    assert_ne!(again.headers["content-security-policy"], policy);
    assert!(!page.text.contains(" src="));
}

#[test]
#[ignore = "needs Chromium"]
fn an_operator_sees_a_pool_degrade_and_cures_it_by_keyboard() {
    let service = Service::start();
    let browser = signed_in(&format!("http://{}", service.addr()), TUNER);
    browser.sees("#overall", "up");
    browser.sees("#all-clear", "Nothing to report");

    service.saturate();
    browser.sees("#overall", "degraded");
    browser.sees(".resource", "3 waiting");
    browser.sees("#charts figure", "2 of 2");
    browser.sees("#holders", "service.rs:");
    assert_eq!(
        browser
            .evaluate("document.querySelector('#charts .trace:not(.bound)').getTotalLength() > 0"),
        true
    );

    browser.tab_to("[name=max-size]");
    browser.press(&format!("8{ENTER}"));
    browser.sees("#outcome", "Would change max-size 2 → 8");
    assert_eq!(service.max_size(), 2);
    browser.tab_to("#reason");
    browser.press("sale");
    browser.tab_to("#ttl");
    browser.press("in 30");
    browser.tab_to("#apply");
    browser.press(ENTER);
    browser.sees("#outcome", "Changed max-size 2 → 8, for 30m");
    browser.sees("#overall", "up");
    browser.sees("#live-settings", "undone in 30 min");
    browser.sees("#audit tr:first-child", "sale");

    browser.tab_to("#reset");
    browser.press(ENTER);
    browser.sees("#outcome", "Reset max-size 8 → 2");
    assert_eq!(service.max_size(), 2);
    assert_eq!(browser.complaints(), [Value::Null; 0]);
}

#[test]
#[ignore = "needs Chromium"]
fn a_finding_prepares_its_tune_and_a_stale_edit_is_refused() {
    let service = Service::start();
    let mut finding = Finding::new(
        Severity::Warning,
        "pool-too-small",
        "main",
        "It is too small.",
        "Raise it.",
    );
    finding.evidence.insert("waiting".to_owned(), json!(31));
    finding.tune.insert("max-size".to_owned(), json!(6));
    service.cache.findings.lock().unwrap().push(finding);
    let browser = signed_in(&format!("http://{}", service.addr()), TUNER);
    browser.sees(".finding", "31");
    browser.click(".finding button");
    browser.sees("#outcome", "Would change max-size 2 → 6");

    service.post(TUNE, Some(TUNER), r#"{"set": {"max-size": 3}}"#);
    browser.sees("#facts", "version 1");
    browser.click("#apply");
    browser.sees("#outcome", "Refused");
    assert_eq!(service.max_size(), 3);
    browser.double_click("#apply");
    browser.sees("#outcome", "Changed max-size 3 → 6");
    browser.sees("#audit tr:first-child", "applied");
    // The preview, the other change, the refusal and the change.
    assert_eq!(service.manager.audit().len(), 4);
}

#[test]
#[ignore = "needs Chromium"]
fn findings_of_one_kind_are_all_shown_and_refusals_do_not_hide_a_change() {
    let service = Service::start();
    let drift = |summary| Finding::new(Severity::Notice, "drift", "main", summary, "Declare it.");
    *service.cache.findings.lock().unwrap() = vec![drift("One key."), drift("Another key.")];
    service.post(
        TUNE,
        Some(TUNER),
        r#"{"set": {"max-size": 3}, "ttl": "2h"}"#,
    );
    for _ in 0..60 {
        service.post(TUNE, None, "{}");
    }
    let browser = signed_in(&format!("http://{}", service.addr()), READER);
    browser.sees(".finding", "One key.");
    browser.sees(".finding", "Another key.");
    browser.sees("#audit", "max-size 2 → 3, for 2h");
}

#[test]
#[ignore = "needs Chromium"]
fn a_long_list_is_cut_short_but_keeps_what_is_unwell() {
    let service = Service::start();
    service.add_tenants(120);
    *service.cache.trouble.lock().unwrap() = Some(Health::degraded("cold"));
    let browser = signed_in(&format!("http://{}/#resource=main", service.addr()), READER);
    let rows = || browser.evaluate("document.querySelectorAll('.resource').length");
    browser.sees("#resources li:last-child", "degraded");
    assert_eq!(rows(), 100);
    browser.click("#show-all");
    browser.sees(".resource", "tenant-119");
    assert_eq!(rows(), 122);
}

#[test]
#[ignore = "needs Chromium"]
fn names_reasons_and_errors_stay_text_at_phone_width_in_light_and_dark() {
    let service = Service::start();
    *service.cache.trouble.lock().unwrap() = Some(Health::degraded(MARKUP));
    service.cache.findings.lock().unwrap().push(Finding::new(
        Severity::Notice,
        "odd",
        CACHE,
        MARKUP,
        "x".repeat(300),
    ));
    service.post(
        TUNE,
        Some(TUNER),
        &json!({ "set": { "<i>": 1 }, "reason": MARKUP }).to_string(),
    );
    let browser = signed_in(&format!("http://{}/#resource=main", service.addr()), TUNER);
    browser.emulate(
        "setDeviceMetricsOverride",
        json!({ "width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": false }),
    );
    let fits = || browser.evaluate("document.documentElement.scrollWidth <= innerWidth") == true;
    assert!(fits());

    browser.click("#resources li:last-child a");
    for (selector, text) in [
        ("#name", CACHE),
        ("#health-reason", MARKUP),
        (".finding", MARKUP),
        ("#audit", MARKUP),
        ("#audit", "<i>"),
        ("#charts", "42"),
    ] {
        browser.sees(selector, text);
    }
    assert_eq!(
        browser.evaluate("document.querySelectorAll('img, b, i').length"),
        0
    );
    assert!(fits());
    browser.click("#refresh");
    browser.sees("#outcome", "being replaced");
    assert_eq!(service.cache.refreshes.load(Relaxed), 1);

    let backgrounds = ["light", "dark"].map(|scheme| {
        browser.emulate(
            "setEmulatedMedia",
            json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] }),
        );
        browser.evaluate("getComputedStyle(document.body).backgroundColor")
    });
    assert_ne!(backgrounds[0], backgrounds[1]);
    assert_eq!(browser.complaints(), [Value::Null; 0]);
}

#[test]
#[ignore = "needs Chromium"]
fn it_works_under_a_prefix_and_says_when_the_service_is_unreachable() {
    let service = Service::start();
    let proxy = Proxy::start(
        service.host(Router::new().nest_service("/ops/pools", service.admin.router())),
    );
    let browser = Browser::start();
    browser.open(&format!("http://{}/ops/pools", proxy.addr()));
    sign_in(&browser, "wrong");
    browser.sees("#sign-in", "not valid");
    sign_in(&browser, READER);
    browser.sees("#name", "main");
    browser.open(&format!("http://{}/ops/pools/", proxy.addr()));
    browser.click("#reset");
    browser.sees("#outcome", "may only read");

    proxy.refuse();
    proxy.cut();
    browser.sees("#offline", "unreachable");
    proxy.restore();
    browser.sees("#overall", "up");
    browser.click("#session");
    browser.sees("#sign-in", "token");
}
