//! What each key of a resource was declared as, and the tunes that lie over that.
//!
//! A tune that may be undone is a layer over what was there. Undoing it removes the layer, wherever
//! it now lies: a later change is not overwritten, and an expired value never comes back.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use crate::{AnyResource, Origin, TunableKey, Value, Values};

/// One setting of one resource.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Setting {
    /// The key.
    pub key: String,
    /// What it means.
    pub doc: String,
    /// The value in force; masked if it is a secret.
    pub value: Value,
    /// The value that a restart would give.
    pub declared: Value,
    /// Where the value in force came from.
    pub origin: Origin,
    /// Its bounds, if it is whitelisted.
    pub tunable: Option<TunableKey>,
    /// How long until the value in force is undone, if it has a `ttl`.
    pub expires_in: Option<Duration>,
}

#[derive(Clone)]
pub(super) struct Layer {
    /// The version that the tune produced.
    pub(super) id: u64,
    pub(super) value: Value,
    pub(super) origin: Origin,
    pub(super) expires: Option<Instant>,
    pub(super) guarded: bool,
}

#[derive(Clone)]
pub(super) struct Stack {
    pub(super) declared: (Value, Origin),
    pub(super) layers: Vec<Layer>,
}

impl Stack {
    pub(super) fn top(&self) -> (&Value, Origin) {
        self.layers
            .last()
            .map_or((&self.declared.0, self.declared.1), |layer| {
                (&layer.value, layer.origin)
            })
    }

    /// Drops the layers that a later one will outlast.
    pub(super) fn compact(&mut self) {
        let lasts = |layer: &Layer| (layer.expires.is_none(), layer.expires);
        let mut longest_above = None;
        self.layers.reverse();
        self.layers.retain(|layer| {
            let visible = longest_above < Some(lasts(layer));
            if visible && !layer.guarded {
                longest_above = Some(lasts(layer));
            }
            visible
        });
        self.layers.reverse();
    }
}

pub(crate) struct Ledger {
    pub(crate) version: u64,
    pub(super) keys: BTreeMap<String, Stack>,
}

impl Ledger {
    pub(crate) fn new(resource: &AnyResource) -> Self {
        let mut keys = BTreeMap::new();
        if let Some(tunable) = resource.managed.tunable() {
            let mut values = tunable.values();
            for info in tunable.keys() {
                let value = values.remove(&info.name).unwrap_or_default();
                let given = resource
                    .origins
                    .as_ref()
                    .and_then(|origins| origins.get(&info.name))
                    .copied();
                let origin = given.unwrap_or(if value == info.default {
                    Origin::Default
                } else {
                    Origin::Code
                });
                keys.insert(
                    info.name.clone(),
                    Stack {
                        declared: (value, origin),
                        layers: Vec::new(),
                    },
                );
            }
        }
        Self { version: 0, keys }
    }

    /// Copies of the stacks that `wanted` picks, to be edited and then committed.
    pub(super) fn draft(&self, wanted: impl Fn(&str, &Stack) -> bool) -> Draft {
        Draft(
            self.keys
                .iter()
                .filter(|(key, stack)| wanted(key, stack))
                .map(|(key, stack)| (key.clone(), stack.clone()))
                .collect(),
        )
    }

    pub(crate) fn settings(&self, resource: &AnyResource) -> Vec<Setting> {
        let keys = resource.keys();
        let settings = keys.iter().filter_map(|info| {
            let stack = self.keys.get(&info.name)?;
            let (value, origin) = stack.top();
            let expires = stack.layers.last().and_then(|layer| layer.expires);
            Some(Setting {
                key: info.name.clone(),
                doc: info.doc.clone(),
                value: value.clone(),
                declared: stack.declared.0.clone(),
                origin,
                tunable: resource.options.tunable.get(&info.name).cloned(),
                expires_in: expires.map(|at| at.saturating_duration_since(Instant::now())),
            })
        });
        settings.collect()
    }
}

/// The stacks of some keys as they would be after a change.
pub(super) struct Draft(pub(super) BTreeMap<String, Stack>);

impl Draft {
    /// The values that would be in force.
    pub(super) fn values(&self) -> Values {
        self.0
            .iter()
            .map(|(key, stack)| (key.clone(), stack.top().0.clone()))
            .collect()
    }
}
