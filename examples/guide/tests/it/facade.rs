//! What only the types together can show.

use std::fmt::Write;
use std::time::Duration;

use metapool::config::Format;
use metapool::prelude::*;
use sqlx::prelude::*;
use sqlx::{Pool, Sqlite};

pub(crate) struct Parsers;

impl ObjectFactory for Parsers {
    type Object = String;
    type Error = std::io::Error;

    async fn create(&self) -> Result<String, Self::Error> {
        Ok(String::from("parser"))
    }
}

fn load(file: &str) -> Result<ResourceManager, metapool::Error> {
    metapool::loader().text(Format::Yaml, file).load()
}

#[tokio::test]
async fn the_prelude_is_enough_and_sits_beside_sqlxs() -> Result<(), BoxError> {
    let manager = ResourceManager::new();
    let db = SqlxPool::<Sqlite>::builder("main")
        .url("sqlite::memory:")
        .max_connections(20)
        .tunable(["max-connections"]);
    let db = manager.register(db.build()?)?;
    let parsers = AdaptivePool::builder("parsers", Parsers)
        .max_size(16)
        .acquire_timeout(Duration::from_secs(1));
    let parsers = manager.register(parsers.build()?)?;
    let limit = GovernorLimiter::builder("api")
        .limit_for_period(100)
        .refill_period(Duration::from_secs(1));
    let limit = manager.register(limit.build()?)?;
    let workers = manager.register(
        ThreadPool::builder("workers")
            .maximum_pool_size(8)
            .queue_capacity(1000)
            .build()?,
    )?;
    manager.start().await?;

    assert_eq!(*parsers.acquire().await?, "parser");
    limit.check()?;
    assert_eq!(workers.submit(|| 2 + 2).await?.await?, 4);
    assert_eq!(db.fetch_one("select 7").await?.get::<i32, _>(0), 7);
    let native: &Pool<Sqlite> = db.native();
    native.execute("select 1").await?;
    manager
        .tune("main", Tune::set("max-connections", 40).reason("sale"))
        .await?;
    assert!(manager.shutdown().await.is_clean());
    Ok(())
}

#[tokio::test]
async fn queued_jobs_still_get_their_pool_during_shutdown() {
    let file = "metapool: { executors: { a-jobs: { maximum-pool-size: 1 } }, datasources: { z-db: { url: 'sqlite::memory:' } } }";
    let manager = load(file).unwrap();
    let (db, jobs): (SqlxPool<Sqlite>, AsyncExecutor) =
        (manager.get("z-db").unwrap(), manager.get("a-jobs").unwrap());
    manager.start().await.unwrap();
    let mut handles = Vec::new();
    for _ in 0..5 {
        let (db, own) = (db.clone(), jobs.clone());
        let job = async move {
            own.shutting_down().await;
            tokio::time::sleep(Duration::from_millis(20)).await;
            db.execute("select 1").await
        };
        handles.push(jobs.submit(job).await.unwrap());
    }
    let report = manager.shutdown().await;
    assert!(
        report.is_clean() && &*report.resources[1].name == "z-db",
        "{report}"
    );
    for handle in handles {
        handle.await.unwrap().unwrap();
    }
    assert!(jobs.submit(async {}).await.is_err());
}

#[test]
fn a_rate_limiter_is_shared_only_if_it_names_a_redis() {
    let file = |extra| {
        format!(
            "metapool:
               redis: {{ shared: {{ url: 'redis://localhost' }} }}
               rate-limiters: {{ api: {{ limit-for-period: 5, refill-period: 1s, {extra} }} }}"
        )
    };
    assert!(
        load(&file(""))
            .unwrap()
            .get::<GovernorLimiter>("api")
            .is_ok()
    );
    assert!(
        load(&file("redis: shared"))
            .unwrap()
            .get::<RedisLimiter>("api")
            .is_ok()
    );
    let error = load(&file("algorithm: fixed-window"))
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("api.algorithm") && error.contains("`redis`"),
        "{error}"
    );
}

#[tokio::test(start_paused = true)]
async fn ten_thousand_declared_resources_load_start_and_stop() {
    let mut file = String::from("metapool:\n");
    let sections = [
        ("rate-limiters", "limit-for-period: 5, refill-period: 1s"),
        ("concurrency-limiters", ""),
        ("executors", ""),
        ("memory", ""),
    ];
    for (section, keys) in sections {
        writeln!(file, "  {section}:").unwrap();
        (0..2_500).for_each(|index| writeln!(file, "    {section}-{index}: {{ {keys} }}").unwrap());
    }
    let manager = load(&file).unwrap();
    manager.start().await.unwrap();
    assert!(manager.health().ready);
    let report = manager.shutdown().await;
    assert!(report.is_clean() && report.resources.len() == 10_000);
}
