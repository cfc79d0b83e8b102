//! The client beside a raw `ConnectionManager`, and the shared limiter's refusals.

use std::time::Duration;

use metapool_bench::{Bench, Role, Target, runtime, time_tasks};
use metapool_core::{RateLimiter, ResourceManager};
use metapool_redis::{RedisClient, RedisLimiter};
use metapool_testkit::Redis;
use redis::{
    AsyncTypedCommands, IntoConnectionInfo,
    aio::{ConnectionManager, ConnectionManagerConfig},
    io::tcp::TcpSettings,
};
use tokio::runtime::Runtime;

const GETS: [(&str, u64); 2] = [("GET, one caller", 1), ("GET, 64 callers", 64)];
const REFUSALS: &str = "a flood of refusals";
const TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) fn run(bench: &mut Bench) {
    if !GETS.iter().any(|(case, _)| bench.wants(case)) && !bench.wants(REFUSALS) {
        return;
    }
    let (runtime, server, manager) = (runtime(), Redis::start(), ResourceManager::new());
    server.command(&["set", "key", "value"]);
    let client = RedisClient::builder("redis")
        .url(server.url())
        .command_timeout(TIMEOUT);
    let client = manager
        .register(client.build().expect("build the client"))
        .expect("register the client");
    let [spent, ample] = [("spent", 1), ("ample", u32::MAX)].map(|(name, limit)| {
        let limiter = RedisLimiter::builder(name, metapool_governor::fallback)
            .redis("redis")
            .limit_for_period(limit)
            .refill_period(Duration::from_secs(3600));
        manager
            .register(limiter.build().expect("build a limiter"))
            .expect("register a limiter")
    });
    runtime.block_on(manager.start()).expect("start");
    let raw = runtime
        .block_on(connection_manager(&server))
        .expect("connect");

    for (name, callers) in GETS {
        if let Some(case) = bench.case(name) {
            case.ours("metapool", |n| gets(&runtime, &client, callers, n))
                .peer("ConnectionManager", |n| gets(&runtime, &raw, callers, n))
                .target(Target::CostsAtMost(1.05))
                .run();
        }
    }
    if let Some(case) = bench.case(REFUSALS) {
        runtime
            .block_on(spent.try_acquire(Some("key"), 1))
            .expect("the only permit");
        case.ours("refused from memory", |n| calls(&runtime, &spent, false, n))
            .timed(Role::Peer, "a round trip each", |n| {
                calls(&runtime, &ample, true, n)
            })
            .target(Target::Faster(10.0))
            .run();
    }
    runtime.block_on(manager.shutdown());
}

/// With the same timeout as ours, and the same socket and queue settings.
async fn connection_manager(server: &Redis) -> redis::RedisResult<ConnectionManager> {
    let info = server
        .url()
        .into_connection_info()?
        .set_tcp_settings(TcpSettings::default().set_nodelay(true));
    let config = ConnectionManagerConfig::new()
        .set_response_timeout(Some(TIMEOUT))
        .set_pipeline_buffer_size(1024);
    redis::Client::open(info)?
        .get_connection_manager_with_config(config)
        .await
}

fn gets(
    runtime: &Runtime,
    client: &(impl AsyncTypedCommands + Clone + 'static),
    callers: u64,
    operations: u64,
) -> Duration {
    time_tasks(runtime, callers, operations, |share| {
        let mut client = client.clone();
        async move {
            for _ in 0..share {
                client.get("key").await.expect("GET");
            }
        }
    })
}

fn calls(runtime: &Runtime, limiter: &RedisLimiter, admitted: bool, operations: u64) -> Duration {
    time_tasks(runtime, 1, operations, |share| {
        let limiter = limiter.clone();
        async move {
            for _ in 0..share {
                assert_eq!(limiter.try_acquire(Some("key"), 1).await.is_ok(), admitted);
            }
        }
    })
}
