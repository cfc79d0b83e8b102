//! The waiters of this process, and when each should ask the store again.
//!
//! The store keeps the order. A waiter asks when it is offered its key, or when notices may have
//! been lost. Nobody announces a lease that runs out, so each key has one timer for that, which
//! *prods* one waiter to ask on behalf of all.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use metapool_core::{LockOwner, LockTurn};
use parking_lot::Mutex;
use tokio::{
    runtime::Handle,
    sync::{Notify, watch},
    time::{Instant, timeout_at},
};

#[derive(Default)]
pub(crate) struct Lines(Mutex<All>);

#[derive(Default)]
struct All {
    lines: HashMap<Arc<str>, Line>,
    by_owner: HashMap<LockOwner, Arc<Waiter>>,
    arrivals: u64,
}

#[derive(Default)]
struct Line {
    /// By arrival. It is never empty.
    waiters: BTreeMap<u64, Arc<Waiter>>,
    /// When the latest notice said to ask again. By it an answer can tell that it was overtaken.
    announced: Option<Instant>,
    /// When to prod. The timer starts with the first refusal, and ends when this is dropped.
    prod_at: Option<watch::Sender<Instant>>,
}

#[derive(Default)]
struct Waiter {
    bell: Notify,
    /// Prodded, and has not asked since.
    prodded: AtomicBool,
}

impl Lines {
    /// Adds a waiter, or fails with their number. It comes before the first question, since an
    /// offer can overtake the answer.
    pub(crate) fn join(
        self: &Arc<Self>,
        key: &Arc<str>,
        owner: LockOwner,
        most: usize,
    ) -> Result<Place, usize> {
        let mut all = self.0.lock();
        if all.by_owner.len() >= most {
            return Err(all.by_owner.len());
        }
        all.arrivals += 1;
        let (arrival, waiter) = (all.arrivals, Arc::<Waiter>::default());
        all.by_owner.insert(owner, Arc::clone(&waiter));
        all.lines
            .entry(Arc::clone(key))
            .or_default()
            .waiters
            .insert(arrival, Arc::clone(&waiter));
        Ok(Place {
            lines: Arc::clone(self),
            key: Arc::clone(key),
            owner,
            arrival,
            waiter,
        })
    }

    pub(crate) fn waiting(&self) -> usize {
        self.0.lock().by_owner.len()
    }

    pub(crate) fn offered(&self, owner: LockOwner) {
        if let Some(waiter) = self.0.lock().by_owner.get(&owner) {
            waiter.bell.notify_one();
        }
    }

    pub(crate) fn moved(&self, key: &str, ask_at: Instant) {
        if let Some(line) = self.0.lock().lines.get_mut(key) {
            line.announced = Some(ask_at);
            line.prod_at
                .as_ref()
                .inspect(|prod_at| reschedule(prod_at, ask_at));
        }
    }

    pub(crate) fn wake_all(&self) {
        self.0.lock().lines.values().for_each(Line::wake_all);
    }

    async fn prod_in_time(self: Arc<Self>, key: Arc<str>, mut prod_at: watch::Receiver<Instant>) {
        loop {
            let at = *prod_at.borrow_and_update();
            match timeout_at(at, prod_at.changed()).await {
                Ok(Ok(())) => {}
                Ok(Err(_)) => return,
                Err(_) => {
                    if let Some(line) = self.0.lock().lines.get(&key) {
                        line.prod_if_due();
                    }
                }
            }
        }
    }
}

/// A timer that is early puts itself right, so it is woken only if it would be late.
fn reschedule(prod_at: &watch::Sender<Instant>, to: Instant) {
    prod_at.send_if_modified(|at| std::mem::replace(at, to) > to);
}

impl Line {
    fn wake_all(&self) {
        self.waiters
            .values()
            .for_each(|waiter| waiter.bell.notify_one());
    }

    fn prod_if_due(&self) {
        let now = Instant::now();
        let Some(prod_at) = self.prod_at.as_ref().filter(|at| *at.borrow() <= now) else {
            return;
        };
        // One that ignored the last prod is not being polled. Should this one not be, the next
        // round passes it over too.
        if let Some(waiter) = self
            .waiters
            .values()
            .find(|waiter| !waiter.prodded.swap(true, Relaxed))
        {
            waiter.bell.notify_one();
        }
        prod_at.send_replace(now + LockTurn::OFFER);
    }
}

/// A waiter's place, given up on drop.
pub(crate) struct Place {
    lines: Arc<Lines>,
    key: Arc<str>,
    owner: LockOwner,
    arrival: u64,
    waiter: Arc<Waiter>,
}

impl Place {
    pub(crate) async fn woken(&self) {
        self.waiter.bell.notified().await;
    }

    pub(crate) fn begin_question(&self) -> Question<'_> {
        let announced = self
            .lines
            .0
            .lock()
            .lines
            .get(&self.key)
            .and_then(|line| line.announced);
        Question {
            place: self,
            announced,
            prodded: self.waiter.prodded.swap(false, Relaxed),
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut all = self.lines.0.lock();
        all.by_owner.remove(&self.owner);
        if let Some(line) = all.lines.get_mut(&self.key) {
            line.waiters.remove(&self.arrival);
            if line.waiters.is_empty() {
                all.lines.remove(&self.key);
            }
        }
    }
}

/// A question to the store. If its asker was prodded and may have dropped out of the store's line,
/// so may the others, and they are all woken.
pub(crate) struct Question<'a> {
    place: &'a Place,
    announced: Option<Instant>,
    prodded: bool,
}

impl Question<'_> {
    pub(crate) fn granted(self) {
        let Place { lines, key, .. } = self.place;
        if self.prodded
            && let Some(line) = lines.0.lock().lines.get(key)
        {
            line.wake_all();
        }
    }

    pub(crate) fn refused(self, mut ask_at: Instant, was_in_line: bool, runtime: &Handle) {
        let Place { lines, key, .. } = self.place;
        let mut all = lines.0.lock();
        let Some(line) = all.lines.get_mut(key) else {
            return;
        };
        if self.prodded && !was_in_line {
            line.wake_all();
        }
        if line.announced != self.announced {
            ask_at = line.announced.map_or(ask_at, |at| at.min(ask_at));
        }
        if let Some(prod_at) = &line.prod_at {
            reschedule(prod_at, ask_at);
        } else {
            let (sender, receiver) = watch::channel(ask_at);
            line.prod_at = Some(sender);
            runtime.spawn(Arc::clone(lines).prod_in_time(Arc::clone(key), receiver));
        }
    }
}
