//! The layer of a `Figment` that the application has put together.

use figment::value::Value as Foreign;
use figment::{Figment, Metadata};
use metapool_core::{Origin, Problem};

use super::{Layer, Place};
use crate::problem::problem;
use crate::shape::ROOT;
use crate::syntax::{Entry, MAX_DEPTH, Node, TOO_DEEP};

impl Layer {
    pub(crate) fn from_figment(figment: &Figment) -> Result<Self, Problem> {
        let root = figment.find_value(ROOT).map_err(|error| {
            // A provider's own message may quote the line that it could not read.
            let message = if error.missing() {
                format!("the `Figment` has no `{ROOT}` section")
            } else {
                "a provider of the `Figment` failed; its message is withheld, as it may quote a secret".to_owned()
            };
            problem(error.metadata.as_ref().map(|metadata| place(Some(metadata)).describe()), &[], message)
        })?;
        let mut reader = Reader {
            figment,
            places: Vec::new(),
        };
        let root = reader.entry(ROOT, &root, 1);
        Ok(Self::of(&root, &|index| reader.places[index].clone()))
    }
}

/// A `Figment` has no lines, so an entry's `line` is its index in `places`.
struct Reader<'a> {
    figment: &'a Figment,
    places: Vec<Place>,
}

impl Reader<'_> {
    fn entry(&mut self, key: &str, value: &Foreign, depth: usize) -> Entry {
        let line = self.places.len();
        self.places
            .push(place(self.figment.get_metadata(value.tag())));
        Entry {
            key: key.into(),
            value: self.node(value, depth),
            line,
            inherited: false,
        }
    }

    fn node(&mut self, value: &Foreign, depth: usize) -> Node {
        match value {
            Foreign::Dict(..) | Foreign::Array(..) if depth == MAX_DEPTH => {
                Node::Unsupported(TOO_DEEP)
            }
            Foreign::Dict(_, entries) => Node::Map(
                entries
                    .iter()
                    .map(|(key, value)| self.entry(key, value, depth + 1))
                    .collect(),
            ),
            Foreign::Array(_, items) => Node::List(
                items
                    .iter()
                    .map(|item| self.node(item, depth + 1))
                    .collect(),
            ),
            Foreign::Empty(..) => Node::Null,
            scalar => match serde_json::to_value(scalar) {
                Ok(value) if !value.is_null() => {
                    Node::Text(metapool_core::settings::plain(&value).into())
                }
                _ => Node::Unsupported("the number is out of range"),
            },
        }
    }
}

fn place(metadata: Option<&Metadata>) -> Place {
    let name = metadata.map_or("the `Figment`", |metadata| &metadata.name);
    let file = metadata.and_then(|metadata| metadata.source.as_ref()?.file_path());
    let (source, origin) = match file {
        Some(path) => (path.display().to_string(), Origin::File),
        // The name is all that sets figment's `Env` apart.
        None if name.contains("environment variable") => (name.to_owned(), Origin::Environment),
        None => (name.to_owned(), Origin::Code),
    };
    Place {
        source: source.into(),
        line: None,
        origin,
    }
}
