//! The layers merged into one tree, which still knows where each key was written.

use figment::Figment;
use figment::providers::Serialized;
use metapool_core::{ConfigError, Origin, Problem, Value, Values};

use crate::layer::{Layer, Place, environment};
use crate::problem::{MOST_PROBLEMS, problem};
use crate::variables::Variables;

#[derive(Default)]
pub(crate) struct Document {
    pub(crate) values: Values,
    /// Lowest first. Their values have been moved out.
    layers: Vec<Layer>,
}

impl Document {
    /// Merges `layers` under the environment's overrides, then fills in variables. So a variable
    /// in a value that is overridden need not be set.
    pub(crate) fn new(
        layers: Vec<Layer>,
        variables: &Variables,
        problems: &mut Vec<Problem>,
    ) -> Self {
        let mut document = Self::default();
        layers
            .into_iter()
            .for_each(|layer| document.merge(layer, problems));
        document.merge(
            environment::overrides(variables, &document.values),
            problems,
        );

        let mut values = std::mem::take(&mut document.values);
        document.expand_table(&mut values, variables, &mut Vec::new(), problems);
        Self { values, ..document }
    }

    fn merge(&mut self, mut layer: Layer, problems: &mut Vec<Problem>) {
        problems.append(&mut layer.problems);
        let mut values = std::mem::take(&mut layer.values);
        // An empty section, such as `admin:`, takes nothing away from the layers below it.
        values.retain(|key, value| {
            !(value.is_null() && self.values.get(key).is_some_and(Value::is_object))
        });
        if self.values.is_empty() {
            self.values = values;
        } else if !values.is_empty() {
            match Figment::from(Serialized::defaults(&self.values))
                .merge(Serialized::defaults(values))
                .extract()
            {
                Ok(merged) => self.values = merged,
                Err(_) => problems.push(problem(None, &[], "the sources could not be merged")),
            }
        }
        self.layers.push(layer);
    }

    fn expand_table(
        &self,
        table: &mut Values,
        variables: &Variables,
        path: &mut Vec<String>,
        problems: &mut Vec<Problem>,
    ) {
        for (key, value) in table {
            path.push(key.clone());
            self.expand(value, variables, path, problems);
            path.pop();
        }
    }

    fn expand(
        &self,
        value: &mut Value,
        variables: &Variables,
        path: &mut Vec<String>,
        problems: &mut Vec<Problem>,
    ) {
        match value {
            Value::String(text) => match variables.expand(text) {
                Ok(expanded) => *text = expanded,
                Err(_) if problems.len() >= MOST_PROBLEMS => {}
                Err(message) => problems.push(self.problem(path, message)),
            },
            Value::Array(items) => items
                .iter_mut()
                .for_each(|item| self.expand(item, variables, path, problems)),
            Value::Object(table) => self.expand_table(table, variables, path, problems),
            _ => {}
        }
    }

    /// Where the key at `path` was written or, if it was not, the closest table around it.
    fn place(&self, path: &[String]) -> Option<&Place> {
        let at = |length: usize| {
            self.layers
                .iter()
                .filter_map(move |layer| layer.places.get(&path[..length]))
        };
        // A value comes from the last layer that has it; a table is declared by the first.
        at(path.len())
            .next_back()
            .or_else(|| (0..path.len()).rev().find_map(|length| at(length).next()))
    }

    pub(crate) fn table(&self, path: &[String]) -> Option<&Values> {
        path.iter()
            .try_fold(&self.values, |table, key| table.get(key)?.as_object())
    }

    /// Places the problems of the declaration at `path`, whose own paths start with its name.
    pub(crate) fn place_all(&self, path: &[String], error: &ConfigError) -> Vec<Problem> {
        let placed = error.problems().iter().map(|problem| {
            let inner = problem
                .path
                .strip_prefix(&path[path.len() - 1..])
                .unwrap_or(&problem.path);
            self.problem(&[path, inner].concat(), &problem.message)
        });
        placed.collect()
    }

    pub(crate) fn origin(&self, path: &[String]) -> Origin {
        self.place(path).map_or(Origin::File, |place| place.origin)
    }

    pub(crate) fn problem(&self, path: &[String], message: impl Into<String>) -> Problem {
        problem(self.place(path).map(Place::describe), path, message)
    }
}
