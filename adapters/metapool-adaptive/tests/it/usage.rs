use std::convert::Infallible;
use std::thread;
use std::time::Duration;

use metapool_adaptive::{AdaptivePool, ObjectFactory};
use metapool_core::{AcquireErrorKind, Declaration, Pool, ResourceManager};
use tokio::task::spawn_blocking;

use crate::support::{builder, ms, start};

struct Counters;

impl ObjectFactory for Counters {
    type Object = u64;
    type Error = Infallible;

    async fn create(&self) -> Result<u64, Infallible> {
        Ok(0)
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn threads_and_tasks_share_one_object_without_losing_an_update() {
    let (_manager, pool) = start(
        AdaptivePool::builder("counters", Counters)
            .max_size(1)
            .min_idle(1),
    )
    .await;
    let blocking = |pool: AdaptivePool<Counters>| {
        move || (0..2000).for_each(|_| *pool.acquire_blocking().unwrap() += 1)
    };
    let threads = [(); 3].map(|()| thread::spawn(blocking(pool.clone())));
    for _ in 0..2000 {
        *pool.acquire().await.unwrap() += 1;
    }
    spawn_blocking(|| threads.map(|thread| thread.join().unwrap()))
        .await
        .unwrap();
    assert_eq!(*pool.acquire().await.unwrap(), 8000);
}

#[tokio::test]
async fn a_blocking_acquire_times_out_even_on_the_runtimes_only_thread() {
    let (_manager, pool) = start(builder(ms(0)).max_size(1)).await;
    let _held = pool.acquire().await.unwrap();
    assert_eq!(
        pool.acquire_blocking_timeout(ms(20)).unwrap_err().kind(),
        AcquireErrorKind::Busy
    );
}

#[tokio::test(start_paused = true)]
async fn the_holder_is_the_users_line_through_the_trait_too() {
    let (_manager, pool) = start(builder(ms(0)).max_size(1)).await;
    let (_held, line) = (Pool::acquire(&pool).await.unwrap(), line!());
    let error = pool.try_acquire().await.unwrap_err();
    assert_eq!(error.holders[0].site(), format!("{}:{line}", file!()));
}

#[tokio::test(start_paused = true)]
async fn the_longest_durations_work() {
    let forever = Duration::from_secs(365 * 86_400);
    let builder = builder(ms(5))
        .acquire_timeout(forever)
        .idle_timeout(forever)
        .max_lifetime(forever);
    let builder = builder
        .validate_after(forever)
        .validation_timeout(forever)
        .create_timeout(forever);
    let (manager, pool) = start(
        builder
            .fail_fast_after(forever)
            .check_interval(forever)
            .sample_period(forever),
    )
    .await;
    drop((
        pool.acquire().await.unwrap(),
        pool.acquire_timeout(Duration::MAX).await.unwrap(),
    ));
    tokio::time::sleep(ms(500)).await;
    assert_eq!(pool.stats().size, 2);
    assert!(manager.shutdown().await.is_clean());
}

#[test]
fn bad_settings_name_their_key() {
    let refused = [
        (builder(ms(0)).max_size(0), "max-size"),
        (builder(ms(0)).max_size(usize::MAX), "max-size"),
        (builder(ms(0)).max_size(2).min_idle(3), "min-idle"),
        (builder(ms(0)).demand_factor(f64::NAN), "demand-factor"),
        (builder(ms(0)).lifetime_jitter(1.5), "lifetime-jitter"),
        (
            builder(ms(0)).sample_period(Duration::ZERO),
            "sample-period",
        ),
    ];
    for (builder, key) in refused {
        assert!(builder.build().unwrap_err().to_string().contains(key));
    }
}

#[tokio::test(start_paused = true)]
async fn a_declared_pool_takes_its_factory_from_code() {
    let declaration = Declaration::new("counters")
        .with("max_size", 3)
        .with("min-idle", "2");
    let manager = ResourceManager::new();
    manager
        .register_any(declaration.build(&AdaptivePool::maker(Counters)).unwrap())
        .unwrap();
    manager.start().await.unwrap();
    let stats = manager
        .get::<AdaptivePool<Counters>>("counters")
        .unwrap()
        .stats();
    assert_eq!((stats.limit, stats.size), (3, 2));
}
