//! The counts in Redis. The key layout is a stored format, described in `docs/redis.md`.

use std::{sync::LazyLock, time::Duration};

use metapool_core::Quota;
use redis::RedisResult;
use tokio::time::Instant;

use super::Algorithm;
use crate::{RedisClient, connection::WhenDown, script::Script};

/// A longer key is stored as its digest, so that callers cannot choose how much memory it takes.
const LONGEST_PLAIN_KEY: usize = 128;

macro_rules! script {
    ($body:literal) => {
        LazyLock::new(|| Script::new(concat!(include_str!("head.lua"), include_str!($body))))
    };
}
static TOKEN_BUCKET: LazyLock<Script> = script!("token_bucket.lua");
static FIXED_WINDOW: LazyLock<Script> = script!("fixed_window.lua");
static SLIDING_WINDOW: LazyLock<Script> = script!("sliding_window.lua");

#[derive(Debug)]
pub(super) struct Counter {
    pub(super) client: RedisClient,
    script: &'static Script,
    root: String,
}

/// A quota, and when it came into force.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Terms {
    pub(super) quota: Quota,
    pub(super) since: Instant,
}

pub(super) struct Count {
    pub(super) remaining: u32,
    /// `None` if the permits were taken.
    pub(super) retry_after: Option<Duration>,
}

impl Counter {
    pub(super) fn new(client: RedisClient, prefix: &str, algorithm: Algorithm) -> Self {
        let script = match algorithm {
            Algorithm::TokenBucket => &*TOKEN_BUCKET,
            Algorithm::FixedWindow => &*FIXED_WINDOW,
            Algorithm::SlidingWindow => &*SLIDING_WINDOW,
        };
        Self {
            client,
            script,
            root: format!("{prefix}:v1:{algorithm}"),
        }
    }

    /// Takes `permits`. With 0 it only looks.
    pub(super) async fn take(
        &self,
        key: Option<&str>,
        permits: u32,
        terms: Terms,
    ) -> RedisResult<Count> {
        let root = &self.root;
        let key = match key {
            None => format!("{root}:all"),
            Some(key) if key.len() <= LONGEST_PLAIN_KEY => format!("{root}:key:{key}"),
            Some(key) => format!("{root}:sha1:{}", sha1_smol::Sha1::from(key).digest()),
        };
        self.run(&key, permits, terms).await
    }

    /// Proves that counts can be written, which a replica or a full server does not allow.
    pub(super) async fn probe(&self, terms: Terms) -> RedisResult<()> {
        self.run(&format!("{}:probe", self.root), 1, terms)
            .await
            .map(drop)
    }

    async fn run(&self, key: &str, permits: u32, terms: Terms) -> RedisResult<Count> {
        let (quota, age_micros) = (terms.quota, terms.since.elapsed().as_micros());
        let period_micros = quota.period().as_nanos() as f64 / 1e3;
        let turn = self.client.turn(WhenDown::Fail).await?;
        let reply = self.script.run(
            self.client.connection(),
            &turn.link,
            turn.deadline,
            |script| {
                script
                    .arg(1)
                    .arg(key)
                    .arg(permits)
                    .arg(quota.limit())
                    .arg(period_micros)
                    .arg(quota.burst())
                    .arg(age_micros)
            },
        );
        let (remaining, wait_micros): (u32, u64) = reply.await?;
        Ok(Count {
            remaining,
            retry_after: (wait_micros > 0).then(|| Duration::from_micros(wait_micros)),
        })
    }
}
