//! The conformance suite, then what is particular to buffers.

#![allow(clippy::unwrap_used)]

mod budget;
mod buffer;

use metapool_buffers::{BufferFactory, BufferPool, BufferPoolBuilder};
use metapool_core::{Declaration, ResourceManager};
use metapool_testkit::conformance;

const KIB: usize = 1024;

struct Rig {
    manager: ResourceManager,
    pool: BufferPool,
}

fn builder(kib: u64) -> BufferPoolBuilder {
    BufferPool::builder("io")
        .max_bytes(kib * 1024)
        .default_capacity(1024)
        .tunable(["max-bytes"])
}

impl Rig {
    async fn start(builder: BufferPoolBuilder) -> Self {
        let manager = ResourceManager::new();
        let pool = manager.register(builder.build().unwrap()).unwrap();
        manager.start().await.unwrap();
        Self { manager, pool }
    }

    async fn metric(&self, name: &str) -> usize {
        self.manager
            .metrics_of("io")
            .await
            .unwrap()
            .value(&format!("memory.{name}"))
            .unwrap() as usize
    }
}

#[test]
fn conforms() {
    conformance::resource(|| {
        Declaration::new("io")
            .with("max_bytes", "32MiB")
            .build(&BufferFactory)
    })
    .run();
}

#[test]
fn a_default_capacity_that_could_never_be_lent_is_refused() {
    for (builder, key) in [
        (builder(1).default_capacity(2048), "max-bytes"),
        (builder(8).max_capacity(100), "max-capacity"),
    ] {
        let error = builder.build().unwrap_err().to_string();
        assert!(
            error.contains("default-capacity") && error.contains(key),
            "{error}"
        );
    }
}
