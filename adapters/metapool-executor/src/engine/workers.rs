//! The two sorts of worker. Both take their turns at the ledger in the same way.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::thread;
use std::time::Duration;

use tokio::time::Instant;

use super::Engine;
use crate::ExecutorKind;
use crate::job::{Job, thread_waker};
use crate::ledger::{Assignment, Bell, Place, Ticket};

/// How many times a thread gives way, watching for a job, before it goes to sleep. Waking it would
/// cost a submitter far more than a job does.
const SEARCH_ROUNDS: u32 = 32;

/// What a worker is to do next.
enum Turn {
    Run(Assignment),
    /// There is no job. The worker still counts as searching, so it must ask again.
    Search,
    /// Sleep until the bell rings. A thread may offer to go after this long.
    Rest(Duration),
    Retire,
}

impl Engine {
    pub(super) fn hire(self: &Arc<Self>) {
        let engine = self.clone();
        if self.kind == ExecutorKind::Async {
            self.home().runtime.spawn(
                TaskWorker {
                    engine,
                    retired: false,
                }
                .work(),
            );
            return;
        }
        let name = format!(
            "{}-{}",
            self.name,
            self.threads_started.fetch_add(1, Relaxed) + 1
        );
        if let Err(error) = thread::Builder::new()
            .name(name)
            .spawn(move || engine.work())
        {
            tracing::error!(resource = &*self.name, %error, "cannot start a thread");
            // Not settled, or it would be tried again at once. The next look at the ledger will.
            let crew = &mut self.books.lock().ledger.crew;
            crew.size -= 1;
            crew.searching -= 1;
        }
    }

    pub(super) fn announce(&self) {
        if self.kind == ExecutorKind::Threads && !self.news.load(Relaxed) {
            self.news.store(true, Relaxed);
        }
    }

    /// Reports the job that has `ended`, or else the end of a search, and gets the next thing to do.
    /// A worker that gives its `bell` is willing to rest.
    fn turn(self: &Arc<Self>, ended: Option<(Ticket, bool)>, bell: Option<&Arc<Bell>>) -> Turn {
        let mut ledger = self.lock_as_is();
        if ended.is_none() || ledger.len(Place::Normal) == 0 {
            ledger.clock.refresh();
        }
        let now = ledger.clock.now();
        match ended {
            Some((ticket, panicked)) => {
                ledger.finish(ticket, panicked, now);
                ledger.crew.searching += 1;
                ledger.admit_waiting();
            }
            None if self.kind == ExecutorKind::Threads => self.news.store(false, Relaxed),
            None => {}
        }
        let assignment = ledger.take(now).or_else(|| {
            if bell.is_some() {
                ledger.recall()
            } else {
                ledger.renew()
            }
            ledger.take(now)
        });
        let turn = match (assignment, bell) {
            (Some(assignment), _) => Turn::Run(assignment),
            _ if ledger.is_overstaffed() => {
                ledger.crew.size -= 1;
                Turn::Retire
            }
            (None, Some(bell)) => {
                ledger.rest(bell);
                Turn::Rest(ledger.limits.keep_alive)
            }
            (None, None) => return Turn::Search,
        };
        ledger.crew.searching -= 1;
        turn
    }

    /// The life of a thread.
    fn work(self: Arc<Self>) {
        let _runtime = self.home().runtime.enter();
        let (bell, waker) = (Arc::new(Bell::default()), thread_waker());
        let mut turn = self.turn(None, None);
        loop {
            match turn {
                Turn::Run(Assignment { ticket, job }) => {
                    turn = Turn::Search;
                    job.run(self.frame(ticket), &mut |panicked| {
                        turn = self.turn(Some((ticket, panicked)), None)
                    });
                    release(job);
                }
                Turn::Search => {
                    let heard = (0..SEARCH_ROUNDS).any(|_| {
                        thread::yield_now();
                        self.news.load(Relaxed)
                    });
                    turn = self.turn(None, (!heard).then_some(&bell));
                }
                Turn::Rest(keep_alive) => {
                    bell.waker.register(&waker);
                    if !self.sleep(&bell, keep_alive) {
                        return;
                    }
                    turn = self.turn(None, None);
                }
                Turn::Retire => return,
            }
        }
    }

    /// Sleeps until the bell rings, or returns false if the thread has been let go.
    fn sleep(self: &Arc<Self>, bell: &Arc<Bell>, keep_alive: Duration) -> bool {
        let mut expiry = std::time::Instant::now().checked_add(keep_alive);
        while !bell.is_rung() {
            match expiry.map(|at| at.checked_duration_since(std::time::Instant::now())) {
                Some(Some(left)) => thread::park_timeout(left),
                Some(None) if self.lock().dismiss(bell) => return false,
                Some(None) => expiry = None,
                None => thread::park(),
            }
        }
        true
    }

    /// Lets a blocking job that is about to wait for `child` run it instead.
    pub(crate) fn help_with(self: &Arc<Self>, child: &dyn Job) {
        let parent = self
            .calling_job()
            .filter(|frame| frame.blocking && self.kind == ExecutorKind::Threads);
        if let Some(Assignment { ticket, job }) =
            parent.and_then(|it| self.lock().claim_for(it.ticket, child))
        {
            self.run_here(ticket, &*job);
        }
    }

    /// Runs a job on a thread that is not looking for more.
    pub(super) fn run_here(self: &Arc<Self>, ticket: Ticket, job: &dyn Job) {
        let _runtime = self.home().runtime.enter();
        job.run(self.frame(ticket), &mut |panicked| {
            self.finish(ticket, panicked)
        });
    }

    pub(super) fn finish(self: &Arc<Self>, ticket: Ticket, panicked: bool) {
        self.lock().finish(ticket, panicked, Instant::now());
    }
}

/// Lets go of a job. If its handle is gone this drops its result, which must not end the worker.
fn release(job: Arc<dyn Job>) {
    drop(catch_unwind(AssertUnwindSafe(|| drop(job))));
}

/// A tokio task that runs one job after another, which is cheaper than a task for each.
struct TaskWorker {
    engine: Arc<Engine>,
    retired: bool,
}

impl TaskWorker {
    async fn work(mut self) {
        let (engine, bell) = (&self.engine, Arc::new(Bell::default()));
        let mut turn = Turn::Search;
        loop {
            match turn {
                Turn::Run(Assignment { ticket, job }) => {
                    turn = Turn::Search;
                    let mut done =
                        |panicked| turn = engine.turn(Some((ticket, panicked)), Some(&bell));
                    job.drive(engine.frame(ticket), &mut done).await;
                    release(job);
                    tokio::task::coop::consume_budget().await;
                }
                Turn::Search => turn = engine.turn(None, Some(&bell)),
                Turn::Rest(_) => {
                    poll_fn(|cx| {
                        if !bell.is_rung() {
                            bell.waker.register(cx.waker());
                        }
                        if bell.is_rung() {
                            Poll::Ready(())
                        } else {
                            Poll::Pending
                        }
                    })
                    .await;
                    turn = Turn::Search;
                }
                Turn::Retire => break,
            }
        }
        self.retired = true;
    }
}

impl Drop for TaskWorker {
    /// Only the end of the runtime drops a worker early. Nothing can run after that, and handles
    /// that are held elsewhere must not wait for it.
    fn drop(&mut self) {
        if !self.retired {
            self.engine.abandon();
        }
    }
}
