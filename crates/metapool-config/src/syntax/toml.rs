//! Builds the tree from TOML's spanned tables.

use toml::de::{DeTable, DeValue};

use super::{Entry, MAX_DEPTH, Node, SyntaxError, TOO_DEEP};

pub(super) fn parse(text: &str) -> Result<Node, SyntaxError> {
    let source = Source {
        text,
        breaks: text.match_indices('\n').map(|(at, _)| at).collect(),
    };
    // The error's own `Display` quotes the line, secrets and all.
    let table = DeTable::parse(text).map_err(|error| SyntaxError {
        line: error.span().map(|span| source.line(span.start)),
        message: match error.message() {
            // The parser's own limit is a little above ours, and has no error kind.
            message if message.contains("recursion") => TOO_DEEP.to_owned(),
            message => format!("not valid TOML: {message}"),
        },
    })?;
    source.node(&DeValue::Table(table.into_inner()), 0..0, 0)
}

struct Source<'a> {
    text: &'a str,
    /// The offset of each line break.
    breaks: Vec<usize>,
}

impl Source<'_> {
    fn line(&self, offset: usize) -> usize {
        1 + self.breaks.partition_point(|&at| at < offset)
    }

    fn node(
        &self,
        value: &DeValue<'_>,
        span: std::ops::Range<usize>,
        depth: usize,
    ) -> Result<Node, SyntaxError> {
        if depth == MAX_DEPTH && (value.is_table() || value.is_array()) {
            return Err(SyntaxError::at(self.line(span.start), TOO_DEEP));
        }
        Ok(match value {
            DeValue::String(text) => Node::Text(text.as_ref().into()),
            DeValue::Integer(_)
            | DeValue::Float(_)
            | DeValue::Boolean(_)
            | DeValue::Datetime(_) => Node::Text(self.text[span].into()),
            DeValue::Array(items) => {
                let items = items
                    .iter()
                    .map(|item| self.node(item.get_ref(), item.span(), depth + 1));
                Node::List(items.collect::<Result<_, _>>()?)
            }
            DeValue::Table(table) => {
                let entries = table.iter().map(|(key, value)| {
                    Ok(Entry {
                        key: key.get_ref().as_ref().into(),
                        value: self.node(value.get_ref(), value.span(), depth + 1)?,
                        line: self.line(key.span().start),
                        inherited: false,
                    })
                });
                Node::Map(entries.collect::<Result<_, _>>()?)
            }
        })
    }
}
