//! Validating without running.

use metapool_core::{
    AnyResource, ConfigError, Declaration, Error, Hook, KeyInfo, Options, ResourceFactory,
    Settings, Tier,
};

use crate::Loader;
use crate::plan::Unknown;

/// What [`Loader::check`] found in a valid configuration.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Checked {
    /// The name of every resource, in start order. One that was not checked counts as a backend.
    pub start_order: Vec<String>,
    /// The resources whose own keys could not be checked, because only the service has their factory.
    pub unchecked: Vec<Unchecked>,
}

/// A resource of a third party's type, or an object pool without its maker.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Unchecked {
    /// Its name.
    pub name: String,
    /// Its type.
    #[serde(rename = "type")]
    pub resource_type: String,
}

impl Loader {
    /// Validates everything, dependencies included, with no I/O to any backend.
    ///
    /// # Errors
    ///
    /// Those of [`load`](Self::load), except that a resource without a factory is only listed, and
    /// that a dependency must be declared.
    pub fn check(&self) -> Result<Checked, Error> {
        let mut plan = self.plan(&self.read(), Unknown::List)?;
        let start_order = self
            .assemble(&mut plan)?
            .start_order()
            .map_err(|error| plan.place_link(error))?;
        Ok(Checked {
            start_order,
            unchecked: plan.unchecked,
        })
    }
}

/// Holds the place of an unchecked resource in the start order.
pub(crate) struct StandIn;

impl ResourceFactory for StandIn {
    fn resource_type(&self) -> &str {
        "unchecked"
    }

    fn keys(&self) -> Vec<KeyInfo> {
        Vec::new()
    }

    fn build(&self, declaration: &Declaration) -> Result<AnyResource, ConfigError> {
        let mut options = Options::default();
        let common = declaration
            .iter()
            .filter(|(key, ..)| Options::keys().iter().any(|info| info.name == *key));
        let errors = common.filter_map(|(key, value, _)| options.set(key, value).err());
        ConfigError::check(errors.map(|error| error.within(declaration.name())))?;
        options.validate(declaration.name())?;
        Ok(Hook::builder(declaration.name())
            .tier(Tier::Backend)
            .depends_on(options.depends_on)
            .build()?
            .into())
    }
}
