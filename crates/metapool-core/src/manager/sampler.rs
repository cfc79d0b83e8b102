//! Calls resources' synchronous code without trusting it to return.
//!
//! `health` and `collect` run on a thread of the manager's own. If one hangs, that thread is left
//! in it and another goes on with the rest, so no runtime thread is ever lost and exit is not held up.

use std::sync::atomic::Ordering::{AcqRel, Release};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tokio::runtime::Handle;
use tokio::sync::Notify;

use super::{Entry, contain, isolation};

/// How long one call may take, in real time, before it counts as hung.
const PATIENCE: Duration = Duration::from_millis(500);
const HUNG: &str = "does not return";

type Job = Box<dyn FnOnce() + Send>;
type Results<T> = Vec<Result<T, String>>;

#[derive(Default)]
pub(super) struct Sampler {
    /// The way to the thread. The lock also keeps rounds from overlapping, so a resource that is
    /// found in a call has been in it since an earlier round.
    thread: Arc<tokio::sync::Mutex<Option<mpsc::Sender<Job>>>>,
}

impl Sampler {
    /// Gives `call`'s result for each entry, or what went wrong with it. Safe to cancel.
    pub(super) async fn each<T: Send + 'static>(
        &self,
        entries: Arc<[Arc<Entry>]>,
        call: fn(&Entry) -> T,
    ) -> Results<T> {
        let mut thread = self.thread.clone().lock_owned().await;
        let progress = Mutex::new(Progress {
            results: Vec::with_capacity(entries.len()),
            turn: 0,
            calling: false,
            over: false,
        });
        let round = Arc::new(Round {
            entries,
            call,
            progress,
            ended: Condvar::new(),
            done: Notify::new(),
        });
        // In a task, because a round that was cancelled halfway would overlap the next.
        let task = tokio::spawn(async move {
            loop {
                round.assign(&mut thread);
                // Waiting on the blocking pool measures real time, and holds a paused clock still.
                // The answer does not wait for that pool, which the application may have filled.
                let watched = round.clone();
                let mut watchdog = tokio::task::spawn_blocking(move || watched.is_stuck());
                let stuck = tokio::select! {
                    () = round.done.notified() => false,
                    stuck = &mut watchdog => stuck.unwrap_or(false),
                };
                watchdog.abort();
                if !stuck {
                    return round.take_results();
                }
                *thread = None;
            }
        });
        task.await.unwrap_or_default()
    }
}

struct Round<T> {
    entries: Arc<[Arc<Entry>]>,
    call: fn(&Entry) -> T,
    progress: Mutex<Progress<T>>,
    ended: Condvar,
    done: Notify,
}

struct Progress<T> {
    results: Results<T>,
    /// Goes up when a thread is given up on, which tells it so should it ever come back.
    turn: u32,
    calling: bool,
    over: bool,
}

impl<T: Send + 'static> Round<T> {
    fn assign(self: &Arc<Self>, thread: &mut Option<mpsc::Sender<Job>>) {
        let (round, runtime, turn) = (self.clone(), Handle::current(), self.progress.lock().turn);
        let job: Job = Box::new(move || {
            // So that resources read the runtime's clock, paused or not.
            let _runtime = runtime.enter();
            round.work(turn);
        });
        let sender = thread.get_or_insert_with(|| {
            let (sender, jobs) = mpsc::channel::<Job>();
            let builder = isolation::thread("metapool-sampler");
            // If this fails the receiver is dropped, and so the send below fails.
            let _ = builder.spawn(move || jobs.into_iter().for_each(|job| job()));
            sender
        });
        if let Err(mpsc::SendError(job)) = sender.send(job) {
            // Out of threads: sampling without the guard is better than not sampling.
            *thread = None;
            job();
        }
    }

    fn work(&self, turn: u32) {
        let mut progress = self.progress.lock();
        while let Some(entry) = self
            .entries
            .get(progress.results.len())
            .filter(|_| !progress.over)
        {
            if entry.being_sampled.swap(true, AcqRel) {
                progress.results.push(Err(HUNG.to_owned()));
                continue;
            }
            progress.calling = true;
            drop(progress);
            let result = contain(|| (self.call)(entry));
            entry.being_sampled.store(false, Release);
            progress = self.progress.lock();
            if progress.turn != turn {
                return;
            }
            progress.calling = false;
            progress.results.push(result);
        }
        progress.over = true;
        self.ended.notify_all();
        self.done.notify_one();
    }

    /// Waits for the end of the round, or gives up on a thread that stays in one call.
    fn is_stuck(&self) -> bool {
        let mut progress = self.progress.lock();
        while !progress.over {
            let before = (progress.calling, progress.results.len());
            let timed_out = self.ended.wait_for(&mut progress, PATIENCE).timed_out();
            // A thread that has not begun a call is only short of CPU.
            if timed_out && before.0 && !progress.over && before.1 == progress.results.len() {
                progress.turn += 1;
                progress.calling = false;
                progress.results.push(Err(HUNG.to_owned()));
                return true;
            }
        }
        false
    }

    fn take_results(&self) -> Results<T> {
        let mut progress = self.progress.lock();
        progress.over = true;
        std::mem::take(&mut progress.results)
    }
}
