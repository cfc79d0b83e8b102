//! What both kinds of executor are made of: a [`Ledger`] behind a lock, and workers that serve it.

mod drain;
mod intake;
mod submit;
mod workers;

use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use crossbeam_utils::CachePadded;
use metapool_core::{Context, ContextHook, JobContext};
use parking_lot::{Mutex, MutexGuard};
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use self::drain::Group;
use self::intake::{Intake, Lease};
pub(crate) use self::submit::Withdrawal;
use crate::ExecutorKind;
use crate::job::Frame;
use crate::ledger::{Effect, Ledger, Limits, Phase, Ticket};

/// How often a busy ledger is tried before blocking, and how long each pause between is.
const ATTEMPTS: u32 = 8;
const PAUSES: u32 = 32;

pub(crate) struct Engine {
    pub(crate) name: Arc<str>,
    pub(crate) kind: ExecutorKind,
    id: u64,
    hooks: Vec<ContextHook>,
    home: OnceLock<Home>,
    /// Cancelled when the manager's shutdown begins, or this executor alone is stopped.
    pub(crate) shutdown: CancellationToken,
    quiet: Notify,
    threads_started: AtomicU64,
    /// Taken before the intake's lock.
    books: CachePadded<Mutex<Books>>,
    intake: CachePadded<Intake>,
    /// Tells searching threads that there may be a job, so that they need not take a lock to see.
    news: CachePadded<AtomicBool>,
}

/// What an executor learns when it starts.
struct Home {
    runtime: Handle,
    group: Arc<Group>,
    context: Context,
}

struct Books {
    ledger: Ledger,
    lease: Lease,
}

fn unique_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Relaxed)
}

impl Engine {
    pub(crate) fn new(
        name: &str,
        kind: ExecutorKind,
        limits: Limits,
        hooks: Vec<ContextHook>,
    ) -> Arc<Self> {
        Arc::new(Self {
            name: name.into(),
            kind,
            id: unique_id(),
            hooks,
            home: OnceLock::new(),
            shutdown: CancellationToken::new(),
            quiet: Notify::new(),
            threads_started: AtomicU64::new(0),
            books: Mutex::new(Books {
                ledger: Ledger::new(limits),
                lease: Lease::default(),
            })
            .into(),
            intake: Intake::default().into(),
            news: AtomicBool::new(false).into(),
        })
    }

    pub(crate) fn start(self: &Arc<Self>, context: &Context) {
        let home = self.home.get_or_init(|| {
            let group = context.shared::<Group>();
            group.join(self);
            Home {
                runtime: Handle::current(),
                group,
                context: context.clone(),
            }
        });
        let mut ledger = self.lock();
        ledger.crew.fanout = match self.kind {
            ExecutorKind::Threads => 1,
            // A task that is woken runs on the waker's thread unless others are woken with it.
            ExecutorKind::Async => home.runtime.metrics().num_workers(),
        };
        if ledger.phase == Phase::Created {
            ledger.phase = Phase::Running;
        }
    }

    /// The ledger, complete: with the jobs that were in the intake.
    pub(crate) fn lock<'a>(self: &'a Arc<Self>) -> Locked<'a> {
        let mut locked = self.lock_as_is();
        locked.recall();
        locked.clock.refresh();
        locked
    }

    /// The ledger, for a change that takes no room away: the intake may stay open.
    fn lock_as_is<'a>(self: &'a Arc<Self>) -> Locked<'a> {
        Locked {
            engine: self,
            books: Some(
                self.books
                    .try_lock()
                    .unwrap_or_else(|| self.wait_for_books()),
            ),
        }
    }

    /// The lock's own wait soon yields to the kernel, which costs more than several tiny jobs.
    /// Standing back for a moment also lets the holder take its next turns with a warm cache.
    #[cold]
    fn wait_for_books(&self) -> MutexGuard<'_, Books> {
        let attempt = |_| {
            (0..PAUSES).for_each(|_| std::hint::spin_loop());
            self.books.try_lock()
        };
        (0..ATTEMPTS)
            .find_map(attempt)
            .unwrap_or_else(|| self.books.lock())
    }

    pub(crate) fn capture(&self) -> JobContext {
        JobContext::capture(&self.hooks)
    }

    pub(crate) fn is_shutting_down(&self) -> bool {
        self.shutdown.is_cancelled()
            || self
                .home
                .get()
                .is_some_and(|home| home.context.is_shutting_down())
    }

    pub(crate) async fn shutting_down(&self) {
        match self.home.get() {
            Some(home) => drop(
                self.shutdown
                    .run_until_cancelled(home.context.shutdown_begun())
                    .await,
            ),
            None => self.shutdown.cancelled().await,
        }
    }

    /// The job of this executor that is making the present call.
    pub(crate) fn calling_job(&self) -> Option<Frame> {
        Frame::current().filter(|frame| frame.engine == self.id)
    }

    /// Whether the present call comes from a job of any of this manager's executors.
    fn is_called_by_insider(&self) -> bool {
        Frame::current()
            .zip(self.home.get())
            .is_some_and(|(frame, home)| frame.group == home.group.id)
    }

    fn frame(&self, ticket: Ticket) -> Frame {
        Frame {
            group: self.home().group.id,
            engine: self.id,
            ticket,
            blocking: false,
        }
    }

    fn home(&self) -> &Home {
        self.home
            .get()
            .expect("no job is accepted before the executor has started")
    }

    fn perform(self: &Arc<Self>, effect: Effect) {
        match effect {
            Effect::Wake(waker) => waker.wake(),
            Effect::Ring(bell) => bell.waker.wake(),
            Effect::Fail(job, error) => job.fail(error),
            Effect::Hire => self.hire(),
            Effect::Quiet => self.quiet.notify_waiters(),
        }
    }
}

/// The locked ledger. Dropping it settles the ledger, unlocks it, and carries out the effects.
pub(crate) struct Locked<'a> {
    engine: &'a Arc<Engine>,
    /// `None` only while dropping.
    books: Option<MutexGuard<'a, Books>>,
}

impl Locked<'_> {
    fn books(&mut self) -> &mut Books {
        self.books.as_mut().expect("locked until dropped")
    }

    fn recall(&mut self) {
        let intake = &self.engine.intake;
        let Books { ledger, lease } = self.books();
        intake.recall(lease, ledger);
    }

    /// Moves the intake's jobs to the ledger, and opens it for more if that is safe.
    fn renew(&mut self) {
        let intake = &self.engine.intake;
        let Books { ledger, lease } = self.books();
        intake.renew(lease, ledger);
    }
}

impl Deref for Locked<'_> {
    type Target = Ledger;

    fn deref(&self) -> &Ledger {
        &self.books.as_ref().expect("locked until dropped").ledger
    }
}

impl DerefMut for Locked<'_> {
    fn deref_mut(&mut self) -> &mut Ledger {
        &mut self.books().ledger
    }
}

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        let Some(mut books) = self.books.take() else {
            return;
        };
        let Books { ledger, lease } = &mut *books;
        ledger.settle();
        if lease.is_open() && !intake::may_be_open(ledger) {
            self.engine.intake.recall(lease, ledger);
            ledger.settle();
        }
        if ledger.crew.searching > 0 && ledger.startable() > 0 {
            self.engine.announce();
        }
        if !ledger.effects.is_empty() {
            let effects = std::mem::take(&mut ledger.effects);
            drop(books);
            effects
                .into_iter()
                .for_each(|effect| self.engine.perform(effect));
        }
    }
}
