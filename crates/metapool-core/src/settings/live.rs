use std::fmt;
use std::sync::Arc;

use tokio::sync::watch;

use super::{KeyInfo, SettingError, Settings, Values};

/// Describes a resource's settings and applies changes to the live ones.
///
/// [`Live`] implements it for any settings struct. The whitelist, bounds, audit and expiry are the
/// manager's job, and the manager never makes two changes at once or one during a stop. It may make
/// one before the resource has started.
pub trait Tunable: Send + Sync {
    /// Every key, live or not.
    fn keys(&self) -> &[KeyInfo];

    /// The current values, with secrets masked.
    fn values(&self) -> Values;

    /// Judges the settings that would result from `changes`, and changes nothing.
    fn validate(&self, changes: &Values) -> Result<(), SettingError>;

    /// Applies all of `changes`, or none. It must not block, nor revoke anything that is held.
    fn apply(&self, changes: &Values) -> Result<(), SettingError>;
}

type Callback<S, T> = Box<dyn Fn(&S) -> T + Send + Sync>;

/// The current settings of a resource.
///
/// Keep it in the [`ManagedResource`](crate::ManagedResource), out of the handle's reach, so that
/// nothing is tuned around the manager.
pub struct Live<S> {
    current: watch::Sender<Arc<S>>,
    check: Callback<S, Result<(), SettingError>>,
    on_change: Callback<S, ()>,
}

impl<S: Settings> Live<S> {
    /// Starts from the declared settings.
    pub fn new(settings: S) -> Self {
        Self {
            current: watch::Sender::new(Arc::new(settings)),
            check: Box::new(|_| Ok(())),
            on_change: Box::new(|_| ()),
        }
    }

    /// Calls `apply` with the new settings after each change, before the tune returns.
    #[must_use]
    pub fn on_change(mut self, apply: impl Fn(&S) + Send + Sync + 'static) -> Self {
        self.on_change = Box::new(apply);
        self
    }

    /// Adds a rule that only this instance knows, such as the size of an adopted pool.
    #[must_use]
    pub fn with_check(
        mut self,
        check: impl Fn(&S) -> Result<(), SettingError> + Send + Sync + 'static,
    ) -> Self {
        self.check = Box::new(check);
        self
    }

    /// The settings now. It takes a lock: hot paths keep a copy, updated from [`on_change`](Self::on_change).
    pub fn get(&self) -> Arc<S> {
        self.current.borrow().clone()
    }

    /// A read-only view, which can also wait for a change.
    pub fn subscribe(&self) -> watch::Receiver<Arc<S>> {
        self.current.subscribe()
    }

    fn changed(&self, changes: &Values) -> Result<S, SettingError> {
        let mut settings = S::clone(&self.get());
        for (key, value) in changes {
            settings.set(key, value)?;
        }
        if let Some(error) = settings.errors().into_iter().next() {
            return Err(error);
        }
        (self.check)(&settings)?;
        Ok(settings)
    }
}

impl<S: Settings> Tunable for Live<S> {
    fn keys(&self) -> &[KeyInfo] {
        S::keys()
    }

    fn values(&self) -> Values {
        self.get().values()
    }

    fn validate(&self, changes: &Values) -> Result<(), SettingError> {
        self.changed(changes).map(drop)
    }

    fn apply(&self, changes: &Values) -> Result<(), SettingError> {
        let settings = Arc::new(self.changed(changes)?);
        self.current.send_replace(settings.clone());
        (self.on_change)(&settings);
        Ok(())
    }
}

impl<S: Settings> fmt::Debug for Live<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Live").field(&self.values()).finish()
    }
}
