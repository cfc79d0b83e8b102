//! The types and sections that a loader has been told of.

use std::collections::BTreeMap;
use std::sync::Arc;

use metapool_core::settings::{KeyInfo, object_schema};
use metapool_core::{
    ConfigError, Declaration, Error, ManagerSettings, Options, ResourceFactory, ResourceManager,
    Settings, Value, Values,
};
use serde_json::json;

use crate::plan::LoaderSettings;
use crate::shape::{OBJECT, RESOURCES, ROOT, TYPE_SECTIONS};

type Install = dyn Fn(&Declaration, &ResourceManager) -> Result<(), Error> + Send + Sync;
type Attach = dyn Fn(&ResourceManager) -> Result<(), Error> + Send + Sync;

/// A section that configures the control plane rather than resources.
#[derive(Clone)]
pub(crate) struct Section {
    keys: &'static [KeyInfo],
    pub(crate) check: fn(&Declaration) -> Result<(), ConfigError>,
    pub(crate) install: Arc<Install>,
}

impl Section {
    pub(crate) fn new<S: Settings>(
        install: impl Fn(S, &ResourceManager) -> Result<(), Error> + Send + Sync + 'static,
    ) -> Self {
        Self {
            keys: S::keys(),
            check: |declaration| parse::<S>(declaration).map(drop),
            install: Arc::new(move |declaration, manager| install(parse(declaration)?, manager)),
        }
    }
}

/// Unlike a resource, a section takes no keys but its own.
fn parse<S: Settings>(declaration: &Declaration) -> Result<S, ConfigError> {
    let mut settings = S::default();
    let errors = declaration
        .iter()
        .filter_map(|(key, value, _)| settings.set(key, value).err());
    ConfigError::check(errors.map(|error| error.within(declaration.name())))?;
    settings.validate(declaration.name())?;
    Ok(settings)
}

#[derive(Clone, Default)]
pub(crate) struct Registry {
    /// By type.
    pub(crate) factories: BTreeMap<String, Arc<dyn ResourceFactory>>,
    /// By the name of the pool.
    pub(crate) objects: BTreeMap<String, Arc<dyn ResourceFactory>>,
    pub(crate) sections: BTreeMap<String, Section>,
    pub(crate) services: Vec<Arc<Attach>>,
}

impl Registry {
    pub(crate) fn factory(&self, resource_type: &str, name: &str) -> Option<&dyn ResourceFactory> {
        let maker = self.objects.get(name).filter(|_| resource_type == OBJECT);
        maker
            .or_else(|| self.factories.get(resource_type))
            .map(Arc::as_ref)
    }

    pub(crate) fn schema(&self) -> Value {
        let mut section =
            object_schema(ManagerSettings::keys().iter().chain(LoaderSettings::keys()));
        let mut add = |key: &str, schema| both_spellings(&mut section["properties"], key, schema);
        for (name, section) in &self.sections {
            add(name, object_schema(section.keys));
        }
        for section in &TYPE_SECTIONS {
            add(section.name, self.named(section.resource_type));
        }
        let mut types = json!({});
        for resource_type in self.factories.keys() {
            if !TYPE_SECTIONS
                .iter()
                .any(|section| section.resource_type == resource_type)
            {
                both_spellings(&mut types, resource_type, self.named(resource_type));
            }
        }
        add(RESOURCES, table(types, self.named("")));
        json!({
            "$schema": "http://json-schema.org/draft-07/schema#",
            "title": "metapool configuration",
            "type": "object",
            "required": [ROOT],
            "properties": { ROOT: section },
        })
    }

    /// The schema of a table of resources of one type, by name.
    fn named(&self, resource_type: &str) -> Value {
        let makers = self.objects.iter().filter(|_| resource_type == OBJECT);
        let makers: Values = makers
            .map(|(name, maker)| (name.clone(), resource(Some(&**maker))))
            .collect();
        table(
            makers.into(),
            resource(self.factories.get(resource_type).map(Arc::as_ref)),
        )
    }
}

/// Without a factory, only the keys that every resource takes are known, and others are allowed.
fn resource(factory: Option<&dyn ResourceFactory>) -> Value {
    let keys = factory.map(ResourceFactory::keys).unwrap_or_default();
    let mut schema = object_schema(keys.iter().chain(Options::keys()));
    schema["additionalProperties"] = keys.is_empty().into();
    schema
}

fn table(known: Value, others: Value) -> Value {
    json!({ "type": ["object", "null"], "properties": known, "additionalProperties": others })
}

fn both_spellings(properties: &mut Value, key: &str, schema: Value) {
    properties[key.replace('-', "_")] = schema.clone();
    properties[key] = schema;
}
