//! A trivial route under `wrk`, with each layer and without. One core serves and one runs `wrk`.
//!
//! A machine's speed drifts by more than 3% from one second to the next, and `wrk` cannot run for
//! less than a second. So every contender has a runtime and a `wrk` of its own, and one thread
//! drives the runtimes in short turns. A `wrk` sleeps while its server is not being driven.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use axum::Router;
use axum::routing::get;
use metapool_bench::{Bench, Role, Target, Unit};
use metapool_concurrency::ConcurrencyLimit;
use metapool_core::ResourceManager;
use metapool_governor::GovernorLimiter;
use metapool_tower::{ConcurrencyLimitLayer, HttpServer, RateLimitLayer, key};
#[cfg(target_os = "linux")]
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use tokio::runtime::{Builder, Runtime};
use tower::layer::util::Identity;

const TURN: Duration = Duration::from_millis(4);
const WARM_UP: Duration = Duration::from_millis(300);
/// It ends before `wrk` does.
const MEASURED: Duration = Duration::from_millis(2500);
const WRK: [&str; 3] = ["-t1", "-c64", "-d3s"];

const SHARE: Unit = Unit::Higher("% of the bare route's requests");

type AddLayer = fn(Router, GovernorLimiter, ConcurrencyLimit) -> Router;

const CONTENDERS: [(Role, &str, AddLayer); 5] = [
    (Role::Ours, "rate limit for each peer", |app, rate, _| {
        app.layer(RateLimitLayer::new(rate).per(key::Peer::direct()))
    }),
    (Role::Ours, "concurrency limit", |app, _, calls| {
        app.layer(ConcurrencyLimitLayer::new(calls))
    }),
    // What axum charges for any layer.
    (Role::Reference, "a layer that does nothing", |app, _, _| {
        app.layer(Identity::new())
    }),
    (Role::Reference, "no layer", |app, _, _| app),
    // Its distance from the one above is the error of the method.
    (Role::Reference, "no layer, again", |app, _, _| app),
];

/// The place of "no layer" above.
const BARE: usize = 3;

static SERVED: AtomicU64 = AtomicU64::new(0);

pub(super) fn run(bench: &mut Bench) {
    let Some(case) = bench.case("trivial axum route under wrk") else {
        return;
    };
    if let Err(error) = Command::new("wrk").arg("--version").output() {
        return eprintln!(
            "tower/trivial axum route under wrk: not run, since wrk did not start: {error}"
        );
    }
    // One run gives every contender a sample, which waits here until the harness asks for it.
    let samples = &RefCell::new(CONTENDERS.map(|_| VecDeque::new()));
    let mut case = case.unit(SHARE).repeats(9);
    for (index, (role, name, _)) in CONTENDERS.into_iter().enumerate() {
        case = case.measured(role, name, move || {
            let mut samples = samples.borrow_mut();
            if samples[index].is_empty() {
                let queues = samples.iter_mut().zip(race());
                queues.for_each(|(queue, rate)| queue.push_back(rate));
            }
            samples[index].pop_front().expect("a sample")
        });
    }
    case.target_against("no layer", Target::Faster(0.97)).run();
}

/// Each contender's share of the bare route's throughput in the same round, as a median.
fn race() -> [f64; CONTENDERS.len()] {
    let cores = Cores::find();
    cores.move_to(1);
    let mut servers = CONTENDERS.map(|(_, _, add_layer)| Loaded::start(add_layer));
    cores.move_to(0);
    let mut rounds = Vec::new();
    let started = Instant::now();
    while !servers.iter_mut().all(Loaded::is_over) {
        let counts = (WARM_UP..WARM_UP + MEASURED).contains(&started.elapsed());
        let rates = servers.each_ref().map(Loaded::turn);
        rounds.extend(counts.then_some(rates));
    }
    servers.into_iter().for_each(Loaded::finish);
    std::array::from_fn(|index| {
        let share = |rates: &[f64; CONTENDERS.len()]| 100.0 * rates[index] / rates[BARE];
        let mut shares: Vec<_> = rounds.iter().map(share).collect();
        shares.sort_by(f64::total_cmp);
        shares[shares.len() / 2]
    })
}

/// The cores that this thread may run on, which it gets back on drop. Left to the scheduler, some
/// of the `wrk`s share the server's core for a whole run, which slows that contender alone.
struct Cores(#[cfg(target_os = "linux")] CpuSet);

#[cfg(target_os = "linux")]
impl Cores {
    fn find() -> Self {
        Self(sched_getaffinity(None).expect("the thread's cores"))
    }

    /// Keeps this thread, and the processes that it starts, on the `nth` of them.
    fn move_to(&self, nth: usize) {
        let cores = (0..CpuSet::MAX_CPU).filter(|&core| self.0.is_set(core));
        let mut one = CpuSet::new();
        one.set(cores.cycle().nth(nth).expect("a core"));
        sched_setaffinity(None, &one).expect("move to a core");
    }
}

#[cfg(target_os = "linux")]
impl Drop for Cores {
    fn drop(&mut self) {
        sched_setaffinity(None, &self.0).expect("restore the thread's cores");
    }
}

#[cfg(not(target_os = "linux"))]
impl Cores {
    fn find() -> Self {
        Self()
    }

    fn move_to(&self, _: usize) {}
}

/// A server, and the `wrk` that loads it.
struct Loaded {
    _manager: ResourceManager,
    runtime: Runtime,
    wrk: Child,
}

impl Loaded {
    fn start(add_layer: AddLayer) -> Self {
        let runtime = Builder::new_current_thread().enable_all().build();
        let runtime = runtime.expect("a runtime");
        let (manager, rate, calls) = super::limiters();
        let hello = async || {
            SERVED.fetch_add(1, Relaxed);
            "hello"
        };
        let app = add_layer(Router::new().route("/", get(hello)), rate, calls);
        let server = HttpServer::builder("http", app).listen("127.0.0.1:0");
        let server = manager.register(server.build().expect("build"));
        let server = server.expect("register");
        runtime.block_on(manager.start()).expect("start");
        let wrk = Command::new("wrk")
            .args(WRK)
            .arg(format!("http://{}/", server.local_addr().expect("started")))
            .stdout(Stdio::piped())
            .spawn();
        Self {
            _manager: manager,
            runtime,
            wrk: wrk.expect("run wrk"),
        }
    }

    /// Serves for one turn, and returns the requests a second.
    fn turn(&self) -> f64 {
        let (before, started) = (SERVED.load(Relaxed), Instant::now());
        self.runtime
            .block_on(async { tokio::time::sleep(TURN).await });
        (SERVED.load(Relaxed) - before) as f64 / started.elapsed().as_secs_f64()
    }

    fn is_over(&mut self) -> bool {
        self.wrk.try_wait().expect("wait for wrk").is_some()
    }

    fn finish(self) {
        let output = self.wrk.wait_with_output().expect("wrk's output");
        let text = String::from_utf8_lossy(&output.stdout);
        let failed = text.contains("Non-2xx") || text.contains("Socket errors");
        assert!(output.status.success() && !failed, "{text}");
    }
}
