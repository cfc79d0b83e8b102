//! The service under load while everything around it goes wrong.
//!
//! `METAPOOL_SOAK_SECONDS` sets the length and `METAPOOL_SOAK_SEED` the order of the faults.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;
use metapool_testkit::{Postgres, Proxy, Redis, eventually_blocking};
use serde_json::{Value, json};

use crate::database::Database;
use crate::load::Load;
use crate::operating::with_redis;
use crate::service::{Service, config};

/// The resources that are tuned, each with its key and the most that the key is ever set to.
const LIMITS: [(&str, &str, u64); 5] = [
    ("main", "max-connections", 16),
    ("renderers", "max-size", 8),
    ("requests", "max-concurrent", 64),
    ("order-worker", "maximum-pool-size", 32),
    ("signer", "maximum-pool-size", 4),
];

#[derive(Clone, Copy, Debug)]
enum Fault {
    Tune,
    Reload,
    Refresh,
    Saturate,
    RestartPostgres,
    RestartRedis,
    FreezePostgres,
    FreezeRedis,
}

struct World<'a> {
    postgres: &'a Postgres,
    redis: Redis,
    to_postgres: Proxy,
    to_redis: Proxy,
    random: Rng,
}

fn variable(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

#[test]
#[ignore = "needs PostgreSQL and Redis"]
fn soak() {
    let length = Duration::from_secs(variable("METAPOOL_SOAK_SECONDS", 15));
    let database = Database::postgres();
    let Database::Postgres(postgres) = &database else {
        unreachable!()
    };
    let redis = Redis::start();
    let (to_postgres, to_redis) = (Proxy::start(postgres.addr()), Proxy::start(redis.addr()));
    let random = Rng::with_seed(variable("METAPOOL_SOAK_SEED", 1));
    let mut world = World {
        postgres,
        redis,
        to_postgres,
        to_redis,
        random,
    };

    let (mut acknowledged, mut reported) = (Vec::new(), 0);
    // Short lives that end in SIGTERM under load, then a long one in which a leak would show.
    let lives = length.as_secs() / 60 + 1;
    for life in 0..=lives {
        let mut service = Service::start(&world.config(8));
        let last = life == lives;
        let before = last.then(|| {
            let warm_up = Load::start(&service.app, 8, 1);
            world.torment(&service, length / 10);
            acknowledged.extend(warm_up.stop().acknowledged);
            world.at_rest(&service)
        });
        let load = Load::start(&service.app, 8, 1);
        world.torment(
            &service,
            if last {
                length / 10 * 6
            } else {
                length * 3 / 10 / lives as u32
            },
        );
        let seen = if let Some(before) = before {
            let seen = load.stop();
            let mut after = world.at_rest(&service);
            // A tune's expiry or a control connection may still have a moment to run.
            eventually_blocking("tasks and descriptors are as they were", || {
                after = Footprint::of(&service);
                after.tasks <= before.tasks + 4 && after.descriptors <= before.descriptors + 4
            });
            println!("at rest: {before:?} after the warm-up, {after:?} at the end");
            assert!(after.memory_kib <= before.memory_kib + 8 * 1024);
            service.process.terminate();
            assert!(service.process.wait().success());
            seen
        } else {
            service.process.terminate();
            let clean = service.process.wait().success();
            let abandoned = abandoned_jobs(&service.process.output());
            assert!(abandoned == 0 || !clean, "it abandoned jobs and exited 0");
            reported += abandoned;
            load.stop()
        };
        assert_eq!(seen.hung, 0);
        acknowledged.extend(seen.acknowledged);
    }

    let orders = database.orders();
    assert!(
        acknowledged.iter().all(|id| orders.contains_key(id)),
        "an acknowledged order has no row"
    );
    let without_receipt = acknowledged.iter().filter(|id| !orders[id]).count();
    println!(
        "{} orders, {without_receipt} without a receipt, {reported} jobs reported abandoned",
        acknowledged.len()
    );
    assert!(without_receipt <= reported && acknowledged.len() >= 50);
}

/// How many jobs the report at the end of `output` says `order-worker` abandoned.
fn abandoned_jobs(output: &str) -> usize {
    let (_, report) = output
        .rsplit_once("\n  order-worker: stopped")
        .expect("a report");
    let lines = report
        .lines()
        .skip(1)
        .take_while(|line| line.starts_with("    "));
    lines
        .filter_map(|line| {
            line.trim()
                .strip_prefix("abandoned ")?
                .split(' ')
                .next()?
                .parse::<usize>()
                .ok()
        })
        .sum()
}

#[derive(Debug)]
struct Footprint {
    /// Not counting the executor's idle workers, which its limit bounds.
    tasks: u64,
    descriptors: usize,
    memory_kib: u64,
}

impl Footprint {
    fn of(
        Service {
            app,
            admin,
            process,
        }: &Service,
    ) -> Self {
        let workers = admin.metric("executor_pool_size", "order-worker") as u64;
        assert!(workers <= 32);
        let status = fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap();
        let memory = status
            .lines()
            .find_map(|line| line.strip_prefix("RssAnon:"))
            .unwrap();
        Self {
            tasks: app.get("/demo/tasks").1["tasks"].as_u64().unwrap() - workers,
            descriptors: fs::read_dir(format!("/proc/{}/fd", process.id()))
                .unwrap()
                .count(),
            memory_kib: memory.trim_end_matches("kB").trim().parse().unwrap(),
        }
    }
}

impl World<'_> {
    fn config(&self, workers: u64) -> String {
        let base = config(&self.postgres.url_via(self.to_postgres.addr()))
            .replace(
                "shutdown-timeout: 10s",
                "shutdown-timeout: 10s\n  watch: true",
            )
            .replace(
                "maximum-pool-size: 8",
                &format!("maximum-pool-size: {workers}"),
            );
        with_redis(&base, &self.redis.url_via(self.to_redis.addr()))
    }

    /// Deals faults from a shuffled deck, so that even a short run meets most kinds.
    fn torment(&mut self, service: &Service, length: Duration) {
        use Fault::*;
        let (end, mut deck) = (Instant::now() + length, Vec::new());
        while Instant::now() < end {
            let Some(fault) = deck.pop() else {
                deck = vec![Tune, Tune, Tune, Reload, Refresh, Saturate];
                deck.extend([RestartPostgres, RestartRedis, FreezePostgres, FreezeRedis]);
                self.random.shuffle(&mut deck);
                continue;
            };
            self.cause(fault, service);
            sleep(Duration::from_millis(self.random.u64(100..700)));
            assert_eq!(service.admin.get("/health/live").0, 200);
            for (name, _, most) in LIMITS {
                assert!(
                    service.admin.metric("resource_in_use", name) <= most as f64,
                    "{name} after {fault:?}"
                );
            }
        }
    }

    fn cause(
        &mut self,
        fault: Fault,
        Service {
            app,
            admin,
            process,
        }: &Service,
    ) {
        let (name, key, most) = LIMITS[self.random.usize(..LIMITS.len())];
        let pause = Duration::from_millis(self.random.u64(200..2000));
        let freeze = |link: &Proxy| {
            link.freeze();
            sleep(pause);
            link.thaw();
        };
        match fault {
            Fault::Tune => {
                let ttl = self.random.bool().then_some("2s");
                let tune = json!({ "set": { key: self.random.u64(most / 4..=most) }, "ttl": ttl });
                assert_eq!(admin.post(&format!("/resources/{name}/tune"), tune).0, 200);
            }
            Fault::Reload => {
                let (edited, workers) = (
                    process.config_file().with_extension("new"),
                    self.random.u64(8..=32),
                );
                fs::write(&edited, self.config(workers)).unwrap();
                fs::rename(edited, process.config_file()).unwrap();
            }
            Fault::Refresh => assert_eq!(admin.post("/resources/main/refresh", Value::Null).0, 200),
            Fault::Saturate => {
                drop(app.post(&format!("/demo/saturate/{name}?seconds=1"), Value::Null))
            }
            Fault::RestartPostgres => self.postgres.restart(),
            Fault::RestartRedis => self.redis.restart(),
            Fault::FreezePostgres => freeze(&self.to_postgres),
            Fault::FreezeRedis => freeze(&self.to_redis),
        }
    }

    /// Lets the service catch up with `main` held to two connections, and measures it.
    fn at_rest(&self, service: &Service) -> Footprint {
        let admin = &service.admin;
        for (name, key, most) in LIMITS {
            admin.post(
                &format!("/resources/{name}/tune"),
                json!({ "set": { key: most } }),
            );
        }
        let idle = |name| {
            admin.metric("resource_in_use", name) + admin.metric("resource_waiting", name) == 0.0
        };
        eventually_blocking("the backlog is done", || {
            LIMITS.iter().all(|(name, ..)| idle(name))
        });
        admin.post(
            "/resources/main/tune",
            json!({ "set": { "max-connections": 2 } }),
        );
        // One more is allowed for the connection that cancels abandoned statements.
        eventually_blocking("the server sees the limit", || {
            self.postgres.connections() <= 3
        });
        eventually_blocking("all is well", || admin.get("/health").1["status"] == "up");
        let footprint = Footprint::of(service);
        admin.post("/resources/main/reset", Value::Null);
        footprint
    }
}
