use std::io;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use metapool_adaptive::{AdaptivePool, AdaptivePoolBuilder, ObjectFactory};
use metapool_core::ResourceManager;
use tokio::time::sleep;

pub(crate) const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Writes down each hook that it is asked to run.
#[derive(Default)]
pub(crate) struct Recorder {
    create_time: Duration,
    made: AtomicU32,
    calls: Mutex<Vec<&'static str>>,
    pub(crate) failing: Mutex<&'static str>,
}

pub(crate) struct Thing {
    pub(crate) id: u32,
    pub(crate) broken: bool,
}

impl Recorder {
    /// The calls since the last look.
    pub(crate) fn calls(&self) -> Vec<&'static str> {
        std::mem::take(&mut self.calls.lock().unwrap())
    }

    fn call(&self, hook: &'static str) -> io::Result<()> {
        self.calls.lock().unwrap().push(hook);
        if *self.failing.lock().unwrap() == hook {
            Err(io::Error::other(format!("{hook} failed")))
        } else {
            Ok(())
        }
    }
}

impl ObjectFactory for Recorder {
    type Object = Thing;
    type Error = io::Error;

    async fn create(&self) -> io::Result<Thing> {
        if !self.create_time.is_zero() {
            sleep(self.create_time).await;
        }
        self.call("create").map(|()| Thing {
            id: self.made.fetch_add(1, SeqCst),
            broken: false,
        })
    }

    async fn validate(&self, _: &mut Thing) -> io::Result<()> {
        self.call("validate")
    }

    async fn activate(&self, _: &mut Thing) -> io::Result<()> {
        self.call("activate")
    }

    fn is_broken(&self, thing: &mut Thing) -> bool {
        thing.broken
    }

    async fn passivate(&self, _: &mut Thing) -> io::Result<()> {
        self.call("passivate")
    }

    async fn destroy(&self, _: Thing) {
        self.calls.lock().unwrap().push("destroy");
    }
}

pub(crate) fn builder(create_time: Duration) -> AdaptivePoolBuilder<Recorder> {
    AdaptivePool::builder(
        "things",
        Recorder {
            create_time,
            ..Recorder::default()
        },
    )
}

pub(crate) async fn start<F: ObjectFactory>(
    builder: AdaptivePoolBuilder<F>,
) -> (ResourceManager, AdaptivePool<F>) {
    let manager = ResourceManager::new();
    let pool = manager.register(builder.build().unwrap()).unwrap();
    manager.start().await.unwrap();
    (manager, pool)
}
