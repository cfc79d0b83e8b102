use metapool_adaptive::{AdaptivePool, ObjectFactory, Pooled};
use metapool_testkit::{FakeBackend, FakeError, FakeObject, Step, conformance};

struct Fake(FakeBackend);

impl ObjectFactory for Fake {
    type Object = FakeObject;
    type Error = FakeError;

    async fn create(&self) -> Result<FakeObject, FakeError> {
        self.0.create().await
    }

    async fn validate(&self, object: &mut FakeObject) -> Result<(), FakeError> {
        self.0.perform(Step::Validate, object).await
    }

    async fn activate(&self, object: &mut FakeObject) -> Result<(), FakeError> {
        self.0.perform(Step::Activate, object).await
    }

    async fn passivate(&self, object: &mut FakeObject) -> Result<(), FakeError> {
        self.0.perform(Step::Passivate, object).await
    }

    async fn destroy(&self, mut object: FakeObject) {
        // The object is gone either way.
        let _ = self.0.perform(Step::Destroy, &mut object).await;
    }
}

#[test]
fn conforms_with_every_hook_crossed_with_every_fault() {
    conformance::pool::<AdaptivePool<Fake>, _>(|backend| AdaptivePool::maker(Fake(backend)))
        .steps(Step::ALL)
        .long_running(Pooled::mark_long_running)
        .run();
}
