//! Files as people write them.

use std::time::Duration;

use metapool_config::Format;

use crate::fixture::*;

const CLEAN: &str = "app: 1\nmetapool:\n  datasources:\n    main:\n      max-size: 20\n      acquire-timeout: 90s\n";

#[test]
fn every_spelling_of_a_file_gives_the_same_settings() {
    let toml = "[metapool.datasources.main]\nmax_size = 2_0\nacquire-timeout = '1m30s'\n";
    let merged = "a: &a { max_size: 5 }\nb: &b { max-size: 6, acquire_timeout: 90s }\n\
                  metapool:\n  datasources:\n    main:\n      max-size: 20\n      <<: [*a, *b]\n";
    let files = [
        ("clean.yaml", CLEAN.to_owned()),
        ("short.yml", CLEAN.to_owned()),
        ("UPPER.YAML", CLEAN.to_owned()),
        ("bom.yaml", format!("\u{feff}{CLEAN}")),
        ("crlf.yaml", CLEAN.replace('\n', "\r\n")),
        ("comments.yaml", CLEAN.replace('\n', "  # why\n\n")),
        ("markers.yaml", format!("---\n{CLEAN}---\n")),
        ("documents.yaml", format!("kind: other\n---\n{CLEAN}")),
        ("unended.yaml", CLEAN.trim_end().to_owned()),
        ("quoted.yaml", CLEAN.replace("20", "\"20\"")),
        ("snake.yaml", CLEAN.replace('-', "_")),
        (
            "empty-sections.yaml",
            format!("{CLEAN}      tunable:\n  timers:\n  resources: ~\n  locks: {{}}\n"),
        ),
        (
            "foreign.yaml",
            format!("{CLEAN}other: !secret ${{UNSET}}\n"),
        ),
        ("merged.yaml", merged.to_owned()),
        ("clean.toml", toml.to_owned()),
        (
            "WINDOWS.TOML",
            format!("\u{feff}{}", toml.replace('\n', "\r\n")),
        ),
    ];
    let folder = Folder::new();
    for (name, text) in files {
        let main = main_of(loader().file(folder.write(name, text)));
        assert_eq!(
            (main.max_size, main.acquire_timeout),
            (20, Duration::from_secs(90)),
            "{name}"
        );
    }
}

#[test]
fn passwords_stay_as_typed() {
    for typed in [
        "007",
        "no",
        "p@ss#$w:rd",
        "1e3",
        "0x1F",
        "1.10",
        "1_000",
        "true",
        "off",
        "pa$$word",
        "2024-01-02",
        "pässwörd",
    ] {
        assert_eq!(
            password(yaml(&main_with(&[&format!("password: {typed}")]))),
            typed
        );
    }
    for typed in ["1e3", "0x1F", "1.10", "1_000", "true"] {
        let text = format!("[metapool.datasources.main]\npassword = {typed}");
        assert_eq!(password(loader().text(Format::Toml, text)), typed);
    }
}

#[test]
fn a_password_that_yaml_would_misread_is_refused_without_being_shown() {
    for typed in [
        "#hunter2", "!hunter2", "&hunter2", "*hunter2", "@hunter2", "%hunter2", "`hunter2",
    ] {
        let message = refused(
            yaml(&main_with(&[&format!("password: {typed}")])),
            &[":4", "quotes"],
        );
        assert!(!message.contains("hunter2"), "{message}");
    }
}

#[test]
fn no_error_repeats_a_secret() {
    let mistakes = [
        yaml(&main_with(&["password: \"hunter2"])),
        yaml(&main_with(&["password: [hunter2]"])),
        yaml(&main_with(&["password: {hunter2}"])),
        yaml(&main_with(&["password: a${hunter2"])),
        yaml(&main_with(&["password: hunter2", "password: hunter2"])),
        yaml(&main_with(&["pasword: hunter2"])),
        yaml(&main_with(&["max-size: hunter2"])),
        yaml(&main_with(&["password:hunter2"])),
        yaml(&main_with(&["{password:hunter2}"])),
        loader().text(
            Format::Toml,
            "[metapool.datasources.main]\npassword = hunter2",
        ),
        loader().text(
            Format::Toml,
            "[metapool.datasources.main]\npassword = \"hunter2",
        ),
    ];
    for mistake in mistakes {
        let shown = format!("{mistake:?} {}", refused(mistake.clone(), &[]));
        assert!(!shown.contains("hunter2"), "{shown}");
    }
}

#[test]
fn names_keep_their_spelling() {
    let names = [
        "MainDB", "main_db", "main-db", "订单", "naïve", "eu.west", "007", "no",
    ];
    let declared: String = names
        .iter()
        .enumerate()
        .map(|(i, name)| format!("    {name}: {{ max-size: {} }}\n", i + 1))
        .collect();
    let manager = yaml(&format!("metapool:\n  datasources:\n{declared}"))
        .load()
        .unwrap();
    for (index, name) in names.iter().enumerate() {
        assert_eq!(settings(&manager, name).max_size, index + 1);
    }
}

#[test]
fn a_duplicate_is_refused_with_both_lines() {
    refused(
        yaml(&main_with(&["max-size: 1", "max-size: 2"])),
        &[":5: datasources.main.max-size", "twice", ":4"],
    );
    refused(
        yaml(&main_with(&["max-size: 1", "max_size: 2"])),
        &["twice"],
    );
    refused(
        yaml("metapool:\n  datasources:\n    a:\n    a:\n"),
        &["datasources.a", "twice"],
    );
    refused(yaml("metapool:\nmetapool:\n"), &["twice"]);
    refused(
        yaml("metapool:\n  datasources: {a: }\n  rate-limiters: {a: }\n"),
        &["rate-limiters.a", "datasources.a"],
    );
    refused(
        loader().text(Format::Toml, "[metapool]\nwatch = true\nwatch = false"),
        &[":3", "duplicate"],
    );
}

#[test]
fn a_file_that_cannot_be_used_is_named_with_the_cause() {
    let folder = Folder::new();
    refused(
        loader().file(folder.0.path().join("absent.yaml")),
        &["absent.yaml", "cannot read"],
    );
    refused(
        loader().file(folder.write("a.ini", CLEAN)),
        &["a.ini", ".yaml, .yml or .toml"],
    );
    refused(
        loader().file(folder.write("wide.yaml", b"\xff\xfem\0")),
        &["wide.yaml", "UTF-8"],
    );
    refused(
        loader().file(folder.write("empty.yaml", "")),
        &["empty.yaml", "no `metapool` section"],
    );
    refused(
        yaml("metapool:\n  watch:\u{a0}true\n  timers:\n"),
        &["line 2 has a non-breaking space"],
    );
    refused(
        yaml("datasources:\n  main:\n"),
        &["`datasources` must be inside"],
    );
    refused(yaml("metapool:\n  datasources:\n\tmain:\n"), &[":3", "tab"]);
}

#[test]
fn a_section_that_has_slipped_out_of_its_indentation_is_refused() {
    refused(
        yaml("metapool:\ndatasources:\n  main:\n"),
        &[":2", "`datasources` must be inside"],
    );
}

#[test]
fn oversized_deep_and_explosive_files_are_refused() {
    let folder = Folder::new();
    let padded = |size: usize| format!("{CLEAN}#{}", " ".repeat(size - CLEAN.len() - 1));
    loader()
        .file(folder.write("fits.yaml", padded(4 << 20)))
        .load()
        .unwrap();
    refused(
        loader().file(folder.write("large.yaml", padded((4 << 20) + 1))),
        &["4 MiB"],
    );

    let nested = |levels: usize| format!("{}{}", "[".repeat(levels - 1), "]".repeat(levels - 1));
    yaml(&format!("{CLEAN}deep: {}", nested(64)))
        .load()
        .unwrap();
    refused(
        yaml(&format!("{CLEAN}deep: {}", nested(65))),
        &["64 levels"],
    );
    refused(
        yaml(&format!("{CLEAN}deep: {}", nested(100_000))),
        &["64 levels"],
    );
    refused(
        yaml(&format!("{CLEAN}a: &a {}\nb: [[*a]]", nested(63))),
        &["64 levels"],
    );
    for levels in [65, 10_000] {
        refused(
            loader().text(
                Format::Toml,
                format!("deep = {}\n[metapool]", nested(levels)),
            ),
            &["64 levels"],
        );
        refused(
            loader().text(Format::Toml, format!("[metapool{}]", ".a".repeat(levels))),
            &["64 levels"],
        );
    }
    refused(yaml("metapool: &a { resources: *a }"), &["contains it"]);
}

#[test]
fn an_alias_bomb_is_refused_in_little_memory() {
    let tower = |step: &str| {
        let level = |n: usize| {
            format!(
                "a{n}: &a{n} {}\n",
                step.replace('A', &format!("a{}", n - 1))
            )
        };
        let levels: String = (1..30).map(level).collect();
        format!("a0: &a0 {{ k: v }}\n{levels}metapool: *a29")
    };
    // Each type has the same resources, and each of those the same unknown keys.
    let cube = |side: usize| {
        let table =
            |value: &str| -> String { (0..side).map(|n| format!("k{n}: {value}, ")).collect() };
        let (keys, names, types) = (table("v"), table("*keys"), table("*names"));
        format!(
            "a: &keys {{ {keys} }}\nb: &names {{ {names} }}\nmetapool: {{ resources: {{ {types} }} }}"
        )
    };
    for (bomb, cause) in [
        (tower("[*A, *A, *A, *A, *A, *A, *A, *A]"), "aliases expand"),
        (
            tower("{ <<: [*A, *A, *A, *A, *A, *A, *A, *A] }"),
            "aliases expand",
        ),
        (cube(75), "aliases expand"),
        // About the largest that the limit lets through.
        (cube(30), "100 problems"),
    ] {
        let peak = allocation_counter::measure(|| drop(refused(yaml(&bomb), &[cause]))).bytes_max;
        assert!(peak < 12 << 20, "{peak} bytes for {cause}");
    }
}

#[test]
fn long_keys_and_floods_of_mistakes_give_a_short_error() {
    let long = format!("[metapool.datasources.{}]", "k".repeat(100_000));
    assert!(refused(loader().text(Format::Toml, long), &["256 bytes"]).len() < 200);
    refused(yaml(&main_with(&["url: a"; 5000])), &["100 problems"]);
    let names: String = (0..5000)
        .map(|n| format!("    r{n}: {{ ulr: a }}\n"))
        .collect();
    refused(
        yaml(&format!("metapool:\n  datasources:\n{names}")),
        &["100 problems"],
    );
}

#[test]
fn damaged_files_never_panic() {
    let pieces = [
        "0",
        "-1",
        "1e400",
        ".nan",
        "NaN",
        "18446744073709551616",
        "99999999999999d",
        "${",
        "}",
        "[",
        "]",
        "{",
        "&a ",
        "*a",
        "<<: ",
        "\n",
        "  ",
        ": ",
        "- ",
        "\"",
        "'",
        "é",
        "\0",
        "---\n",
        "= ",
        ".",
        "~",
        "? ",
        "!!",
        "|",
    ];
    let yaml = main_with(&[
        "max-size: 20",
        "acquire-timeout: 5s",
        "tunable: { max-size: { min: 1, max: 64 } }",
    ]);
    let toml = "[metapool]\nshutdown-timeout = '3s'\n[metapool.datasources.main]\nmax-size = 20\ntunable = ['max-size']\n";
    let mut random = fastrand::Rng::with_seed(1);
    let mut loaded = 0;
    for (format, clean) in [(Format::Yaml, &*yaml), (Format::Toml, toml)].repeat(1500) {
        let mut text = clean.to_owned();
        for _ in 0..random.usize(1..4) {
            let start = text.floor_char_boundary(random.usize(..text.len()));
            let end = text.floor_char_boundary(start + random.usize(..3));
            text.replace_range(start..end, random.choice(pieces).unwrap());
        }
        loaded += usize::from(loader().text(format, text).load().is_ok());
    }
    assert!((1..1500).contains(&loaded), "{loaded} loaded");
}
