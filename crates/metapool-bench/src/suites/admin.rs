//! The admin endpoint over loopback HTTP: its cost with many pools, what scraping takes from the hot
//! paths, and the command line.

use std::convert::Infallible;
use std::env::{consts::EXE_SUFFIX, current_exe};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use std::{io, thread};

use metapool_adaptive::{AdaptivePool, ObjectFactory};
use metapool_admin::Admin;
use metapool_bench::{Bench, Role, Target, Unit, runtime, time};
use metapool_core::ResourceManager;
use metapool_governor::GovernorLimiter;
use tokio::runtime::Runtime;

const SCRAPE_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) fn run(bench: &mut Bench) {
    for (path, most_millis) in [
        ("health", Some(5.0)),
        ("metrics", Some(100.0)),
        ("resources", None),
    ] {
        if let Some(mut case) = bench.case(format!("GET /{path} with 1,000 pools")) {
            let service = Service::start(1000);
            if let Some(most) = most_millis {
                case = case.target(Target::AtMost(most));
            }
            case.unit(Unit::Lower("ms"))
                .measured(Role::Ours, "1,000 pools", || service.millis(path))
                .run();
        }
        if let Some(case) = bench.case(format!("GET /{path} grows linearly")) {
            let [stated, large] = [1000, 4000].map(Service::start);
            case.unit(Unit::Lower("ms for each 1,000"))
                .measured(Role::Ours, "4,000 pools", || large.millis(path) / 4.0)
                .measured(Role::Peer, "1,000 pools", || stated.millis(path))
                // The larger service fits the processor's caches less well.
                .target(Target::CostsAtMost(1.25))
                .run();
        }
    }

    for pools in [20, 1000] {
        let Some(case) = bench.case(format!("hot paths scraped each second, {pools} pools")) else {
            continue;
        };
        let service = Service::start(pools);
        case.unit(Unit::PerSecond)
            .repeats(7)
            .measured(Role::Ours, "scraped", || service.throughput(true))
            .measured(Role::Peer, "not scraped", || service.throughput(false))
            .target(Target::CostsAtMost(1.02))
            .run();
    }

    if let Some(case) = bench.case("the command's status, 20 pools") {
        let program = current_exe()
            .expect("locate the benchmark")
            .with_file_name(format!("metapool{EXE_SUFFIX}"));
        if !program.exists() {
            return eprintln!(
                "admin: the command is not timed; first run `cargo build --release -p metapool-cli`"
            );
        }
        let service = Service::start(20);
        let status = || {
            let exit = Command::new(&program)
                .args(["status", "--url", &service.url])
                .stdout(Stdio::null())
                .status();
            assert!(exit.expect("run the command").success());
        };
        case.unit(Unit::Lower("ms"))
            .measured(Role::Ours, "metapool status", || {
                time(1, status).as_secs_f64() * 1e3
            })
            .run();
    }
}

struct Numbers;

impl ObjectFactory for Numbers {
    type Object = u64;
    type Error = Infallible;

    async fn create(&self) -> Result<u64, Infallible> {
        Ok(0)
    }
}

struct Service {
    pool: AdaptivePool<Numbers>,
    limiter: GovernorLimiter,
    agent: ureq::Agent,
    url: String,
    runtime: Runtime,
}

impl Service {
    /// Pools, because they have the most series of all types.
    fn start(pools: usize) -> Self {
        let (manager, runtime) = (ResourceManager::new(), runtime());
        let admin = Admin::builder(&manager)
            .listen("127.0.0.1:0")
            .open_reads(true);
        let admin = manager
            .attach(admin.build().expect("build"))
            .expect("attach");
        let register = |index| {
            let pool = AdaptivePool::builder(format!("tenant-{index}"), Numbers).build();
            manager.register(pool.expect("build")).expect("register")
        };
        let pool = (0..pools).map(register).collect::<Vec<_>>().swap_remove(0);
        let limiter = GovernorLimiter::builder("api")
            .limit_for_period(1_000_000_000)
            .refill_period(Duration::from_secs(1));
        let limiter = manager
            .register(limiter.build().expect("build"))
            .expect("register");
        runtime.block_on(manager.start()).expect("start");
        let url = format!("http://{}", admin.local_addr().expect("an address"));
        Self {
            pool,
            limiter,
            agent: ureq::Agent::config_builder().proxy(None).build().into(),
            url,
            runtime,
        }
    }

    fn get(&self, path: &str) -> u64 {
        let response = self
            .agent
            .get(format!("{}/{path}", self.url))
            .call()
            .expect("an answer");
        io::copy(&mut response.into_body().into_reader(), &mut io::sink()).expect("a body")
    }

    fn millis(&self, path: &str) -> f64 {
        time(5, || self.get(path)).as_secs_f64() * 1e3 / 5.0
    }

    /// Rounds a second of a limiter's check and a pool's loan, over one interval.
    fn throughput(&self, scraped: bool) -> f64 {
        let over = AtomicBool::new(false);
        let work = async {
            let mut rounds = 0_u32;
            while !over.load(Relaxed) {
                self.limiter.check().expect("a permit");
                *self.pool.acquire().await.expect("an object") += 1;
                rounds += 1;
            }
            rounds
        };
        thread::scope(|scope| {
            let worker = scope.spawn(|| self.runtime.block_on(work));
            let took = time(1, || {
                let scrape = time(u64::from(scraped), || self.get("metrics"));
                thread::sleep(SCRAPE_INTERVAL.saturating_sub(scrape));
            });
            over.store(true, Relaxed);
            f64::from(worker.join().expect("the worker panicked")) / took.as_secs_f64()
        })
    }
}
