//! Where values come from.

use std::path::PathBuf;
use std::sync::Arc;

use figment::Figment;
use metapool_core::Problem;

use crate::layer::Layer;
use crate::syntax::{self, Format};

/// What a source held at one moment; empty for a `Figment`.
pub(crate) type Text = Result<Arc<str>, Problem>;

#[derive(Clone)]
pub(crate) enum Source {
    File {
        /// As it was given, for messages.
        shown: PathBuf,
        /// So that a reload finds it after the working directory has changed. Links stay unresolved.
        absolute: PathBuf,
    },
    Text(Format, Arc<str>),
    Figment(Arc<Figment>),
}

impl Source {
    pub(crate) fn file(shown: PathBuf) -> Self {
        Self::File {
            absolute: std::path::absolute(&shown).unwrap_or_else(|_| shown.clone()),
            shown,
        }
    }

    pub(crate) fn name(&self) -> String {
        match self {
            Self::File { shown, .. } => shown.display().to_string(),
            Self::Text(..) => "<text>".to_owned(),
            Self::Figment(_) => "<figment>".to_owned(),
        }
    }

    pub(crate) fn refuse(&self, message: impl Into<String>) -> Problem {
        crate::problem::problem(Some(self.name()), &[], message)
    }

    pub(crate) fn read(&self) -> Text {
        match self {
            Self::File { absolute, .. } => syntax::read(absolute)
                .map(Arc::from)
                .map_err(|why| self.refuse(why)),
            Self::Text(_, text) => Ok(text.clone()),
            Self::Figment(_) => Ok("".into()),
        }
    }

    pub(crate) fn layer(&self, text: &Text) -> Result<Layer, Problem> {
        let text = text.clone()?;
        let format = match self {
            Self::File { shown, .. } => Format::of(shown).map_err(|why| self.refuse(why))?,
            Self::Text(format, _) => *format,
            Self::Figment(figment) => return Layer::from_figment(figment),
        };
        Layer::parse(&self.name(), format, &text)
    }
}
