//! The commands that need no running service.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::Path;

use anyhow::Result;
use serde_json::json;

use crate::table::table;

pub(crate) fn check(file: &Path, as_json: bool) -> Result<()> {
    let checked = metapool::loader().file(file).check();
    if as_json {
        let verdict = match &checked {
            Ok(it) => {
                json!({ "valid": true, "start_order": it.start_order, "unchecked": it.unchecked })
            }
            Err(error) => json!({ "valid": false, "error": error.to_string() }),
        };
        let written = writeln!(io::stdout(), "{verdict}");
        checked?;
        return Ok(written?);
    }
    let checked = checked?;
    let unchecked: HashMap<_, _> = checked
        .unchecked
        .iter()
        .map(|it| (&it.name, &it.resource_type))
        .collect();
    let rows = checked.start_order.iter().zip(1..).map(|(name, place)| {
        let note = unchecked
            .get(name)
            .map(|kind| format!("not checked: only the service can build this `{kind}`"));
        [format!("{place}"), name.clone(), note.unwrap_or_default()]
    });
    Ok(writeln!(
        io::stdout(),
        "{} is valid.\n\n{}",
        file.display(),
        table(["START", "NAME", "NOTES"], rows)
    )?)
}

pub(crate) fn schema() -> Result<()> {
    Ok(writeln!(io::stdout(), "{:#}", metapool::loader().schema())?)
}
