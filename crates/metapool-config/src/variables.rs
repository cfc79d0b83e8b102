//! `${VAR}` and `${VAR:-default}`, filled in after parsing so that no value can change the file's shape.

use std::collections::BTreeMap;
use std::ffi::OsString;

/// The environment, read once. Has no `Debug`, as it holds secrets.
#[derive(Clone)]
pub(crate) struct Variables(BTreeMap<String, OsString>);

const MALFORMED: &str =
    "`${` must begin `${NAME}` or `${NAME:-default}`; write `$${` for a literal `${`";

impl Variables {
    pub(crate) fn new(variables: impl IntoIterator<Item = (OsString, OsString)>) -> Self {
        let named = variables
            .into_iter()
            .map(|(name, value)| (name.to_string_lossy().into(), value));
        Self(named.collect())
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub(crate) fn get(&self, name: &str) -> Result<Option<&str>, String> {
        let text = self.0.get(name).map(|value| value.to_str());
        text.map(|text| text.ok_or_else(|| format!("the variable `{name}` is not UTF-8")))
            .transpose()
    }

    /// Fills in the variables that `text` names. What they hold is not looked at again.
    pub(crate) fn expand(&self, text: &str) -> Result<String, String> {
        let (mut expanded, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once("${") {
            if before.ends_with('$') {
                expanded.extend([before, "{"]);
                rest = after;
                continue;
            }
            let (reference, after) = after.split_once('}').ok_or(MALFORMED)?;
            expanded.extend([before, self.resolve(reference)?]);
            rest = after;
        }
        Ok(expanded + rest)
    }

    fn resolve<'a>(&'a self, reference: &'a str) -> Result<&'a str, String> {
        let (name, default) = match reference.split_once(":-") {
            Some((name, default)) => (name, Some(default)),
            None => (reference, None),
        };
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            return Err(MALFORMED.into());
        }
        match (self.get(name)?, default) {
            (_, Some(default)) if default.contains("${") => Err(format!(
                "the default of `{name}` cannot name another variable"
            )),
            // As in the shell, the default also stands in for an empty value.
            (None | Some(""), Some(default)) => Ok(default),
            (Some(value), _) => Ok(value),
            (None, None) => Err(format!(
                "the variable `{name}` is not set; set it, or write `${{{name}:-default}}`"
            )),
        }
    }
}

/// Makes `text` come through [`Variables::expand`] unchanged.
pub(crate) fn escape(text: &str) -> String {
    text.replace("${", "$${")
}
