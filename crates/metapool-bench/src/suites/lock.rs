//! Locks in Redis, beside `rslock`.

use std::time::{Duration, Instant};

use metapool_bench::{Bench, Role, Target, Unit, runtime, time_tasks};
use metapool_core::ResourceManager;
use metapool_lock::Lock;
use metapool_redis::RedisClient;
use metapool_testkit::Redis;
use rslock::LockManager;
use tokio::runtime::Runtime;

const LEASE: Duration = Duration::from_secs(1);
const CONTENDERS: usize = 8;
const HOLD: Duration = Duration::from_millis(5);
const ROUND: Duration = Duration::from_secs(2);
const ROUNDS: usize = 3;

const UNCONTENDED: &str = "acquire and release, uncontended";
const RATE: &str = "8 contenders: share of the possible rate";
const WAIT: &str = "8 contenders: p99 wait";
const COMMANDS: &str = "8 contenders: commands for each acquisition";

#[derive(Clone)]
enum Locker {
    Ours(Lock),
    Rslock(LockManager),
}

impl Locker {
    async fn hold(&self, work: impl Future<Output = ()>) {
        match self {
            Self::Ours(locks) => {
                let handle = locks.acquire("bench").await.expect("acquire");
                work.await;
                handle.release().await.expect("release");
            }
            Self::Rslock(locks) => {
                let lock = locks
                    .acquire_no_guard("bench", LEASE)
                    .await
                    .expect("acquire");
                work.await;
                locks.unlock(&lock).await;
            }
        }
    }

    /// The commands that this kind of client has sent. The server's totals also count what
    /// scripts call, so each kind has its own list.
    fn commands(&self, server: &Redis) -> f64 {
        let sent: &[&str] = match self {
            Self::Ours(_) => &["evalsha", "eval", "lrem", "ping", "subscribe"],
            Self::Rslock(_) => &["evalsha", "eval", "set"],
        };
        let stats = server.command(&["info", "commandstats"]);
        let calls = stats.lines().filter_map(|line| {
            let (name, rest) = line.strip_prefix("cmdstat_")?.split_once(":calls=")?;
            rest.split(',')
                .next()?
                .parse::<f64>()
                .ok()
                .filter(|_| sent.contains(&name))
        });
        calls.sum()
    }
}

fn ours(runtime: &Runtime, server: &Redis) -> (ResourceManager, Locker) {
    let manager = ResourceManager::new();
    let client = RedisClient::builder("redis")
        .url(server.url())
        .build()
        .expect("build the client");
    manager.register(client).expect("register the client");
    let lock = Lock::builder("locks")
        .redis("redis")
        .lease(LEASE)
        .build()
        .expect("build the lock");
    let lock = manager.register(lock).expect("register the lock");
    runtime.block_on(manager.start()).expect("start");
    (manager, Locker::Ours(lock))
}

fn rslock(server: &Redis, retry_every: Option<Duration>) -> Locker {
    let mut locks = LockManager::new(vec![server.url()]);
    if let Some(delay) = retry_every {
        locks.set_retry(u32::MAX, delay);
    }
    Locker::Rslock(locks)
}

pub(crate) fn run(bench: &mut Bench) {
    let contended = [RATE, WAIT, COMMANDS].iter().any(|case| bench.wants(case));
    if !contended && !bench.wants(UNCONTENDED) {
        return;
    }
    let (runtime, server) = (runtime(), Redis::start());
    if let Some(case) = bench.case(UNCONTENDED) {
        let (manager, lock) = ours(&runtime, &server);
        let peer = rslock(&server, None);
        let cycles = |locker: &Locker, operations| {
            time_tasks(&runtime, 1, operations, |share| {
                let locker = locker.clone();
                async move {
                    for _ in 0..share {
                        locker.hold(async {}).await;
                    }
                }
            })
        };
        case.ours("metapool", |n| cycles(&lock, n))
            .peer("rslock", |n| cycles(&peer, n))
            .target(Target::Faster(1.0))
            .run();
        runtime.block_on(manager.shutdown());
    }
    if contended {
        contention(bench, &runtime, &server);
    }
}

/// Unless its name says otherwise, each contender has a connection of its own, as a process would.
fn contention(bench: &mut Bench, runtime: &Runtime, server: &Redis) {
    let (_managers, locks): (Vec<_>, Vec<_>) =
        (0..CONTENDERS).map(|_| ours(runtime, server)).unzip();
    let peers = |retry_every| {
        (0..CONTENDERS)
            .map(|_| rslock(server, retry_every))
            .collect::<Vec<_>>()
    };
    let mut teams = [
        (
            Role::Ours,
            "metapool, in one process",
            vec![locks[0].clone(); CONTENDERS],
            Vec::new(),
        ),
        (Role::Ours, "metapool", locks, Vec::new()),
        (Role::Peer, "rslock", peers(None), Vec::new()),
        (
            Role::Peer,
            "rslock, retrying every 5 ms",
            peers(Some(HOLD)),
            Vec::new(),
        ),
    ];
    for _ in 0..ROUNDS {
        for (_, _, lockers, rounds) in &mut teams {
            rounds.push(round(runtime, server, lockers));
        }
    }
    let cases = [
        (RATE, Unit::Higher("%"), Target::AtLeast(95.0)),
        (WAIT, Unit::Lower("ms"), Target::Faster(4.0)),
        (COMMANDS, Unit::Lower("commands"), Target::AtMost(3.0)),
    ];
    for (index, (name, unit, target)) in cases.into_iter().enumerate() {
        let Some(mut case) = bench.case(name) else {
            continue;
        };
        for (role, name, _, rounds) in &teams {
            let mut figures = rounds.iter().map(move |figures| figures[index]);
            case = case.measured(*role, name, move || {
                figures.next().expect("one round for each sample")
            });
        }
        case.unit(unit).repeats(ROUNDS).target(target).run();
    }
}

/// The share of the time that the lock was held, the p99 wait, and the commands for each acquisition.
fn round(runtime: &Runtime, server: &Redis, lockers: &[Locker]) -> [f64; 3] {
    let commands = lockers[0].commands(server);
    let began = Instant::now();
    let contend = |locker: Locker| async move {
        let mut turns = Vec::new();
        while began.elapsed() < ROUND {
            let asked = Instant::now();
            let work = async {
                let granted = Instant::now();
                tokio::time::sleep(HOLD).await;
                turns.push((granted - asked, granted.elapsed()));
            };
            locker.hold(work).await;
        }
        turns
    };
    let tasks: Vec<_> = lockers
        .iter()
        .map(|locker| runtime.spawn(contend(locker.clone())))
        .collect();
    let mut turns: Vec<_> = tasks
        .into_iter()
        .flat_map(|task| runtime.block_on(task).expect("a contender"))
        .collect();
    let elapsed = began.elapsed();
    turns.sort();
    let held: Duration = turns.iter().map(|(_, held)| *held).sum();
    [
        100.0 * held.div_duration_f64(elapsed),
        turns[turns.len() * 99 / 100].0.as_secs_f64() * 1e3,
        (lockers[0].commands(server) - commands) / turns.len() as f64,
    ]
}
