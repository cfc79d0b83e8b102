//! The pages stay true: their files load, and their links lead somewhere.

use std::fs;
use std::path::{Path, PathBuf};

use guide::PAGES;
use metapool::config::Format;

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// The fenced blocks of `page` that are in `language`.
pub(crate) fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    let fenced = page
        .split("\n```")
        .skip(1)
        .step_by(2)
        .filter_map(|block| block.split_once('\n'));
    fenced
        .filter(move |(tag, _)| tag.starts_with(language))
        .map(|(_, text)| text)
}

#[test]
fn every_page_is_tested_and_listed_in_the_readme() {
    for entry in fs::read_dir(root().join("docs")).unwrap() {
        let path = format!("docs/{}", entry.unwrap().file_name().to_str().unwrap());
        if path.ends_with(".md") {
            assert!(
                PAGES.iter().any(|(listed, _)| *listed == path),
                "add {path} to `pages!`"
            );
            assert!(
                PAGES[0].1.contains(&format!("({path})")),
                "add {path} to the README"
            );
        }
    }
}

#[test]
fn every_yaml_block_loads() {
    let mut loaded = 0;
    for (path, block) in PAGES
        .iter()
        .flat_map(|(path, page)| blocks(page, "yaml").map(move |block| (path, block)))
    {
        let names = block
            .split("${")
            .skip(1)
            .filter_map(|rest| rest.split(['}', ':']).next());
        let variables = names.map(|name| {
            (
                name,
                if name.ends_with("URL") {
                    "sqlite::memory:"
                } else {
                    name
                },
            )
        });
        let loader = metapool::loader()
            .environment(variables)
            .text(Format::Yaml, block);
        loader
            .check()
            .unwrap_or_else(|error| panic!("{path}: {error}"));
        loaded += 1;
    }
    assert!(loaded >= 10);
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        let text = heading
            .trim_start_matches('#')
            .trim()
            .to_lowercase()
            .replace(' ', "-");
        text.replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "")
    };
    let mut broken = Vec::new();
    for (path, page) in PAGES {
        let targets = page
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split(')').next());
        for target in targets.filter(|target| !target.contains("://")) {
            let (file, heading) = target.split_once('#').unwrap_or((target, ""));
            let file = if file.is_empty() {
                root().join(path)
            } else {
                root().join(path).with_file_name("").join(file)
            };
            let has_heading = |text: String| {
                text.lines()
                    .any(|line| line.starts_with('#') && anchor(line) == heading)
            };
            if !file.exists()
                || !heading.is_empty() && !fs::read_to_string(&file).is_ok_and(has_heading)
            {
                broken.push(format!("{path}: {target}"));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}
