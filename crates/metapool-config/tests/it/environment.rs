//! Variables in values, and overrides.

use crate::fixture::*;

#[test]
fn variables_are_filled_in_after_parsing() {
    let file = main_with(&[
        "url: db://${HOST}:${PORT:-5432}/${EMPTY:-app}?x=$${KEPT}",
        "password: ${SECRET}",
    ]);
    let secret = "a\"b: #c\n  max-size: 1 ${HOST}";
    let loader = yaml(&file).environment([("HOST", "eu"), ("EMPTY", ""), ("SECRET", secret)]);
    assert_eq!(main_of(loader.clone()).url, "db://eu:5432/app?x=${KEPT}");
    assert_eq!(password(loader), secret);
}

#[test]
fn an_unset_variable_is_one_error_at_its_key() {
    let message = refused(
        yaml(&main_with(&["max-size: ${SIZE}"])),
        &[":4: datasources.main.max-size", "`SIZE` is not set"],
    );
    assert_eq!(message.lines().count(), 1, "{message}");
}

#[test]
fn an_override_applies_whatever_the_spelling_and_the_name_keeps_its_case() {
    let file = "metapool:\n  datasources:\n    MainDB: { max_size: 5 }\n    a__b: { max-size: '${UNSET}' }\n  \
                rate-limiters:\n    order-api:\n  resources:\n    my_type:\n      eu.west:\n";
    let overrides = [
        ("METAPOOL__DATASOURCES__MAINDB__MAX_SIZE", "40"),
        ("METAPOOL__DATASOURCES__A__B__MAX_SIZE", "41"),
        ("METAPOOL__RATE_LIMITERS__ORDER_API__MAX_SIZE", "42"),
        ("METAPOOL__RESOURCES__MY_TYPE__EU_WEST__MAX_SIZE", "43"),
        ("METAPOOL_ADMIN_TOKEN", "not an override"),
    ];
    let manager = yaml(file).environment(overrides).load().unwrap();
    let sizes =
        ["MainDB", "a__b", "order-api", "eu.west"].map(|name| settings(&manager, name).max_size);
    assert_eq!(sizes, [40, 41, 42, 43]);
}

#[test]
fn an_overridden_password_is_taken_literally() {
    for typed in [
        "007", "no", "null", "[a]", "{a", "${HOME}", "$${a}", " spaced ",
    ] {
        let loader = yaml(&main_with(&["password: old"]))
            .environment([("METAPOOL__DATASOURCES__MAIN__PASSWORD", typed)]);
        assert_eq!(password(loader), typed);
    }
}

#[test]
fn an_override_can_give_a_list() {
    for list in ["z", "[z]"] {
        let loader = yaml("metapool: { datasources: { a: , z: } }")
            .environment([("METAPOOL__DATASOURCES__A__DEPENDS_ON", list)]);
        assert_eq!(loader.check().unwrap().start_order, ["z", "a"]);
    }
}

#[test]
fn an_override_that_would_not_apply_is_refused_by_name() {
    let file = "metapool: { datasources: { main: { tunable: [max-size] }, a-b: , a_b: } }";
    for (variable, cause) in [
        (
            "METAPOOL__DATASOURCES__MIAN__MAX_SIZE",
            "the nearest is `main`",
        ),
        (
            "METAPOOL__DATASOURCES__MAIN__MAX_SISE",
            "the nearest is `max-size`",
        ),
        (
            "METAPOOL__DATASOURCE__MAIN__MAX_SIZE",
            "the nearest is `datasources`",
        ),
        (
            "METAPOOL__DATASOURCES__MAIN__ACQUIRE_TIMEOUT",
            "needs a unit",
        ),
        ("METAPOOL__DATASOURCES__A_B__MAX_SIZE", "`a-b` or `a_b`"),
        (
            "METAPOOL__DATASOURCES__MAIN__TUNABLE__MAX_SIZE__MAX",
            "as a list",
        ),
        ("METAPOOL__DATASOURCES", "expected a table"),
        ("METAPOOL__", "unknown key"),
    ] {
        refused(
            yaml(file).environment([(variable, "40")]),
            &[variable, cause],
        );
    }
}
