//! Builds the tree from the YAML parser's events, which alone keep a scalar's text and line.

use std::collections::HashMap;

use serde_saphyr::granit_parser::{ErrorKind, Event, Parser, ScalarStyle, ScanError, Span, Tag};

use super::{Entry, MAX_DEPTH, Node, SyntaxError, TOO_DEEP};

/// The most that aliases may add to a file once expanded, in units of [`Measured::weight`].
const MAX_ALIAS_WEIGHT: usize = 16 << 20;
/// A small file may add less: this much, and a hundred times its own size.
const FREE_ALIAS_WEIGHT: usize = 1 << 20;
const NODE_WEIGHT: usize = 16;

const NULLS: [&str; 4] = ["~", "null", "Null", "NULL"];

const TAGGED: &str = "YAML reads a value that starts with `!` as a tag; put it in quotes";
const ANCHOR_ONLY: &str = "YAML reads a value that starts with `&` as an anchor; put it in quotes";
const COMPLEX_KEY: &str = "a key must be plain text; put a value that starts with `{` in quotes";
const BAD_MERGE: &str = "`<<` takes a map or a list of maps";

/// A node, with the size it would have if every alias in it were written out.
#[derive(Clone)]
struct Measured {
    node: Node,
    line: usize,
    /// Roughly bytes.
    weight: usize,
    depth: usize,
}

struct Reader<'a> {
    events: Box<dyn Iterator<Item = Result<(Event<'a>, Span), ScanError>> + 'a>,
    anchors: HashMap<usize, Measured>,
    alias_weight: usize,
    alias_limit: usize,
}

/// Parses every document. The maps of several are joined, so `metapool` may be in any one.
pub(crate) fn parse(text: &str) -> Result<Node, SyntaxError> {
    let mut reader = Reader {
        events: Box::new(Parser::new_from_str(text)),
        anchors: HashMap::new(),
        alias_weight: 0,
        alias_limit: (FREE_ALIAS_WEIGHT + 100 * text.len()).min(MAX_ALIAS_WEIGHT),
    };
    let mut documents = reader.children(0)?;
    if documents.len() == 1 {
        return Ok(documents.remove(0).node);
    }
    let maps = documents
        .iter()
        .filter_map(|document| match &document.node {
            Node::Map(entries) => Some(entries.iter().cloned()),
            _ => None,
        });
    Ok(Node::Map(maps.flatten().collect()))
}

impl Reader<'_> {
    /// Reads nodes up to the end of the collection that is open, `depth` levels down.
    fn children(&mut self, depth: usize) -> Result<Vec<Measured>, SyntaxError> {
        let mut children = Vec::new();
        while let Some(event) = self.events.next() {
            let (event, span) = event.map_err(explain)?;
            let line = span.start.line();
            let mut child = match &event {
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => break,
                Event::Alias { anchor_id, .. } => self.alias(*anchor_id, depth, line)?,
                Event::Scalar {
                    value,
                    style,
                    anchor_id,
                    ..
                } => {
                    let typed = event
                        .tag()
                        .is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
                    let node = match style {
                        ScalarStyle::Plain { implicit: true, .. } if *anchor_id == 0 => Node::Blank,
                        ScalarStyle::Plain { implicit: true, .. } => Node::Unsupported(ANCHOR_ONLY),
                        ScalarStyle::Plain { .. } if !typed && NULLS.contains(&&**value) => {
                            Node::Null
                        }
                        _ => Node::Text(value.as_ref().into()),
                    };
                    Measured {
                        node,
                        line,
                        weight: NODE_WEIGHT + value.len(),
                        depth: 0,
                    }
                }
                Event::SequenceStart { .. } => self.collection(depth, line, list)?,
                Event::MappingStart { .. } => self.collection(depth, line, map)?,
                _ => continue,
            };
            if event.tag().is_some_and(Tag::is_custom) {
                child.node = Node::Unsupported(TAGGED);
            }
            if let Some(anchor) = event.anchor_id() {
                self.anchors.insert(anchor, child.clone());
            }
            children.push(child);
        }
        Ok(children)
    }

    fn collection(
        &mut self,
        depth: usize,
        line: usize,
        build: fn(&[Measured]) -> Node,
    ) -> Result<Measured, SyntaxError> {
        if depth == MAX_DEPTH {
            return Err(SyntaxError::at(line, TOO_DEEP));
        }
        let children = self.children(depth + 1)?;
        Ok(Measured {
            node: build(&children),
            line,
            weight: NODE_WEIGHT + children.iter().map(|child| child.weight).sum::<usize>(),
            depth: 1 + children.iter().map(|child| child.depth).max().unwrap_or(0),
        })
    }

    fn alias(&mut self, anchor: usize, depth: usize, line: usize) -> Result<Measured, SyntaxError> {
        let Some(target) = self.anchors.get(&anchor) else {
            return Err(SyntaxError::at(
                line,
                "an alias refers to the value that contains it",
            ));
        };
        self.alias_weight += target.weight;
        if self.alias_weight > self.alias_limit {
            return Err(SyntaxError::at(
                line,
                "aliases expand to more than the limit of 100 times the file's size, or 16 MiB",
            ));
        }
        if depth + target.depth > MAX_DEPTH {
            return Err(SyntaxError::at(line, TOO_DEEP));
        }
        Ok(Measured {
            line,
            ..target.clone()
        })
    }
}

fn list(children: &[Measured]) -> Node {
    Node::List(children.iter().map(|child| child.node.clone()).collect())
}

fn map(children: &[Measured]) -> Node {
    let (mut entries, mut inherited) = (Vec::new(), Vec::new());
    for [key, value] in children.as_chunks().0 {
        let Node::Text(name) = &key.node else {
            return Node::Unsupported(COMPLEX_KEY);
        };
        if &**name != "<<" {
            let (line, value) = (key.line, value.node.clone());
            entries.push(Entry {
                key: name.clone(),
                value,
                line,
                inherited: false,
            });
            continue;
        }
        let bases = match &value.node {
            Node::List(bases) => bases,
            base => std::slice::from_ref(base),
        };
        for base in bases {
            let Node::Map(base) = base else {
                return Node::Unsupported(BAD_MERGE);
            };
            inherited.extend(base.iter().map(|entry| Entry {
                inherited: true,
                ..entry.clone()
            }));
        }
    }
    Node::Map(entries.into_iter().chain(inherited).collect())
}

fn explain(error: ScanError) -> SyntaxError {
    let message = match error.kind() {
        ErrorKind::UnknownAnchor => {
            "no anchor has this name; put a value that starts with `*` in quotes".to_owned()
        }
        ErrorKind::UnexpectedCharacter { .. } => {
            "YAML does not allow this character here; put the value in quotes".to_owned()
        }
        ErrorKind::RecursionLimitExceeded => TOO_DEEP.to_owned(),
        _ => format!("not valid YAML: {}", error.info()),
    };
    SyntaxError::at(error.marker().line(), message)
}
