//! Code that misbehaves, and runtimes that go away.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use futures_util::FutureExt;
use metapool_core::*;
use parking_lot::RwLock;
use tokio::runtime::Builder;

use crate::fake::{Log, Step, millis, secs, setup};

/// A resource whose every synchronous call needs a lock that the test holds, and whose refresh panics.
struct Wedged(Arc<RwLock<()>>);

#[async_trait]
impl ManagedLifecycle for Wedged {
    async fn start(&self, _: &Context) -> Result<(), BoxError> {
        Ok(())
    }

    async fn stop(&self, _: Deadline) -> Vec<Abandoned> {
        drop(self.0.read());
        Vec::new()
    }

    fn force_close(&self) {
        drop(self.0.read());
    }
}

impl MetricsSource for Wedged {}

#[async_trait]
impl Refresh for Wedged {
    async fn refresh(&self) -> Result<(), BoxError> {
        panic!("on purpose")
    }
}

impl ManagedResource for Wedged {
    fn name(&self) -> &str {
        "wedged"
    }

    fn resource_type(&self) -> &str {
        "wedged"
    }

    fn holders(&self) -> Vec<Holder> {
        drop(self.0.read());
        Vec::new()
    }

    fn refresh(&self) -> Option<&dyn Refresh> {
        Some(self)
    }
}

fn wedged(manager: &ResourceManager) -> Arc<RwLock<()>> {
    let lock = Arc::<RwLock<()>>::default();
    let mut options = Options::default();
    options.stop_timeout = Some(millis(10));
    let resource = Resource::new(Wedged(lock.clone()), lock, options);
    manager.register(resource.unwrap()).unwrap()
}

#[test]
fn a_deadlocked_resource_does_not_keep_the_others_from_draining() {
    let mut runtime = Builder::new_multi_thread();
    let runtime = runtime.worker_threads(2).enable_time().build().unwrap();
    // After the delay, the worker that blocks is the one that was watching the timers.
    let manager = ResourceManager::builder().drain_delay(millis(50));
    let (manager, log) = (manager.build().unwrap(), Log::default());
    log.fake("db").join(&manager);
    let lock = wedged(&manager);
    runtime.block_on(manager.start()).unwrap();

    let _held = lock.write();
    let (done, report) = std::sync::mpsc::channel();
    runtime.spawn(async move { done.send(manager.shutdown().await) });
    let report = report.recv_timeout(secs(20)).unwrap();
    assert!(report.get("wedged").unwrap().fault.is_some());
    assert!(report.get("db").unwrap().is_clean());
    assert_eq!(log.of("stop"), ["db"]);
}

#[tokio::test(start_paused = true)]
async fn a_start_times_out_even_if_the_health_check_hangs_too() {
    let (manager, log) = setup();
    let stuck = log.fake("db").on_start(Step::Hang).start_timeout(secs(1));
    let stuck = stuck.join(&manager);
    let _blocked = stuck.sampling.lock().await;
    let started = manager.start().await;
    assert!(matches!(started, Err(Error::StartTimeout { .. })));
}

#[tokio::test]
async fn a_refresh_that_panics_is_audited() {
    let manager = ResourceManager::new();
    wedged(&manager);
    manager.start().await.unwrap();
    let error = manager.refresh("wedged", "ops").await.unwrap_err();
    assert_eq!(error.kind, TuneErrorKind::Failed);
    let audited = manager.audit()[0].error.clone();
    assert!(audited.unwrap().contains("on purpose"));
}

#[test]
fn starting_outside_a_runtime_panics_as_tokio_does_and_does_not_hang() {
    let manager = ResourceManager::new();
    catch_unwind(AssertUnwindSafe(|| manager.start().now_or_never())).unwrap_err();
    assert_eq!(manager.state(), State::Stopped);
}

#[test]
fn a_manager_whose_runtime_has_gone_is_not_ready_and_says_so_at_shutdown() {
    let manager = ResourceManager::new();
    Log::default().fake("db").join(&manager);
    let runtime = Builder::new_current_thread().enable_time().build().unwrap();
    runtime.block_on(manager.start()).unwrap();
    drop(runtime);
    assert!(!manager.health().ready);
    let report = manager.shutdown().now_or_never().unwrap();
    assert!(report.to_string().contains("runtime"), "{report}");
}

struct BrokenRecorder;

macro_rules! broken {
    ($($describe:ident, $register:ident -> $handle:ident;)*) => {$(
        fn $describe(&self, _: ::metrics::KeyName, _: Option<::metrics::Unit>, _: ::metrics::SharedString) {}

        fn $register(&self, _: &::metrics::Key, _: &::metrics::Metadata<'_>) -> ::metrics::$handle {
            panic!("on purpose")
        }
    )*};
}

impl ::metrics::Recorder for BrokenRecorder {
    broken! {
        describe_counter, register_counter -> Counter;
        describe_gauge, register_gauge -> Gauge;
        describe_histogram, register_histogram -> Histogram;
    }
}

#[tokio::test(start_paused = true)]
async fn a_recorder_that_panics_stops_neither_health_nor_shutdown() {
    let _installed = ::metrics::set_default_local_recorder(&BrokenRecorder);
    let (manager, log) = setup();
    let db = log.fake("db").join(&manager);
    manager.start().await.unwrap();
    tokio::time::sleep(secs(2)).await;
    db.set_health(Health::down("gone"));
    tokio::time::sleep(secs(1)).await;
    assert!(!manager.health().ready);
    assert!(manager.shutdown().await.is_clean());
}
