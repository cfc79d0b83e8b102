//! The keys that every resource takes.

use std::time::Duration;

use crate::Whitelist;

crate::settings! {
    /// The keys that every resource takes. The manager acts on them, not the resource.
    pub struct Options {
        /// The keys that may be changed live: a list, or a table of keys with `min`, `max` and `auto`.
        tunable: Whitelist = Whitelist::default();
        /// Resources that start before this one and stop after it.
        depends_on: Vec<String> = Vec::new();
        /// With `false`, a failed start is retried in the background and only degrades the service.
        required: bool = true;
        /// How long one attempt to start may take.
        start_timeout: Duration = Duration::from_secs(30) => min(Duration::from_millis(1));
        /// How long the drain may take, in place of a share of `shutdown-timeout`.
        stop_timeout: Option<Duration> = None;
    }
}

crate::settings! {
    /// The settings of a [`ResourceManager`](crate::ResourceManager) itself.
    pub struct ManagerSettings {
        /// How long all resources together may take to drain.
        shutdown_timeout: Duration = Duration::from_secs(30);
        /// How long the service keeps serving after readiness goes false, so that load balancers notice.
        drain_delay: Duration = Duration::ZERO;
    }
}
