//! Text to a tree. Scalars stay the text that was typed: only a setting knows whether `007` is a
//! number or a password.

mod toml;
pub(crate) mod yaml;

use std::fs;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

const MAX_FILE_BYTES: u64 = 4 << 20;
const TOO_LARGE: &str = "the file is larger than the limit of 4 MiB";
pub(crate) const MAX_DEPTH: usize = 64;
pub(crate) const TOO_DEEP: &str = "nesting is deeper than the limit of 64 levels";

/// A value as it was written. Clones share their contents, so an alias costs no memory.
#[derive(Clone)]
pub(crate) enum Node {
    /// A key with nothing after it.
    Blank,
    Null,
    Text(Arc<str>),
    List(Arc<[Node]>),
    /// In the order written, duplicates included.
    Map(Arc<[Entry]>),
    /// Legal in the application's own part of the file, but not in ours, for this reason.
    Unsupported(&'static str),
}

#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) key: Arc<str>,
    pub(crate) value: Node,
    pub(crate) line: usize,
    /// Brought in by a merge key, so it gives way to any entry before it.
    pub(crate) inherited: bool,
}

/// Why text could not be parsed. Never quotes the text, which may hold a secret.
pub(crate) struct SyntaxError {
    pub(crate) line: Option<usize>,
    pub(crate) message: String,
}

impl SyntaxError {
    fn at(line: usize, message: impl Into<String>) -> Self {
        Self {
            line: Some(line),
            message: message.into(),
        }
    }
}

/// The language of a configuration file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// YAML 1.2, with merge keys.
    Yaml,
    /// TOML.
    Toml,
}

impl Format {
    pub(crate) fn of(path: &Path) -> Result<Self, &'static str> {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        match extension.to_str() {
            Some("yaml" | "yml") => Ok(Self::Yaml),
            Some("toml") => Ok(Self::Toml),
            _ => Err("the file's name must end in .yaml, .yml or .toml"),
        }
    }

    pub(crate) fn parse(self, text: &str) -> Result<Node, SyntaxError> {
        if text.len() as u64 > MAX_FILE_BYTES {
            return Err(SyntaxError {
                line: None,
                message: TOO_LARGE.into(),
            });
        }
        let parsed = match self {
            Self::Yaml => yaml::parse(text),
            Self::Toml => toml::parse(text),
        };
        parsed.map_err(|mut error| {
            // Text pasted from a web page has these, and the parser may stumble only on the next line.
            let near = text.lines().zip(1..).take(error.line.unwrap_or(0));
            if let Some((_, line)) = near.filter(|(text, _)| text.contains('\u{a0}')).last() {
                error.message += &format!("; line {line} has a non-breaking space");
            }
            error
        })
    }
}

/// Reads a file, but never more of it than the limit.
pub(crate) fn read(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot read the file: {error}"))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(TOO_LARGE.to_owned());
    }
    String::from_utf8(bytes).map_err(|_| "the file is not UTF-8; save it as UTF-8".to_owned())
}
