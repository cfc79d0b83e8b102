use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use figment::Figment;
use metapool_core::settings::canonical_key;
use metapool_core::{ConfigError, Error, ResourceFactory, ResourceManager, Settings, Value};

use crate::document::Document;
use crate::plan::{Plan, Unknown};
use crate::registry::{Registry, Section};
use crate::source::{Source, Text};
use crate::variables::Variables;
use crate::{Format, reload};

/// Builds a [`ResourceManager`] from declarations.
///
/// Later sources override earlier ones, key by key, and `METAPOOL__` variables override them all.
#[derive(Clone)]
#[must_use = "a loader does nothing until `load` is called"]
pub struct Loader {
    pub(crate) sources: Vec<Source>,
    registry: Registry,
    variables: Variables,
}

impl Loader {
    /// A loader with no source and no types, and with the process's environment as it is now.
    pub fn new() -> Self {
        Self {
            sources: Vec::new(),
            registry: Registry::default(),
            variables: Variables::new(std::env::vars_os()),
        }
    }

    /// Adds a file, which must exist and end in `.yaml`, `.yml` or `.toml`.
    pub fn file(mut self, path: impl Into<PathBuf>) -> Self {
        self.sources.push(Source::file(path.into()));
        self
    }

    /// Adds the contents of a file, such as one that is compiled in.
    pub fn text(mut self, format: Format, text: impl Into<String>) -> Self {
        self.sources.push(Source::Text(format, text.into().into()));
        self
    }

    /// Adds the `metapool` section of the application's own `Figment`.
    ///
    /// Its providers have already guessed the type of each value and dropped duplicate keys, and it
    /// is not read again on a reload. Prefer [`file`](Self::file) where there is one.
    pub fn figment(mut self, figment: Figment) -> Self {
        self.sources.push(Source::Figment(Arc::new(figment)));
        self
    }

    /// Adds a type of resource, in place of any earlier factory of that type.
    pub fn factory(mut self, factory: impl ResourceFactory) -> Self {
        self.registry
            .factories
            .insert(canonical_key(factory.resource_type()), Arc::new(factory));
        self
    }

    /// Supplies the maker of the pool that is declared as `objects.NAME`.
    pub fn object(mut self, name: impl Into<String>, maker: impl ResourceFactory) -> Self {
        self.registry.objects.insert(name.into(), Arc::new(maker));
        self
    }

    /// Adds a section that configures the control plane, such as `admin`.
    ///
    /// If the section is present, `install` is given its validated settings and the new manager, to
    /// [`attach`](ResourceManager::attach) a service. Like a factory, it must not connect or spawn:
    /// a check and a reload call it too, with a manager that is never started.
    pub fn section<S: Settings>(
        mut self,
        name: &str,
        install: impl Fn(S, &ResourceManager) -> Result<(), Error> + Send + Sync + 'static,
    ) -> Self {
        self.registry
            .sections
            .insert(canonical_key(name), Section::new(install));
        self
    }

    /// Calls `attach` with every manager that is loaded, for a service that has no section.
    ///
    /// As with a [`section`](Self::section), a check and a reload call it too.
    pub fn service(
        mut self,
        attach: impl Fn(&ResourceManager) -> Result<(), Error> + Send + Sync + 'static,
    ) -> Self {
        self.registry.services.push(Arc::new(attach));
        self
    }

    /// Uses these variables in place of the process's environment.
    pub fn environment<K: Into<OsString>, V: Into<OsString>>(
        mut self,
        variables: impl IntoIterator<Item = (K, V)>,
    ) -> Self {
        self.variables = Variables::new(
            variables
                .into_iter()
                .map(|(name, value)| (name.into(), value.into())),
        );
        self
    }

    /// Validates and builds everything that is declared. Nothing connects or spawns before
    /// [`start`](ResourceManager::start), and more resources may be registered until then.
    ///
    /// # Errors
    ///
    /// [`Error::Config`], with every problem that was found. A dependency on a name that is not
    /// declared is left for `start` to judge, as code may yet register it.
    pub fn load(&self) -> Result<ResourceManager, Error> {
        let texts = self.read();
        let mut plan = self.plan(&texts, Unknown::Refuse)?;
        let reloader = reload::service(self, texts, &plan)?;
        let manager = self.assemble(&mut plan)?;
        plan.check_links(&manager)?;
        manager.attach(reloader)?;
        Ok(manager)
    }

    /// The JSON Schema of a file, with the types and sections that this loader has been given.
    pub fn schema(&self) -> Value {
        self.registry.schema()
    }

    pub(crate) fn read(&self) -> Vec<Text> {
        self.sources.iter().map(Source::read).collect()
    }

    pub(crate) fn plan(&self, texts: &[Text], unknown: Unknown) -> Result<Plan, ConfigError> {
        let (mut layers, mut problems) = (Vec::new(), Vec::new());
        for (source, text) in self.sources.iter().zip(texts) {
            match source.layer(text) {
                Ok(layer) => layers.push(layer),
                Err(problem) => problems.push(problem),
            }
        }
        // With a whole source missing, the others would only give misleading errors.
        ConfigError::check(problems.drain(..))?;
        let document = Document::new(layers, &self.variables, &mut problems);
        Plan::new(document, &self.registry, unknown, problems)
    }

    /// Moves the plan's resources into a new manager.
    pub(crate) fn assemble(&self, plan: &mut Plan) -> Result<ResourceManager, Error> {
        let manager = ResourceManager::with_settings(plan.manager.clone())?;
        plan.resources
            .drain(..)
            .try_for_each(|resource| manager.register_any(resource))?;
        for section in &plan.sections {
            (self.registry.sections[section.name()].install)(section, &manager).map_err(
                |error| match error {
                    Error::Config(error) => plan.place(&[section.name().to_owned()], error).into(),
                    other => other,
                },
            )?;
        }
        for attach in &self.registry.services {
            attach(&manager)?;
        }
        Ok(manager)
    }
}

impl Default for Loader {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Loader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loader")
            .field(
                "sources",
                &self.sources.iter().map(Source::name).collect::<Vec<_>>(),
            )
            .field("types", &self.registry.factories.keys())
            .finish_non_exhaustive()
    }
}
