//! What a file declares, in a form in which only real changes differ.

use std::collections::BTreeMap;

use metapool_core::{
    AnyResource, KeyInfo, ManagerSettings, Options, Origin, Redeclared, ResourceManager, Settings,
    Value,
};

use crate::plan::{LoaderSettings, Plan};

struct Declared {
    value: Value,
    origin: Origin,
    /// The key's description, if the file lets it change live.
    whitelisted: Option<Box<KeyInfo>>,
}

/// Has no `Debug`, as it holds secrets.
pub(super) struct Snapshot {
    /// By the path of a resource, of a section, or none for the top level; then by key.
    tables: BTreeMap<Vec<String>, BTreeMap<String, Declared>>,
}

/// How a file differs from what is running.
#[derive(Default)]
pub(super) struct Difference {
    pub(super) live: Vec<Redeclared>,
    /// The path of the resource of each of `live`.
    owners: Vec<Vec<String>>,
    pub(super) pending: Vec<String>,
}

impl Difference {
    /// Leaves everything for a restart.
    pub(super) fn postpone(&mut self) {
        let live = self.owners.drain(..).zip(self.live.drain(..));
        self.pending
            .extend(live.map(|(owner, change)| dotted(&owner, &change.key)));
    }
}

fn dotted(owner: &[String], key: &str) -> String {
    owner
        .iter()
        .map(String::as_str)
        .chain([key])
        .collect::<Vec<_>>()
        .join(".")
}

impl Snapshot {
    pub(super) fn of(plan: &Plan) -> Self {
        let mut snapshot = Self {
            tables: BTreeMap::new(),
        };
        snapshot.add(
            plan,
            &[],
            &[ManagerSettings::keys(), LoaderSettings::keys()],
            None,
        );
        for section in &plan.sections {
            snapshot.add(plan, &[section.name().to_owned()], &[], None);
        }
        for resource in &plan.resources {
            let keys = resource
                .managed()
                .tunable()
                .map(|tunable| tunable.keys())
                .unwrap_or_default();
            snapshot.add(
                plan,
                &plan.paths[resource.managed().name()],
                &[keys, Options::keys()],
                Some(resource),
            );
        }
        snapshot
    }

    fn add(
        &mut self,
        plan: &Plan,
        path: &[String],
        keys: &[&[KeyInfo]],
        resource: Option<&AnyResource>,
    ) {
        let keys = || keys.iter().copied().flatten();
        let mut table = BTreeMap::new();
        let mut insert = |key: &str, value, origin| {
            let listed = resource.is_some_and(|it| it.options().tunable.get(key).is_some());
            let whitelisted = keys()
                .find(|info| listed && info.name == key)
                .cloned()
                .map(Box::new);
            table.insert(
                key.to_owned(),
                Declared {
                    value,
                    origin,
                    whitelisted,
                },
            );
        };
        keys().for_each(|info| insert(&info.name, info.default.clone(), Origin::Default));
        for (key, value) in plan.document.table(path).into_iter().flatten() {
            let info = keys().find(|info| info.name == *key);
            if info.is_none() && path.is_empty() {
                continue;
            }
            // The standard form of other values may hide part of them, as that of a secret does.
            let exact = info.filter(|info| {
                !info.secret
                    && (info.live || info.default.is_boolean() || info.magnitude(value).is_some())
            });
            let value = exact
                .and_then(|info| info.normalize(value).ok())
                .unwrap_or_else(|| value.clone());
            insert(
                key,
                value,
                plan.document
                    .origin(&[path, std::slice::from_ref(key)].concat()),
            );
        }
        self.tables.insert(path.to_vec(), table);
    }

    pub(super) fn compare(&self, edited: &Self, manager: &ResourceManager) -> Difference {
        let mut difference = Difference::default();
        let gone = self
            .tables
            .keys()
            .filter(|path| !edited.tables.contains_key(*path));
        difference.pending.extend(gone.map(|path| path.join(".")));
        for (path, after) in &edited.tables {
            let Some(before) = self.tables.get(path) else {
                difference.pending.push(path.join("."));
                continue;
            };
            let gone = before.keys().filter(|key| !after.contains_key(*key));
            difference.pending.extend(gone.map(|key| dotted(path, key)));
            for (key, new) in after {
                if before.get(key).is_some_and(|old| old.value == new.value) {
                    continue;
                }
                match path.last().filter(|name| admits(manager, name, key, new)) {
                    Some(name) => {
                        let (value, origin) = (new.value.clone(), new.origin);
                        difference.live.push(Redeclared {
                            resource: name.clone(),
                            key: key.clone(),
                            value,
                            origin,
                        });
                        difference.owners.push(path.clone());
                    }
                    None => difference.pending.push(dotted(path, key)),
                }
            }
        }
        difference
    }

    /// Takes over the live part of `difference`. What is pending goes on differing.
    pub(super) fn absorb(&mut self, difference: &Difference) {
        for (owner, change) in difference.owners.iter().zip(&difference.live) {
            if let Some(declared) = self
                .tables
                .get_mut(owner)
                .and_then(|table| table.get_mut(&change.key))
            {
                declared.value.clone_from(&change.value);
            }
        }
    }
}

/// Whether the whitelist that is in force, which only a restart changes, lets the value through.
fn admits(manager: &ResourceManager, name: &str, key: &str, new: &Declared) -> bool {
    let (Some(info), Ok(resource)) = (&new.whitelisted, manager.resource(name)) else {
        return false;
    };
    resource.options().tunable.get(key).is_some_and(|bounds| {
        let place = |value| info.magnitude(value).unwrap_or(f64::INFINITY);
        bounds
            .min
            .as_ref()
            .is_none_or(|min| place(&new.value) >= place(min))
            && bounds
                .max
                .as_ref()
                .is_none_or(|max| place(&new.value) <= place(max))
    })
}
