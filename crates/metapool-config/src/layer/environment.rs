//! The layer of `METAPOOL__SECTION__NAME__KEY` variables.

use std::collections::HashMap;

use metapool_core::{Origin, Value, Values};

use super::{Layer, Place, Walk};
use crate::problem::{nearest, problem};
use crate::shape::Level;
use crate::syntax::{MAX_DEPTH, Node, TOO_DEEP, yaml};
use crate::variables::{Variables, escape};

const PREFIX: &str = "METAPOOL__";

/// Reads the overrides. `declared` gives the spelling of names, which a variable cannot.
pub(crate) fn overrides(variables: &Variables, declared: &Values) -> Layer {
    let mut reader = Reader {
        layer: Layer::default(),
        spellings: HashMap::new(),
    };
    for name in variables.names().filter(|name| name.starts_with(PREFIX)) {
        let text = variables.get(name).map(Option::unwrap_or_default);
        if let Err(message) = text.and_then(|text| reader.add(name, text, declared)) {
            reader
                .layer
                .problems
                .push(problem(Some(name.to_owned()), &[], message));
        }
    }
    reader.layer
}

struct Reader<'a> {
    layer: Layer,
    /// For each declared table that was visited: its keys, by the way that a variable spells them.
    spellings: HashMap<Vec<String>, HashMap<String, Vec<&'a str>>>,
}

impl<'a> Reader<'a> {
    fn add(&mut self, name: &str, text: &str, declared: &'a Values) -> Result<(), String> {
        let parts: Vec<_> = name[PREFIX.len()..].split("__").collect();
        if parts.len() >= MAX_DEPTH {
            return Err(TOO_DEEP.to_owned());
        }
        let (mut path, mut level, mut table, mut rest) =
            (Vec::new(), Level::Top, Some(declared), &parts[..]);
        let mut replaced = None;
        while !rest.is_empty() {
            let (key, used) = self.key(&path, level, table, rest)?;
            replaced = table.and_then(|table| table.get(&key));
            table = replaced.and_then(Value::as_object);
            level = level.under(&key);
            rest = &rest[used..];
            path.push(key);
            if !rest.is_empty() && level == Level::Tunable && replaced.is_some_and(Value::is_array)
            {
                return Err(
                    "the file gives `tunable` as a list; write it as a table, or replace it whole"
                        .to_owned(),
                );
            }
        }

        let place = Place {
            source: name.into(),
            line: None,
            origin: Origin::Environment,
        };
        let text = escape(text);
        // Brackets are syntax only where a collection is due: a password may start with one.
        let collection = matches!(replaced, Some(Value::Array(_) | Value::Object(_)))
            || level == Level::Tunable
            || path.last().is_some_and(|key| key == "depends-on");
        let node = if collection && text.starts_with(['[', '{']) {
            yaml::parse(&text).map_err(|error| error.message)?
        } else {
            Node::Text(text.into())
        };
        let mut walk = Walk {
            layer: std::mem::take(&mut self.layer),
            path,
            place: &|_| place.clone(),
        };
        let value = walk.value(&node, level, 0);
        self.layer = walk.layer;
        self.insert(&walk.path, value, &place)
    }

    /// The key that the first of `parts` stand for, and how many of them it takes.
    fn key(
        &mut self,
        path: &[String],
        level: Level,
        table: Option<&'a Values>,
        parts: &[&str],
    ) -> Result<(String, usize), String> {
        let keys = || table.into_iter().flat_map(Values::keys).map(String::as_str);
        let spellings = self.spellings.entry(path.to_vec()).or_insert_with(|| {
            let mut spellings: HashMap<_, Vec<_>> = HashMap::new();
            keys().for_each(|key| spellings.entry(as_variable(key)).or_default().push(key));
            spellings
        });
        // A name may itself hold two underscores, so the longest match wins.
        for used in (1..=parts.len()).rev() {
            let written = parts[..used].join("__");
            match spellings.get(&as_variable(&written)).map(Vec::as_slice) {
                None => {}
                Some([only]) => return Ok(((*only).to_owned(), used)),
                Some(several) => {
                    return Err(format!(
                        "could mean `{}`; rename one",
                        several.join("` or `")
                    ));
                }
            }
        }
        let key = parts[0].to_lowercase();
        match level {
            Level::Names => Err(format!(
                "no such resource is declared in `{}`{}",
                path.join("."),
                nearest(&key, keys())
            )),
            Level::Data => Ok((key, 1)),
            _ => Ok((key.replace('_', "-"), 1)),
        }
    }

    fn insert(&mut self, path: &[String], value: Value, place: &Place) -> Result<(), String> {
        let mut table = &mut self.layer.values;
        for (depth, key) in path.iter().enumerate() {
            let first = self
                .layer
                .places
                .entry(path[..=depth].to_vec())
                .or_insert_with(|| place.clone());
            let last = depth + 1 == path.len();
            if last && !table.contains_key(key) {
                table.insert(key.clone(), value);
                break;
            }
            table = match table.entry(key).or_insert_with(|| Values::new().into()) {
                Value::Object(inner) if !last => inner,
                _ => return Err(format!("sets the same key as {}", first.source)),
            };
        }
        Ok(())
    }
}

fn as_variable(key: &str) -> String {
    key.to_uppercase()
        .replace(|c: char| !c.is_alphanumeric(), "_")
}
