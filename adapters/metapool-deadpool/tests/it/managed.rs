use std::sync::atomic::Ordering::SeqCst;

use deadpool::managed::{Manager, Metrics, RecycleResult};
use metapool_core::{ResourceManager, Tune};
use metapool_deadpool::{Deadpool, DeadpoolObject};
use metapool_testkit::{Step, conformance};

use crate::{Fake, assert_each_exit_is_detached, start};

#[test]
fn conforms() {
    conformance::pool::<Deadpool<Fake>, _>(|backend| Deadpool::maker(Fake::new(backend)))
        .long_running(DeadpoolObject::mark_long_running)
        .run();
}

#[tokio::test(start_paused = true)]
async fn the_manager_hears_of_every_exit() {
    assert_each_exit_is_detached(Deadpool::builder("pool", Fake::default())).await;
}

#[tokio::test(start_paused = true)]
async fn an_object_is_recycled_between_any_two_borrowers() {
    let (_manager, pool) = start(Deadpool::builder("pool", Fake::default()).max_size(1)).await;
    let recycles = || pool.manager().backend.calls(Step::Validate);
    let first = pool.acquire().await.unwrap();
    let before = recycles();
    // One borrower is handed the object while waiting, and one finds it idle.
    let (second, ()) = tokio::join!(biased; pool.acquire(), async { drop(first) });
    assert_eq!(recycles(), before + 1);
    drop(second);
    let _third = pool.acquire().await.unwrap();
    assert_eq!(
        (recycles(), pool.manager().recycle_count.load(SeqCst)),
        (before + 2, before + 1)
    );
}

#[tokio::test(start_paused = true)]
async fn shrinking_and_growing_again_lends_exactly_the_limit() {
    let (manager, pool) = start(
        Deadpool::builder("pool", Fake::default())
            .max_size(10)
            .tunable(["max-size"]),
    )
    .await;
    for size in [2, 10] {
        manager
            .tune("pool", Tune::set("max-size", size))
            .await
            .unwrap();
    }
    let mut held = Vec::new();
    while let Ok(object) = pool.try_acquire().await {
        held.push(object);
    }
    assert_eq!(held.len(), 10);
}

#[tokio::test]
async fn a_manager_with_any_error_type_can_be_governed() {
    struct Odd;

    impl Manager for Odd {
        type Type = ();
        type Error = u8;

        async fn create(&self) -> Result<(), u8> {
            Err(7)
        }

        async fn recycle(&self, (): &mut (), _: &Metrics) -> RecycleResult<u8> {
            Ok(())
        }
    }

    let manager = ResourceManager::new();
    let builder = Deadpool::builder_with("pool", Odd, |code| format!("code {code}").into());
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
