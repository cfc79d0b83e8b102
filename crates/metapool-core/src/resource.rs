//! What the manager governs, and the package in which a builder hands it over.

use std::any::{Any, type_name};
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use crate::capability::{
    Capacity, ConcurrencyLimiter, DistributedLock, Finding, Holder, LockBackend, ManagedExecutor,
    Occupy, RateLimiter, Refresh,
};
use crate::{
    ConfigError, Error, KeyInfo, Links, ManagedLifecycle, MetricsSource, Options, Origin, Problem,
    Settings, Tunable, Values,
};

const LONGEST_NAME: usize = 128;

/// A resource's place in the start order. Work drains before what it uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Tier {
    /// Pools and clients.
    Backend,
    /// Locks and limiters.
    Limiter,
    /// Executors.
    Executor,
    /// Timers.
    Timer,
    /// Servers, and anything else that brings work in.
    Server,
}

/// A resource as the manager and its tools see it. Users see its handle instead.
///
/// Only the first two methods are required. Each of the others offers a capability, and is
/// overridden by a resource that really has it.
pub trait ManagedResource: ManagedLifecycle + MetricsSource + Any {
    /// Its name, unique in the manager.
    fn name(&self) -> &str;

    /// Its type, as in the `metapool.type` label: `datasource`, `rate-limiter`.
    fn resource_type(&self) -> &str;

    /// Its place in the start order.
    fn tier(&self) -> Tier {
        Tier::Backend
    }

    /// Finds the other resources that it names. Each becomes a dependency.
    ///
    /// It does no I/O, and may be called more than once before `start`.
    fn link(&self, links: &mut Links<'_>) -> Result<(), Error> {
        let _ = links;
        Ok(())
    }

    /// Its settings.
    fn tunable(&self) -> Option<&dyn Tunable> {
        None
    }

    /// Its limited capacity. The manager publishes the `resource.*` metrics from it.
    fn capacity(&self) -> Option<&dyn Capacity> {
        None
    }

    /// Who holds a part of it. Override it if the resource has holders but no limit.
    fn holders(&self) -> Vec<Holder> {
        self.capacity().map(Capacity::holders).unwrap_or_default()
    }

    /// A way to take a slot without knowing the resource's type.
    fn occupy(&self) -> Option<&dyn Occupy> {
        None
    }

    /// A way to replace its connections.
    fn refresh(&self) -> Option<&dyn Refresh> {
        None
    }

    /// The resource as a rate limiter.
    fn rate_limiter(&self) -> Option<Arc<dyn RateLimiter>> {
        None
    }

    /// The resource as a lock service.
    fn lock(&self) -> Option<Arc<dyn DistributedLock>> {
        None
    }

    /// The resource as a place to keep locks.
    fn lock_backend(&self) -> Option<Arc<dyn LockBackend>> {
        None
    }

    /// The resource as a concurrency limiter.
    fn concurrency_limiter(&self) -> Option<Arc<dyn ConcurrencyLimiter>> {
        None
    }

    /// The resource as an executor.
    fn executor(&self) -> Option<Arc<dyn ManagedExecutor>> {
        None
    }

    /// What it has found wrong with the service, from memory.
    fn findings(&self) -> Vec<Finding> {
        Vec::new()
    }

    /// Whether, as an attached service, it acts on keys with [`Auto`](crate::Auto). A manager
    /// refuses such a key unless one of its services does.
    fn steers(&self) -> bool {
        false
    }
}

/// A built resource, ready for [`register`](crate::ResourceManager::register), which returns its
/// handle `H`.
#[must_use = "a resource does nothing until it is registered with a manager"]
pub struct Resource<H> {
    pub(crate) any: AnyResource,
    pub(crate) handle: H,
}

impl<H: Clone + Send + Sync + 'static> Resource<H> {
    /// Joins the managed side of a resource to its handle and its options.
    ///
    /// # Errors
    ///
    /// The name is not usable, an option is out of range, or the whitelist does not fit the
    /// resource's settings.
    pub fn new(
        managed: impl ManagedResource,
        handle: H,
        mut options: Options,
    ) -> Result<Self, ConfigError> {
        let name = managed.name();
        check_name(name)?;
        options.validate(name)?;
        let (keys, declared) = managed
            .tunable()
            .map_or((&[][..], Values::new()), |it| (it.keys(), it.values()));
        let errors =
            options
                .tunable
                .resolve(keys, &declared, managed.capacity().map(Capacity::key));
        ConfigError::check(
            errors
                .iter()
                .map(|error| Problem::new([name, "tunable", &error.key], &error.message)),
        )?;
        let any = AnyResource {
            managed: Arc::new(managed),
            handle: Box::new(handle.clone()),
            handle_type: type_name::<H>(),
            options,
            origins: None,
        };
        Ok(Self { any, handle })
    }

    /// The handle. It refuses work until the resource has started.
    pub fn handle(&self) -> &H {
        &self.handle
    }
}

/// A [`Resource`] whose handle type is erased, as a [`ResourceFactory`](crate::ResourceFactory) returns it.
#[must_use = "a resource does nothing until it is registered with a manager"]
pub struct AnyResource {
    pub(crate) managed: Arc<dyn ManagedResource>,
    handle: Box<dyn Any + Send + Sync>,
    handle_type: &'static str,
    pub(crate) options: Options,
    /// Where each declared value came from; `None` for a resource that was made in code.
    pub(crate) origins: Option<BTreeMap<String, Origin>>,
}

impl AnyResource {
    /// The managed side.
    pub fn managed(&self) -> &dyn ManagedResource {
        &*self.managed
    }

    /// The keys that every resource takes, with the whitelist's bounds resolved.
    pub fn options(&self) -> &Options {
        &self.options
    }

    pub(crate) fn keys(&self) -> &[KeyInfo] {
        self.managed
            .tunable()
            .map(Tunable::keys)
            .unwrap_or_default()
    }

    pub(crate) fn handle<H: Clone + 'static>(&self) -> Result<H, Error> {
        self.handle
            .downcast_ref()
            .cloned()
            .ok_or_else(|| Error::WrongType {
                name: self.managed.name().to_owned(),
                wanted: format!("a `{}`", type_name::<H>()),
                found: format!("a `{}`", self.handle_type),
            })
    }

    pub(crate) fn capability<'a, T>(
        &'a self,
        wanted: &str,
        get: impl FnOnce(&'a dyn ManagedResource) -> Option<T>,
    ) -> Result<T, Error> {
        get(&*self.managed).ok_or_else(|| Error::WrongType {
            name: self.managed.name().to_owned(),
            wanted: wanted.to_owned(),
            found: format!("of type `{}`", self.managed.resource_type()),
        })
    }
}

impl<H> From<Resource<H>> for AnyResource {
    fn from(resource: Resource<H>) -> Self {
        resource.any
    }
}

impl fmt::Debug for AnyResource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Resource")
            .field("name", &self.managed.name())
            .field("type", &self.managed.resource_type())
            .finish_non_exhaustive()
    }
}

impl<H> fmt::Debug for Resource<H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.any.fmt(f)
    }
}

/// A name appears in URLs, labels and logs, and has to survive all three.
fn check_name(name: &str) -> Result<(), ConfigError> {
    let message = if name.trim().is_empty() || name == "." || name == ".." {
        "a resource needs a name".to_owned()
    } else if name.len() > LONGEST_NAME {
        format!("a name may be at most {LONGEST_NAME} bytes long")
    } else if name.chars().any(|c| c.is_control() || c == '/') {
        "a name may not contain `/` or a control character".to_owned()
    } else {
        return Ok(());
    };
    Err(Problem::new(
        [name.chars().take(LONGEST_NAME).collect::<String>()],
        message,
    )
    .into())
}
