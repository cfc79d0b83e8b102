//! The task that watches the wheel and hands due timers to the executor.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures_util::future::join;
use metapool_core::{Abandoned, ManagedExecutor, SubmitErrorKind};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::entry::{Site, Stage};
use crate::run;
use crate::wheel::{Due, Wheel};

/// The pause before an executor that refuses at once is asked again.
const RETRY: Duration = Duration::from_millis(5);

/// A timer resource that has started.
pub(crate) struct Driver {
    pub(crate) name: Arc<str>,
    pub(crate) executor: Arc<dyn ManagedExecutor>,
    pub(crate) wheel: Mutex<Wheel>,
    /// There are more due timers, or the wheel has closed.
    news: Notify,
    /// How many timers never fired, by call site.
    unfired: Mutex<BTreeMap<Site, usize>>,
}

impl Driver {
    pub(crate) fn new(name: Arc<str>, executor: Arc<dyn ManagedExecutor>) -> Arc<Self> {
        Arc::new(Self {
            name,
            executor,
            wheel: Mutex::new(Wheel::new()),
            news: Notify::new(),
            unfired: Mutex::default(),
        })
    }

    /// Runs until the wheel has closed and every due timer has been handed over.
    pub(crate) async fn run(self: Arc<Self>) {
        join(self.watch(), self.forward()).await;
    }

    /// Never waits for the executor, so timers fall due on time and in order whatever it does.
    async fn watch(&self) {
        poll_fn(|cx| {
            let mut wheel = self.wheel.lock();
            if wheel.closed {
                return Poll::Ready(());
            }
            let expired = wheel.take_expired(cx);
            self.enqueue(&mut wheel, expired);
            Poll::Pending
        })
        .await;
    }

    fn enqueue(&self, wheel: &mut Wheel, mut expired: Vec<Due>) {
        if !expired.is_empty() {
            // The wheel gives the timers of one millisecond in no particular order.
            expired.sort_unstable_by_key(|due| (due.at, due.order));
            wheel.due.extend(expired);
            self.news.notify_one();
        }
    }

    async fn forward(self: &Arc<Self>) {
        loop {
            let (site, closed) = {
                let mut wheel = self.wheel.lock();
                while wheel
                    .due
                    .pop_front_if(|due| due.entry.lock().stage != Stage::Due)
                    .is_some()
                {}
                (
                    wheel.due.front().map(|due| due.entry.lock().site),
                    wheel.closed,
                )
            };
            let Some(site) = site else {
                if closed {
                    return;
                }
                self.news.notified().await;
                continue;
            };
            match self.executor.reserve_for(site).await {
                Ok(place) => run::hand_over(self, place),
                // Whatever the executor's policy, a timer has nobody to be handed back to.
                Err(error) if error.kind() != SubmitErrorKind::Closed => {
                    tokio::time::sleep(RETRY).await
                }
                Err(_) => self.abandon(),
            }
            tokio::task::coop::consume_budget().await;
        }
    }

    /// Refuses new timers, and ends those whose time has not come.
    pub(crate) fn close(&self) {
        let mut wheel = self.wheel.lock();
        wheel.closed = true;
        let now = Instant::now();
        let (due, early): (Vec<_>, Vec<_>) = wheel
            .disarm_all()
            .into_iter()
            .partition(|due| due.at <= now);
        self.enqueue(&mut wheel, due);
        wheel.wake();
        drop(wheel);
        self.news.notify_one();
        self.give_up(early);
    }

    /// Closes, and ends the due timers too.
    pub(crate) fn abandon(&self) {
        self.close();
        let due = std::mem::take(&mut self.wheel.lock().due);
        self.give_up(due);
    }

    fn give_up(&self, timers: impl IntoIterator<Item = Due>) {
        for Due { entry, .. } in timers {
            let mut wheel = self.wheel.lock();
            let mut entry = entry.lock();
            let remains = wheel.end(&mut entry);
            // A periodic job always has a next run, so the loss of that one is no news.
            if remains.is_some() && !entry.is_periodic() {
                *self.unfired.lock().entry(entry.site).or_default() += 1;
            }
            drop((entry, wheel));
            run::discard(remains);
        }
    }

    pub(crate) fn unfired(&self) -> Vec<Abandoned> {
        let describe = |(site, count): (Site, usize)| {
            Abandoned::new(
                format!("unfired timer set at {}:{}", site.file(), site.line()),
                count,
            )
        };
        std::mem::take(&mut *self.unfired.lock())
            .into_iter()
            .map(describe)
            .collect()
    }
}
