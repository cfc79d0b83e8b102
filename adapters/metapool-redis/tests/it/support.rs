use std::time::Duration;

use metapool_core::{ResourceManager, Status};
use metapool_lock::{Lock, LockBuilder};
use metapool_redis::{RedisBuilder, RedisClient, RedisLimiter, RedisLimiterBuilder};
use metapool_testkit::{Redis, eventually};

pub(crate) const HOUR: Duration = Duration::from_secs(3600);
/// A lease or a wait that no test outlasts.
pub(crate) const LONG: Duration = Duration::from_secs(60);

pub(crate) fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// A client that a busy machine does not make time out.
pub(crate) fn client(url: &str) -> RedisBuilder {
    RedisClient::builder("redis")
        .url(url)
        .command_timeout(Duration::from_secs(10))
}

pub(crate) fn lock(lease: Duration) -> LockBuilder {
    Lock::builder("locks")
        .redis("redis")
        .key_prefix("app")
        .lease(lease)
}

pub(crate) fn limiter(limit: u32, period: Duration) -> RedisLimiterBuilder {
    let builder = RedisLimiter::builder("limit", metapool_governor::fallback).redis("redis");
    builder
        .key_prefix("app")
        .limit_for_period(limit)
        .refill_period(period)
}

/// Stands for one process: a manager and its own connection.
pub(crate) struct Node {
    pub(crate) manager: ResourceManager,
    pub(crate) redis: RedisClient,
}

impl Node {
    pub(crate) fn new(client: RedisBuilder) -> Self {
        let manager = ResourceManager::new();
        let redis = manager.register(client.build().unwrap()).unwrap();
        Self { manager, redis }
    }

    pub(crate) async fn start(client: RedisBuilder) -> Self {
        let node = Self::new(client);
        node.manager.start().await.unwrap();
        node
    }

    pub(crate) async fn locking(client: RedisBuilder, lock: LockBuilder) -> (Self, Lock) {
        let node = Self::new(client);
        let lock = node.manager.register(lock.build().unwrap()).unwrap();
        node.manager.start().await.unwrap();
        (node, lock)
    }

    pub(crate) async fn limiting(
        client: RedisBuilder,
        limiter: RedisLimiterBuilder,
    ) -> (Self, RedisLimiter) {
        let node = Self::new(client);
        let limiter = node.manager.register(limiter.build().unwrap()).unwrap();
        node.manager.start().await.unwrap();
        (node, limiter)
    }

    pub(crate) async fn metric(&self, resource: &str, name: &str) -> f64 {
        self.manager
            .metrics_of(resource)
            .await
            .unwrap()
            .value(name)
            .unwrap()
    }

    pub(crate) fn status(&self, resource: &str) -> Status {
        self.manager.health().get(resource).unwrap().status
    }

    pub(crate) async fn becomes(&self, resource: &str, status: Status) {
        eventually(&format!("{resource} is {status}"), async || {
            self.status(resource) == status
        })
        .await;
    }
}

/// A key under the prefix `app`, spelled out because the layout is a stored format.
pub(crate) fn lock_key(rest: &str) -> String {
    format!("app:v1:{{7d104347}}:{rest}")
}

/// A server whose locks have long been in use, so that there is no restart to wait out.
pub(crate) fn settled_redis() -> Redis {
    let redis = Redis::start();
    redis.command(&[
        "hset",
        &lock_key("state"),
        "server",
        &info(&redis, "server", "run_id:"),
        "since",
        "0",
    ]);
    redis
}

fn info(redis: &Redis, section: &str, label: &str) -> String {
    let info = redis.command(&["info", section]);
    let value = info
        .lines()
        .find_map(|line| line.strip_prefix(label))
        .unwrap_or("0");
    value.split(',').next().unwrap().trim().to_owned()
}

pub(crate) fn scripts_run(redis: &Redis) -> u64 {
    let calls = |name| {
        info(redis, "commandstats", &format!("cmdstat_{name}:calls="))
            .parse::<u64>()
            .unwrap()
    };
    calls("evalsha") + calls("eval")
}

pub(crate) fn keys(redis: &Redis, pattern: &str) -> Vec<String> {
    redis
        .command(&["keys", pattern])
        .lines()
        .map(str::to_owned)
        .collect()
}

pub(crate) fn pttl(redis: &Redis, key: &str) -> i64 {
    redis.command(&["pttl", key]).parse().unwrap()
}

pub(crate) async fn line_reaches(redis: &Redis, key: &str, length: usize) {
    let line = lock_key(&format!("line:{key}"));
    eventually("the line has its length", async || {
        redis.command(&["zcard", &line]) == length.to_string()
    })
    .await;
}
