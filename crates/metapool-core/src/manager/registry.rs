//! The resources of a manager, by name and in order.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Entry, Links, order};
use crate::{Auto, ConfigError, Error, Problem, State};

const NO_AUTOPILOT: &str = "`auto` needs metapool's `autopilot` feature and, in a manager that is built in code, a call of `autopilot::attach` before `start`";

pub(super) struct Registry {
    pub(super) state: State,
    /// Each resource, with its number in the order of registration.
    by_name: HashMap<Arc<str>, (u64, Arc<Entry>)>,
    registered: u64,
    /// The start order, worked out when it is next needed.
    order: Option<Arc<[Arc<Entry>]>>,
    /// Control-plane services, whose names are apart from those of resources.
    pub(super) services: Vec<Arc<Entry>>,
}

impl Default for Registry {
    fn default() -> Self {
        Self {
            state: State::Created,
            by_name: HashMap::new(),
            registered: 0,
            order: None,
            services: Vec::new(),
        }
    }
}

impl Registry {
    pub(super) fn insert(&mut self, entry: Arc<Entry>) -> Result<(), Error> {
        if self.by_name.contains_key(&entry.name) {
            return Err(Error::Duplicate(entry.name.to_string()));
        }
        self.registered += 1;
        self.by_name
            .insert(entry.name.clone(), (self.registered, entry));
        self.order = None;
        Ok(())
    }

    /// Removes this very entry, and not a later one of the same name.
    pub(super) fn remove(&mut self, entry: &Arc<Entry>) {
        if self
            .by_name
            .get(&entry.name)
            .is_some_and(|(_, current)| Arc::ptr_eq(current, entry))
        {
            self.by_name.remove(&entry.name);
            self.order = None;
        }
    }

    pub(super) fn get(&self, name: &str) -> Result<&Arc<Entry>, Error> {
        self.by_name
            .get(name)
            .map(|(_, entry)| entry)
            .ok_or_else(|| {
                let name: String = name.chars().take(128).collect();
                let scored = self
                    .by_name
                    .keys()
                    .map(|other| (strsim::jaro_winkler(&name, other), other));
                let nearest = scored
                    .filter(|(score, _)| *score > 0.7)
                    .max_by(|a, b| a.0.total_cmp(&b.0));
                Error::NotFound {
                    nearest: nearest.map(|(_, other)| other.to_string()),
                    name,
                }
            })
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.by_name.values().map(|(_, entry)| entry)
    }

    /// Refuses an `auto` that nothing would act on.
    fn check_steered(&self, entry: &Entry) -> Result<(), ConfigError> {
        let steered = || self.services.iter().any(|it| it.resource.managed.steers());
        let keys = entry.resource.options.tunable.iter();
        let ignored = keys.filter(|key| key.auto != Auto::Off && !steered());
        ConfigError::check(
            ignored.map(|key| Problem::new([&*entry.name, "tunable", &key.key], NO_AUTOPILOT)),
        )
    }

    /// Resolves what `entry` depends on: by `depends-on`, by its own links, and by `auto`.
    pub(super) fn link(&self, entry: &Entry) -> Result<(), Error> {
        self.check_steered(entry)?;
        let mut links = Links {
            registry: self,
            found: Vec::new(),
        };
        let named = entry
            .resource
            .options
            .depends_on
            .iter()
            .try_for_each(|name| links.find(name).map(drop));
        named
            .and_then(|()| entry.resource.managed.link(&mut links))
            .map_err(|cause| Error::Dependency {
                name: entry.name.to_string(),
                cause: Box::new(cause),
            })?;
        if links.found.contains(&entry.name) {
            return Err(Error::Cycle(vec![entry.name.to_string(); 2]));
        }
        *entry.dependencies.lock() = links.found;
        Ok(())
    }

    /// Refuses a dependency that is itself still being added, since that could yet fail and leave.
    pub(super) fn check_dependencies_started(&self, entry: &Entry) -> Result<(), Error> {
        let dependencies = entry.dependencies.lock();
        let mut needed = dependencies.iter().filter_map(|name| self.get(name).ok());
        if needed.any(|it| it.resource.options.required && it.state() != State::Running) {
            return Err(Error::Dependency {
                name: entry.name.to_string(),
                cause: Box::new(Error::WrongState(
                    "the resource that it names has not started",
                )),
            });
        }
        Ok(())
    }

    /// Links everything, and returns the start order.
    pub(super) fn resolve(&mut self) -> Result<Arc<[Arc<Entry>]>, Error> {
        let placed = self.placed();
        if self.state == State::Created {
            placed.iter().try_for_each(|entry| self.link(entry))?;
        }
        Ok(self
            .order
            .insert(order::after_dependencies(&placed)?.into())
            .clone())
    }

    /// The start order or, while a cycle makes one impossible, the order without dependencies.
    pub(super) fn order(&mut self) -> Arc<[Arc<Entry>]> {
        if let Some(order) = &self.order {
            return order.clone();
        }
        let placed = self.placed();
        self.order
            .insert(order::after_dependencies(&placed).unwrap_or(placed).into())
            .clone()
    }

    fn placed(&self) -> Vec<Arc<Entry>> {
        let mut entries: Vec<_> = self.by_name.values().collect();
        entries.sort_unstable_by_key(|(number, _)| *number);
        order::by_tier(entries.into_iter().map(|(_, entry)| entry.clone()))
    }
}
