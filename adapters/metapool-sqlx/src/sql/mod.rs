//! The little that the pool needs to know about SQL text.

mod kind;
mod redact;

pub(crate) use kind::{is_self_contained, only_reads};
pub(crate) use redact::{Syntax, redact};
