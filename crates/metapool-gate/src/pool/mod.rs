//! The pool engine: admission whose slots carry objects that take time to make, check and end.

mod backend;
mod checkout;
mod engine;
mod hook;
mod lease;
mod returns;
mod rules;
mod standing;
mod stats;
mod supply;
mod upkeep;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crossbeam_utils::CachePadded;
use metapool_core::metrics::Histogram;
use metapool_core::{Refusal, SharedError};
use tokio::sync::Notify;
use tokio_util::sync::{CancellationToken, ReusableBoxFuture};

pub use self::backend::{Backend, Fault, Fitness, NoHook, Reason, Returned, try_now};
pub use self::engine::Engine;
pub use self::lease::Lease;
use self::rules::Rules;
pub use self::stats::PoolStats;
use self::supply::Supply;
use crate::admission::clock::Nanos;
use crate::admission::{Core, Entry, Eviction, Layer};

type PoolCore<B> = Arc<Core<Pool<B>>>;
type Pooled<B> = Box<Entry<Pool<B>>>;

/// Hooks at work on an entry, which they give back unless it proves unfit. It is boxed so that it can
/// move to a task part-way, and the box is kept so that the next one needs no allocation.
type Chore<B> = ReusableBoxFuture<'static, Result<Pooled<B>, Option<SharedError>>>;

/// An object and its history.
pub(crate) struct Item<B: Backend> {
    /// The pool's `generation` when its creation began.
    generation: u32,
    /// The pool's `doubts` when it was last known to be sound.
    doubts: u32,
    /// No hook has touched it since `create`.
    fresh: bool,
    born: Nanos,
    /// Its share, from 0 to 1, of the lifetime jitter.
    luck: f64,
    idle_since: Nanos,
    checked_at: Nanos,
    checkout: Option<Chore<B>>,
    cleanup: Option<Chore<B>>,
    object: B::Object,
}

pub(crate) struct Pool<B: Backend> {
    rules: Rules,
    /// Raised by a refresh. Objects of an earlier one are retired.
    generation: AtomicU32,
    /// Raised when an object is found dead. Objects not validated since are not trusted.
    doubts: AtomicU32,
    /// Whether there is an outage, so that signs of life are worth the lock.
    troubled: AtomicBool,
    /// The background check found nothing idle, and wants the next object that returns.
    check_wanted: AtomicBool,
    /// When a hook last showed that the backend answers, to within a tick.
    answered_at: AtomicU64,
    backend: B,
    /// Taken before the gate's lock, never after. No seat is dropped under it.
    /// Boxed, because its alignment would part the gate's lock from the `Arc`'s count.
    supply: Box<CachePadded<Mutex<Supply>>>,
    /// Signalled when an attempt to create ends.
    attempted: Notify,
    closing: CancellationToken,
    forced: CancellationToken,
    create_time: Histogram,
    exits: [AtomicU64; Reason::ALL.len()],
}

impl<B: Backend> Pool<B> {
    fn new(backend: B) -> Self {
        let closing = CancellationToken::new();
        Self {
            rules: Rules::default(),
            generation: AtomicU32::new(0),
            doubts: AtomicU32::new(0),
            troubled: AtomicBool::new(false),
            check_wanted: AtomicBool::new(false),
            answered_at: AtomicU64::new(0),
            backend,
            supply: Box::new(Mutex::new(Supply::new(closing.child_token())).into()),
            attempted: Notify::new(),
            closing,
            forced: CancellationToken::new(),
            create_time: Histogram::default(),
            exits: Default::default(),
        }
    }

    fn supply(&self) -> MutexGuard<'_, Supply> {
        self.supply.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn doubt(&self) {
        self.doubts.fetch_add(1, Relaxed);
    }

    #[inline]
    fn is_in_doubt(&self, item: &Item<B>) -> bool {
        item.doubts != self.doubts.load(Relaxed)
    }

    fn count_exit(&self, reason: Reason) {
        self.exits[reason as usize].fetch_add(1, Relaxed);
    }

    /// Why the object may not be lent again, if it may not. Without the time, its age is not judged.
    #[inline]
    fn outdated(&self, item: &Item<B>, now: Option<Nanos>) -> Option<Reason> {
        if item.generation != self.generation.load(Relaxed) {
            return Some(Reason::Refreshed);
        }
        // A new object is lent once however short the lifetime, or nobody would ever be served.
        let expired =
            now.is_some_and(|now| !item.fresh && now >= item.born + self.rules.lifetime(item.luck));
        expired.then_some(Reason::Lifetime)
    }
}

impl<B: Backend> Layer for Pool<B> {
    type Item = Item<B>;
    const MINT: Option<fn() -> Item<B>> = None;

    fn replenish(core: &PoolCore<B>) {
        supply::replenish(core);
    }

    fn evict(entry: Pooled<B>, why: Eviction) {
        let reason = match why {
            Eviction::Surplus => Reason::Surplus,
            Eviction::Reclaimed => Reason::Leaked,
            Eviction::Closed => Reason::Closed,
        };
        returns::retire(entry, reason);
    }

    fn explain(core: &Core<Self>, refusal: &mut Refusal, stuck: bool) {
        core.layer
            .supply()
            .standing
            .explain(refusal, stuck, core.clock.now());
    }

    fn tick(core: &PoolCore<B>) {
        upkeep::tick(core);
    }

    fn close(core: &PoolCore<B>) {
        let first = core.close();
        core.layer.closing.cancel();
        if first {
            hook::notify(core, "on_close", || core.layer.backend.on_close());
        }
    }
}
