//! One source of values (a file, the environment, a `Figment`), in standard spelling.

pub(crate) mod environment;
mod foreign;

use std::collections::HashMap;
use std::sync::Arc;

use metapool_core::settings::canonical_key;
use metapool_core::{Origin, Problem, Value, Values};

use crate::problem::{MOST_PROBLEMS, problem};
use crate::shape::{Level, RESOURCES, ROOT, type_section};
use crate::syntax::{Entry, Format, Node};

const LONGEST_KEY: usize = 256;

/// Where a key was written.
#[derive(Clone)]
pub(crate) struct Place {
    /// A file's path or a variable's name.
    pub(crate) source: Arc<str>,
    pub(crate) line: Option<usize>,
    pub(crate) origin: Origin,
}

impl Place {
    pub(crate) fn describe(&self) -> String {
        match self.line {
            Some(line) => format!("{}:{line}", self.source),
            None => self.source.to_string(),
        }
    }
}

/// What one source has under `metapool`. Has no `Debug`, as it holds secrets.
#[derive(Default)]
pub(crate) struct Layer {
    pub(crate) values: Values,
    /// By the path of each key. The empty path is the section itself.
    pub(crate) places: HashMap<Vec<String>, Place>,
    pub(crate) problems: Vec<Problem>,
}

impl Layer {
    pub(crate) fn parse(source: &str, format: Format, text: &str) -> Result<Self, Problem> {
        let place = |line| Place {
            source: source.into(),
            line,
            origin: Origin::File,
        };
        let refuse = |line, message: &str| problem(Some(place(line).describe()), &[], message);
        let document = format
            .parse(text)
            .map_err(|error| refuse(error.line, &error.message))?;
        let entries: &[Entry] = match &document {
            Node::Map(entries) => entries,
            Node::Unsupported(why) => return Err(refuse(None, why)),
            _ => &[],
        };
        let mut ours = entries.iter().filter(|entry| &*entry.key == ROOT);
        let root = ours.next();
        // Beside a section with content, such a key is the application's own.
        if root.is_none_or(|root| matches!(root.value, Node::Blank))
            && let Some(stray) = entries
                .iter()
                .find(|it| type_section(&canonical_key(&it.key)).is_some() || &*it.key == RESOURCES)
        {
            return Err(refuse(
                Some(stray.line),
                &format!("`{}` must be inside the `{ROOT}` section", stray.key),
            ));
        }
        let root = root.ok_or_else(|| refuse(None, &format!("there is no `{ROOT}` section")))?;
        if let Some(again) = ours.find(|entry| !entry.inherited) {
            return Err(refuse(
                Some(again.line),
                &format!(
                    "`{ROOT}` is given twice; the first is on line {}",
                    root.line
                ),
            ));
        }
        let file = place(None);
        Ok(Self::of(root, &|line| Place {
            line: Some(line),
            ..file.clone()
        }))
    }

    fn of(root: &Entry, place: &dyn Fn(usize) -> Place) -> Self {
        let mut walk = Walk {
            layer: Self::default(),
            path: Vec::new(),
            place,
        };
        walk.layer.places.insert(Vec::new(), place(root.line));
        match walk.value(&root.value, Level::Top, root.line) {
            Value::Object(values) => walk.layer.values = values,
            Value::Null => {}
            _ => walk.refuse(root.line, format!("`{ROOT}` must be a table of sections")),
        }
        walk.layer
    }
}

struct Walk<'a> {
    layer: Layer,
    path: Vec<String>,
    place: &'a dyn Fn(usize) -> Place,
}

impl Walk<'_> {
    fn refuse(&mut self, line: usize, message: impl Into<String>) {
        if self.layer.problems.len() >= MOST_PROBLEMS {
            return;
        }
        self.layer.problems.push(problem(
            Some((self.place)(line).describe()),
            &self.path,
            message,
        ));
    }

    fn value(&mut self, node: &Node, level: Level, line: usize) -> Value {
        match node {
            // An empty section takes nothing away from the layers below it.
            Node::Blank | Node::Null if matches!(level, Level::Types | Level::Names) => {
                Values::new().into()
            }
            Node::Blank | Node::Null => Value::Null,
            Node::Text(text) => Value::from(&**text),
            Node::List(items) => items
                .iter()
                .map(|item| self.value(item, Level::Data, line))
                .collect(),
            Node::Map(entries) => self.map(entries, level).into(),
            Node::Unsupported(why) => {
                self.refuse(line, *why);
                Value::Null
            }
        }
    }

    fn map(&mut self, entries: &[Entry], level: Level) -> Values {
        let (mut values, mut lines) = (Values::new(), HashMap::new());
        for entry in entries {
            if entry.key.len() > LONGEST_KEY {
                self.refuse(
                    entry.line,
                    format!("a key may be at most {LONGEST_KEY} bytes long"),
                );
                continue;
            }
            // In `{password:secret}` the key is all of that, and must not be repeated.
            if matches!(entry.value, Node::Blank)
                && level != Level::Names
                && entry.key.contains([':', '='])
            {
                self.refuse(entry.line, "a key must be followed by a colon and a space");
                continue;
            }
            let key = if level.folds_spelling() {
                canonical_key(&entry.key)
            } else {
                entry.key.to_string()
            };
            self.path.push(key.clone());
            match lines.get(&key) {
                Some(_) if entry.inherited => {}
                Some(&first) => {
                    let first = (self.place)(first).describe();
                    self.refuse(
                        entry.line,
                        format!("is given twice; the first is at {first}"),
                    );
                }
                None => {
                    lines.insert(key.clone(), entry.line);
                    let value = self.entry(&key, entry, level);
                    values.insert(key, value);
                }
            }
            self.path.pop();
        }
        values
    }

    fn entry(&mut self, key: &str, entry: &Entry, level: Level) -> Value {
        // Inside a value, the setting's own place is near enough, and paths can be long.
        if level != Level::Data {
            self.layer
                .places
                .insert(self.path.clone(), (self.place)(entry.line));
        }
        if matches!(entry.value, Node::Blank)
            && level == Level::Settings
            && key != "tunable"
            && key != "depends-on"
        {
            self.refuse(
                entry.line,
                "has no value; give one, in quotes if it starts with `#`, or remove the key",
            );
        }
        match self.value(&entry.value, level.under(key), entry.line) {
            Value::Null if level == Level::Names => Values::new().into(),
            value => value,
        }
    }
}
