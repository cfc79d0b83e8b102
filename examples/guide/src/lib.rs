//! The programs of the manual. Every Rust block of its pages is a doctest of this crate.

#![forbid(unsafe_code)]

pub mod seats;

/// The background job of the adoption guide's service.
pub async fn welcome(name: String) {
    tokio::time::sleep(std::time::Duration::from_millis(200)).await;
    println!("welcomed {name:?}");
}

macro_rules! pages {
    ($($module:ident: $path:literal,)*) => {
        /// Each page's path from the repository's root, and its text.
        pub const PAGES: &[(&str, &str)] = &[$(($path, include_str!(concat!("../../../", $path)))),*];
        $(
            #[cfg(doctest)]
            #[doc = include_str!(concat!("../../../", $path))]
            mod $module {}
        )*
    };
}
pages! {
    readme: "README.md",
    adapters: "docs/adapters.md",
    adoption: "docs/adoption.md",
    architecture: "docs/architecture.md",
    autopilot: "docs/autopilot.md",
    benchmarks: "docs/benchmarks.md",
    buffers: "docs/buffers.md",
    configuration: "docs/configuration.md",
    datasources: "docs/datasources.md",
    deadpool_and_bb8: "docs/deadpool-and-bb8.md",
    executors: "docs/executors.md",
    getting_started: "docs/getting-started.md",
    guarantees: "docs/guarantees.md",
    http: "docs/http.md",
    lifecycle: "docs/lifecycle.md",
    limiters: "docs/limiters.md",
    locks: "docs/locks.md",
    object_pools: "docs/object-pools.md",
    operations: "docs/operations.md",
    redis: "docs/redis.md",
    runbook: "docs/runbook.md",
    testing: "docs/testing.md",
    timers: "docs/timers.md",
}
