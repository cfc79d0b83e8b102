use std::pin::Pin;

use bb8::{CustomizeConnection, ManageConnection};
use metapool_bb8::{Bb8Connection, Bb8Pool, Reason};
use metapool_core::ResourceManager;
use metapool_testkit::{Behavior, FakeBackend, FakeError, FakeObject, Step, conformance};

use crate::start;

#[derive(Debug)]
struct Fake(FakeBackend);

impl ManageConnection for Fake {
    type Connection = FakeObject;
    type Error = FakeError;

    async fn connect(&self) -> Result<FakeObject, FakeError> {
        self.0.create().await
    }

    async fn is_valid(&self, object: &mut FakeObject) -> Result<(), FakeError> {
        self.0.perform(Step::Validate, object).await
    }

    fn has_broken(&self, object: &mut FakeObject) -> bool {
        object.is_suspect()
    }
}

impl CustomizeConnection<FakeObject, FakeError> for Fake {
    fn on_acquire<'a>(
        &'a self,
        object: &'a mut FakeObject,
    ) -> Pin<Box<dyn Future<Output = Result<(), FakeError>> + Send + 'a>> {
        Box::pin(self.0.perform(Step::Activate, object))
    }
}

#[test]
fn conforms() {
    conformance::pool::<Bb8Pool<Fake>, _>(|backend| Bb8Pool::maker(Fake(backend)))
        .long_running(Bb8Connection::mark_long_running)
        .run();
}

#[tokio::test(start_paused = true)]
async fn every_reuse_is_checked_by_default() {
    let backend = FakeBackend::new();
    let (_manager, pool) = start(Bb8Pool::builder("pool", Fake(backend.clone()))).await;
    drop(pool.acquire().await.unwrap());
    let before = backend.calls(Step::Validate);
    for _ in 0..5 {
        drop(pool.acquire().await.unwrap());
    }
    assert_eq!(backend.calls(Step::Validate) - before, 5);
}

#[tokio::test(start_paused = true)]
async fn a_broken_connection_is_closed_as_it_returns() {
    let backend = FakeBackend::new();
    let (_manager, pool) = start(Bb8Pool::builder("pool", Fake(backend.clone()))).await;
    let mut connection = pool.acquire().await.unwrap();
    backend.once(Step::Activate, Behavior::Fail);
    backend
        .perform(Step::Activate, &mut connection)
        .await
        .unwrap_err();
    drop(connection);
    assert_eq!(
        (backend.live(), pool.stats().discarded(Reason::Broken)),
        (0, 1)
    );
    assert_eq!(pool.acquire().await.unwrap().id(), 2);
}

#[tokio::test(start_paused = true)]
async fn the_customizer_runs_once_for_each_connection_and_can_fail_it() {
    let backend = FakeBackend::new();
    let builder = Bb8Pool::builder("pool", Fake(backend.clone()))
        .connection_customizer(Box::new(Fake(backend.clone())));
    let (_manager, pool) = start(builder).await;
    drop(pool.acquire().await.unwrap());
    let first = pool.acquire().await.unwrap();
    backend.once(Step::Activate, Behavior::Fail);
    let second = pool.acquire().await.unwrap();
    assert_eq!(
        (first.id(), second.id(), backend.calls(Step::Activate)),
        (1, 3, 3)
    );
}

#[tokio::test]
async fn a_manager_with_any_error_type_can_be_governed() {
    struct Odd;

    impl ManageConnection for Odd {
        type Connection = ();
        type Error = u8;

        async fn connect(&self) -> Result<(), u8> {
            Err(7)
        }

        async fn is_valid(&self, (): &mut ()) -> Result<(), u8> {
            Ok(())
        }

        fn has_broken(&self, (): &mut ()) -> bool {
            false
        }
    }

    let manager = ResourceManager::new();
    let builder = Bb8Pool::builder_with("pool", Odd, |code| format!("code {code}").into());
    manager.register(builder.build().unwrap()).unwrap();
    assert!(
        manager
            .start()
            .await
            .unwrap_err()
            .to_string()
            .ends_with("code 7")
    );
}
