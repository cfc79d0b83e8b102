//! From the merged tree to what it declares.

use std::collections::HashMap;

use metapool_core::settings::unknown_key;
use metapool_core::{
    AnyResource, ConfigError, Declaration, Error, KeyInfo, ManagerSettings, Problem,
    ResourceFactory, ResourceManager, Settings, Value, Values, settings,
};

use crate::check::{StandIn, Unchecked};
use crate::document::Document;
use crate::problem::{MOST_PROBLEMS, nearest};
use crate::registry::Registry;
use crate::shape::{OBJECT, RESOURCES, TYPE_SECTIONS, type_section};

settings! {
    /// The loader's own keys.
    pub(crate) struct LoaderSettings {
        /// Apply edits of the file to the running service.
        watch: bool = false;
    }
}

/// What to do about a type or an object pool that has no factory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Unknown {
    Refuse,
    List,
}

/// Everything that a document declares, built but not registered.
#[derive(Default)]
pub(crate) struct Plan {
    pub(crate) document: Document,
    pub(crate) manager: ManagerSettings,
    pub(crate) loader: LoaderSettings,
    pub(crate) sections: Vec<Declaration>,
    pub(crate) resources: Vec<AnyResource>,
    pub(crate) unchecked: Vec<Unchecked>,
    /// Each resource's path in the document, by name.
    pub(crate) paths: HashMap<String, Vec<String>>,
}

impl Plan {
    /// `problems` are those already found in `document`.
    pub(crate) fn new(
        document: Document,
        registry: &Registry,
        unknown: Unknown,
        problems: Vec<Problem>,
    ) -> Result<Self, ConfigError> {
        if problems.len() >= MOST_PROBLEMS {
            // Not every unread value is known, so judging the rest would mislead.
            return ConfigError::check(problems).map(|()| Self::default());
        }
        let mut planner = Planner {
            document: &document,
            registry,
            unknown,
            plan: Self::default(),
            problems,
        };
        let known = planner.problems.len();
        document
            .values
            .iter()
            .for_each(|(key, value)| planner.top(key, value));
        for error in planner.plan.manager.errors() {
            planner.refuse(&[error.key], error.message);
        }
        // A value that could not be read has already been reported, and is not judged as well.
        let later = planner.problems.split_off(known);
        let unread: std::collections::HashSet<_> =
            planner.problems.iter().map(|it| it.path.clone()).collect();
        let fresh =
            |it: &Problem| !(1..=it.path.len()).any(|length| unread.contains(&it.path[..length]));
        ConfigError::check(
            planner
                .problems
                .into_iter()
                .chain(later.into_iter().filter(fresh))
                .take(MOST_PROBLEMS),
        )?;
        let plan = planner.plan;
        Ok(Self { document, ..plan })
    }

    pub(crate) fn place(&self, path: &[String], error: ConfigError) -> ConfigError {
        ConfigError::check(self.document.place_all(path, &error))
            .err()
            .unwrap_or(error)
    }

    /// Refuses the dependencies in `manager` that no resource registered later could put right.
    pub(crate) fn check_links(&self, manager: &ResourceManager) -> Result<(), Error> {
        match manager.start_order() {
            Err(Error::Dependency { cause, .. }) if matches!(*cause, Error::NotFound { .. }) => {
                Ok(())
            }
            outcome => outcome.map(drop).map_err(|error| self.place_link(error)),
        }
    }

    /// Gives an error about dependencies the place of the resource that it concerns.
    pub(crate) fn place_link(&self, error: Error) -> Error {
        let (name, message) = match &error {
            Error::Dependency { name, cause } => {
                (Some(name), format!("has a bad dependency: {cause}"))
            }
            Error::Cycle(names) => (names.first(), error.to_string()),
            Error::Config(inner) => {
                let name = inner.problems()[0].path.first();
                return match name.and_then(|name| self.paths.get(name)) {
                    Some(path) => self.place(path, inner.clone()).into(),
                    None => error,
                };
            }
            _ => return error,
        };
        let path = name.and_then(|name| self.paths.get(name));
        ConfigError::from(
            self.document
                .problem(path.map_or(&[], Vec::as_slice), message),
        )
        .into()
    }
}

struct Planner<'a> {
    document: &'a Document,
    registry: &'a Registry,
    unknown: Unknown,
    plan: Plan,
    problems: Vec<Problem>,
}

impl Planner<'_> {
    fn refuse(&mut self, path: &[String], message: impl Into<String>) {
        self.problems.push(self.document.problem(path, message));
    }

    fn refuse_within(&mut self, path: &[String], error: ConfigError) {
        self.problems.extend(self.document.place_all(path, &error));
    }

    /// The entries of the table at `path`, each with its own path.
    fn entries<'v>(
        &mut self,
        path: &[String],
        value: &'v Value,
        of: &str,
    ) -> Vec<(Vec<String>, &'v str, &'v Value)> {
        if !value.is_object() && !value.is_null() {
            self.refuse(path, format!("expected a table of {of}"));
        }
        let entries = value.as_object().into_iter().flat_map(Values::iter);
        entries
            .map(|(key, value)| ([path, std::slice::from_ref(key)].concat(), &**key, value))
            .collect()
    }

    fn top(&mut self, key: &str, value: &Value) {
        let path = [key.to_owned()];
        let among = |keys: &[KeyInfo]| keys.iter().any(|info| info.name == key);
        let outcome = if let Some(section) = type_section(key) {
            return self.resources(&path, section.resource_type, value);
        } else if key == RESOURCES {
            for (path, resource_type, value) in self.entries(&path, value, "types") {
                self.resources(&path, resource_type, value);
            }
            return;
        } else if let Some(section) = self.registry.sections.get(key) {
            let declaration = self.declaration(&path, key, value);
            match (section.check)(&declaration) {
                Ok(()) => self.plan.sections.push(declaration),
                Err(error) => self.refuse_within(&path, error),
            }
            return;
        } else if among(ManagerSettings::keys()) {
            self.plan.manager.set(key, value)
        } else if among(LoaderSettings::keys()) {
            self.plan.loader.set(key, value)
        } else if key == "admin" {
            return self.refuse(
                &path,
                "this section needs the `admin` feature of the `metapool` crate",
            );
        } else {
            let settings = ManagerSettings::keys()
                .iter()
                .chain(LoaderSettings::keys())
                .map(|info| &*info.name);
            let sections = TYPE_SECTIONS
                .iter()
                .map(|section| section.name)
                .chain([RESOURCES]);
            Err(unknown_key(
                key,
                settings
                    .chain(sections)
                    .chain(self.registry.sections.keys().map(String::as_str)),
            ))
        };
        if let Err(error) = outcome {
            self.refuse(&path, error.message);
        }
    }

    fn resources(&mut self, path: &[String], resource_type: &str, value: &Value) {
        for (path, name, value) in self.entries(path, value, "resources by name") {
            if self.problems.len() >= MOST_PROBLEMS {
                return;
            }
            if let Some(first) = self.plan.paths.insert(name.to_owned(), path.clone()) {
                self.refuse(&path, format!("`{}` has the same name", first.join(".")));
                continue;
            }
            let problems = self.problems.len();
            let declaration = self.declaration(&path, name, value);
            if self.problems.len() > problems {
                continue;
            }
            let factory = self.registry.factory(resource_type, name);
            match factory
                .or_else(|| self.stand_in(&path, resource_type, name))
                .map(|it| declaration.build(it))
            {
                Some(Ok(resource)) => self.plan.resources.push(resource),
                Some(Err(error)) => self.refuse_within(&path, error),
                None => {}
            }
        }
    }

    /// For a resource without a factory: a stand-in if it may go unchecked, or else an error.
    fn stand_in(
        &mut self,
        path: &[String],
        resource_type: &str,
        name: &str,
    ) -> Option<&'static dyn ResourceFactory> {
        let built_in = TYPE_SECTIONS
            .iter()
            .find(|section| section.resource_type == resource_type);
        let message = match built_in {
            Some(section) if resource_type != OBJECT => {
                format!(
                    "this type needs the {} feature of the `metapool` crate",
                    section.features
                )
            }
            _ if self.unknown == Unknown::List => {
                let unchecked = Unchecked {
                    name: name.to_owned(),
                    resource_type: resource_type.to_owned(),
                };
                self.plan.unchecked.push(unchecked);
                return Some(&StandIn);
            }
            Some(section) => format!(
                "code must supply this pool's maker with `Loader::object`, using the {} feature of the `metapool` crate{}",
                section.features,
                nearest(name, self.registry.objects.keys().map(String::as_str)),
            ),
            None => format!(
                "no factory builds the type `{resource_type}`; give one to `Loader::factory`{}",
                nearest(
                    resource_type,
                    self.registry.factories.keys().map(String::as_str)
                ),
            ),
        };
        self.refuse(path, message);
        None
    }

    fn declaration(&mut self, path: &[String], name: &str, value: &Value) -> Declaration {
        let mut declaration = Declaration::new(name);
        for (path, key, value) in self.entries(path, value, "settings") {
            declaration.insert(key, value.clone(), self.document.origin(&path));
        }
        declaration
    }
}
