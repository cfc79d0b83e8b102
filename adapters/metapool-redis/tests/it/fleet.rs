//! Real processes. Each test runs this binary again, as workers that report to it over loopback.

use std::{
    collections::BTreeMap,
    process::{Child, Command, Stdio},
    sync::Arc,
    time::{Duration, SystemTime},
};

use metapool_core::{LockHandle, RateLimiter};
use metapool_testkit::{Proxy, Redis, eventually};
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    net::{
        TcpListener, TcpStream,
        tcp::{OwnedReadHalf, OwnedWriteHalf},
    },
};

use crate::{limiter::ALGORITHMS, support::*};

/// In a worker: the test's address and the URL of Redis.
const ASSIGNMENT: &str = "METAPOOL_TEST_WORKER";
const WORKERS: usize = 4;

/// Lines of numbers, in both directions.
struct Wire(Lines<BufReader<OwnedReadHalf>>, OwnedWriteHalf);

impl Wire {
    fn new(stream: TcpStream) -> Self {
        stream.set_nodelay(true).unwrap();
        let (reader, writer) = stream.into_split();
        Self(BufReader::new(reader).lines(), writer)
    }

    /// In a worker, its wire to the test and the URL of Redis.
    async fn assignment() -> Option<(Self, String)> {
        let assignment = std::env::var(ASSIGNMENT).ok()?;
        let (test, url) = assignment.split_once(' ').unwrap();
        Some((
            Self::new(TcpStream::connect(test).await.unwrap()),
            url.to_owned(),
        ))
    }

    async fn send(&mut self, numbers: &[u64]) {
        let line: Vec<_> = numbers.iter().map(u64::to_string).collect();
        self.1
            .write_all(format!("{}\n", line.join(" ")).as_bytes())
            .await
            .unwrap();
    }

    async fn receive<const N: usize>(&mut self) -> [u64; N] {
        let line = tokio::time::timeout(LONG, self.0.next_line())
            .await
            .unwrap()
            .unwrap();
        let numbers = line
            .expect("the other process has gone")
            .split(' ')
            .map(|it| it.parse().unwrap())
            .collect::<Vec<_>>();
        numbers.try_into().unwrap()
    }
}

struct Worker {
    process: Child,
    wire: Wire,
}

impl Worker {
    async fn spawn(test: &str, url: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let process = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", "--include-ignored", "--nocapture", test])
            .env(
                ASSIGNMENT,
                format!("{} {url}", listener.local_addr().unwrap()),
            )
            .stdout(Stdio::null())
            .spawn();
        let process = process.unwrap();
        let (stream, _) = tokio::time::timeout(LONG, listener.accept())
            .await
            .unwrap()
            .unwrap();
        Self {
            process,
            wire: Wire::new(stream),
        }
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn four_processes_racing_for_a_hundred_get_a_hundred() {
    if let Some((mut wire, url)) = Wire::assignment().await {
        for algorithm in ALGORITHMS {
            let (_node, limit) =
                Node::limiting(client(&url), limiter(100, HOUR * 1000).algorithm(algorithm)).await;
            wire.send(&[0]).await;
            wire.receive::<1>().await;
            let calls =
                futures_util::future::join_all((0..100).map(|_| limit.try_acquire(Some("a"), 1)))
                    .await;
            wire.send(&[calls.into_iter().flatten().count() as u64])
                .await;
        }
        return;
    }

    let server = Redis::start();
    let mut workers = Vec::new();
    for _ in 0..WORKERS {
        workers.push(
            Worker::spawn(
                "fleet::four_processes_racing_for_a_hundred_get_a_hundred",
                &server.url(),
            )
            .await,
        );
    }
    for algorithm in ALGORITHMS {
        for worker in &mut workers {
            worker.wire.receive::<1>().await;
        }
        for worker in &mut workers {
            worker.wire.send(&[0]).await;
        }
        let mut granted = 0;
        for worker in &mut workers {
            granted += worker.wire.receive::<1>().await[0];
        }
        assert_eq!(granted, 100, "{algorithm}");
    }
}

const STEPS: u64 = 10_000;
const LEASE: Duration = Duration::from_millis(600);

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill,
    Pause,
    Freeze,
    Restart,
}

/// What the lock protects, and the record of who believed that it held the lock when.
#[derive(Default)]
struct Counter {
    value: u64,
    fence: u64,
    accepted: u64,
    fenced_off: u64,
    /// By fencing token: from when until when its holder took itself for valid.
    history: BTreeMap<u64, (u64, u64)>,
    faults: Vec<(u64, Fault)>,
}

impl Counter {
    fn admits(&mut self, token: u64) -> bool {
        self.fence = self.fence.max(token);
        self.fenced_off += u64::from(token < self.fence);
        token == self.fence
    }
}

/// Microseconds on a clock that all the processes share.
fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_micros() as u64
}

/// The time, and until when the handle says that it is valid.
fn belief(handle: &LockHandle) -> (u64, u64) {
    let now = now();
    (now, now + handle.remaining().as_micros() as u64)
}

/// Reads, adds one and writes, never looking whether it still has the lock: that is the fence's job.
async fn work(mut wire: Wire, url: &str) {
    let (_node, locks) = Node::locking(client(url), lock(LEASE)).await;
    loop {
        let Ok(handle) = locks.acquire("counter").await else {
            continue;
        };
        let (from, until) = belief(&handle);
        wire.send(&[handle.fencing_token(), from, until]).await;
        let [value] = wire.receive().await;
        wire.send(&[value + 1]).await;
        wire.receive::<1>().await;
        let (end, renewed_until) = belief(&handle);
        let end = if renewed_until > end {
            end
        } else {
            end.min(until)
        };
        wire.send(&[end]).await;
        drop(handle);
    }
}

/// Serves one worker, and strikes it between its read and its write when a fault is due.
async fn serve(server: Arc<Redis>, counter: Arc<Mutex<Counter>>) {
    const TEST: &str = "fleet::a_fenced_counter_loses_no_update_whatever_befalls_its_holders";
    let proxy = Proxy::start(server.addr());
    let url = server.url_via(proxy.addr());
    let mut worker = Worker::spawn(TEST, &url).await;
    while counter.lock().accepted < STEPS {
        let [token, from, until] = worker.wire.receive().await;
        let (value, fault) = {
            let mut counter = counter.lock();
            assert!(
                counter.history.insert(token, (from, until)).is_none(),
                "a token was given twice"
            );
            let (current, steps) = (counter.admits(token), counter.accepted);
            (
                counter.value,
                counter
                    .faults
                    .pop_if(|(at, _)| current && *at <= steps)
                    .map(|(_, fault)| fault),
            )
        };
        let overtaken = eventually("another holder has taken over", async || {
            counter.lock().fence > token
        });
        match fault {
            None => {}
            Some(Fault::Kill) => {
                worker.signal(Signal::KILL);
                worker = Worker::spawn(TEST, &url).await;
                continue;
            }
            Some(Fault::Pause) => {
                worker.signal(Signal::STOP);
                overtaken.await;
                worker.signal(Signal::CONT);
            }
            Some(Fault::Freeze) => {
                proxy.freeze();
                overtaken.await;
                proxy.thaw();
            }
            Some(Fault::Restart) => {
                server.kill();
                server.restart();
                overtaken.await;
            }
        }
        worker.wire.send(&[value]).await;
        let [written] = worker.wire.receive().await;
        {
            let mut counter = counter.lock();
            if counter.admits(token) {
                counter.value = written;
                counter.accepted += 1;
            }
        }
        worker.wire.send(&[0]).await;
        let [end] = worker.wire.receive().await;
        counter.lock().history.insert(token, (from, end));
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_fenced_counter_loses_no_update_whatever_befalls_its_holders() {
    if let Some((wire, url)) = Wire::assignment().await {
        return work(wire, &url).await;
    }

    let server = Arc::new(Redis::start());
    let kinds = [Fault::Kill, Fault::Pause, Fault::Freeze, Fault::Restart];
    let faults = (1..=8)
        .rev()
        .map(|number| (number * 1100, kinds[number as usize % 4]))
        .collect();
    let counter = Arc::new(Mutex::new(Counter {
        faults,
        ..Counter::default()
    }));
    futures_util::future::join_all(
        (0..WORKERS).map(|_| serve(Arc::clone(&server), Arc::clone(&counter))),
    )
    .await;

    let counter = counter.lock();
    assert!(counter.faults.is_empty() && counter.accepted >= STEPS);
    assert_eq!(
        counter.value, counter.accepted,
        "an accepted update was lost"
    );
    assert!(
        counter.fenced_off >= 6,
        "each holder that was struck and lived must have been fenced off"
    );
    // In token order, so this also finds a token that went down.
    let valid: Vec<_> = counter
        .history
        .iter()
        .filter(|(_, (from, until))| from < until)
        .collect();
    for pair in valid.windows(2) {
        let ((_, (_, until)), (_, (from, _))) = (pair[0], pair[1]);
        assert!(until <= from, "two holders were valid at once: {pair:?}");
    }
}
