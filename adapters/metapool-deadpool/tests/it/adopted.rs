use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use deadpool::managed::{Hook, HookError, Pool, PoolBuilder};
use metapool_core::{Declaration, ResourceManager, Tune};
use metapool_deadpool::{Deadpool, DeadpoolObject};
use metapool_testkit::conformance;
use tokio::task::{JoinSet, yield_now};
use tokio::time::timeout;

use crate::{Fake, assert_each_exit_is_detached, start};

fn raw(size: usize) -> PoolBuilder<Fake> {
    Pool::builder(Fake::default()).max_size(size)
}

#[test]
fn conforms() {
    conformance::pool::<Deadpool<Fake>, _>(|backend| {
        let pool: Pool<Fake> = Pool::builder(Fake::new(backend))
            .max_size(64)
            .build()
            .unwrap();
        Deadpool::adopt("", pool).into_maker()
    })
    .long_running(DeadpoolObject::mark_long_running)
    .run();
}

#[tokio::test(start_paused = true)]
async fn the_manager_hears_of_every_exit() {
    assert_each_exit_is_detached(Deadpool::adopt("pool", raw(4).build().unwrap())).await;
}

#[tokio::test(start_paused = true)]
async fn the_owners_hooks_run_before_every_reuse() {
    let runs = Arc::new(AtomicUsize::new(0));
    let counted = runs.clone();
    let hook = Hook::sync_fn(move |_, _| {
        counted.fetch_add(1, SeqCst);
        Ok(())
    });
    let (_manager, pool) = start(Deadpool::adopt(
        "pool",
        raw(4).pre_recycle(hook).build().unwrap(),
    ))
    .await;
    drop(pool.acquire().await.unwrap());
    let before = runs.load(SeqCst);
    for _ in 0..5 {
        assert_eq!(pool.acquire().await.unwrap().id(), 1);
    }
    assert_eq!(runs.load(SeqCst) - before, 5);
}

#[tokio::test]
async fn a_failing_hook_is_the_cause_of_a_failed_start() {
    let raw = raw(4)
        .post_create(Hook::sync_fn(|_, _| {
            Err(HookError::message("no such role"))
        }))
        .build()
        .unwrap();
    let manager = ResourceManager::new();
    manager
        .register(Deadpool::adopt("pool", raw).build().unwrap())
        .unwrap();
    assert!(
        manager
            .start()
            .await
            .unwrap_err()
            .to_string()
            .ends_with("no such role")
    );
}

#[tokio::test(start_paused = true)]
async fn its_size_is_the_default_and_the_ceiling() {
    let error = Deadpool::adopt("pool", raw(8).build().unwrap())
        .max_size(9)
        .build()
        .unwrap_err();
    assert!(
        error
            .to_string()
            .contains("at most 8, the size of the adopted pool"),
        "{error}"
    );

    let (manager, pool) =
        start(Deadpool::adopt("pool", raw(8).build().unwrap()).tunable(["max-size"])).await;
    assert_eq!(pool.stats().limit, 8);
    let error = manager
        .tune("pool", Tune::set("max-size", 20))
        .await
        .unwrap_err();
    assert!(error.to_string().contains("at most 8"), "{error}");
    manager
        .tune("pool", Tune::set("max-size", 2))
        .await
        .unwrap();
    assert_eq!(pool.stats().limit, 2);
}

#[tokio::test(start_paused = true)]
async fn a_clone_is_not_starved_by_idle_objects_and_is_closed_at_stop() {
    let clone = raw(2).build().unwrap();
    let (manager, pool) = start(Deadpool::adopt("pool", clone.clone())).await;
    drop((pool.acquire().await.unwrap(), pool.acquire().await.unwrap()));

    let theirs = timeout(Duration::from_millis(500), clone.get())
        .await
        .unwrap()
        .unwrap();
    let ours = pool.acquire().await.unwrap();
    assert_ne!(theirs.id(), ours.id());
    drop((theirs, ours));

    assert!(manager.shutdown().await.is_clean());
    assert!(clone.is_closed());
    assert_eq!(
        (
            clone.manager().backend.peak(),
            clone.manager().backend.live()
        ),
        (2, 0)
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn no_object_survives_a_refresh_under_load() {
    let raw = raw(16).build().unwrap();
    // Objects from before the adoption, which lie in the pool itself.
    drop(tokio::try_join!(raw.get(), raw.get(), raw.get(), raw.get()).unwrap());
    let (manager, pool) = start(Deadpool::adopt("pool", raw).max_size(8)).await;
    let borrow = async |rounds| {
        let mut borrowers = JoinSet::new();
        for pool in std::iter::repeat_n(pool.clone(), 8) {
            borrowers.spawn(async move {
                let mut oldest = usize::MAX;
                for _ in 0..rounds {
                    let object = pool.acquire().await.unwrap();
                    oldest = oldest.min(object.id());
                    yield_now().await;
                }
                oldest
            });
        }
        borrowers.join_all().await.into_iter().min().unwrap()
    };
    for _ in 0..20 {
        let old = pool.manager().backend.created();
        tokio::join!(biased; borrow(100), async { manager.refresh("pool", "test").await.unwrap() });
        assert!(borrow(10).await > old);
    }
}

#[tokio::test(start_paused = true)]
async fn a_declaration_that_is_built_and_dropped_leaves_the_running_pool_alone() {
    let maker = Deadpool::adopt("", raw(16).build().unwrap()).into_maker();
    let build = || Declaration::new("pool").build(&maker).unwrap();
    let manager = ResourceManager::new();
    manager.register_any(build()).unwrap();
    manager.start().await.unwrap();
    drop(build());
    let pool: Deadpool<Fake> = manager.get("pool").unwrap();
    let both = tokio::try_join!(pool.acquire(), pool.acquire()).unwrap();
    assert_eq!(both.0.id() + both.1.id(), 3);
}
