//! The task that watches the wheel and hands due timers to the executor.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures_util::future::{Either, join, select};
use metapool_core::{Abandoned, ManagedExecutor, SubmitErrorKind};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::entry::Site;
use crate::run;
use crate::wheel::{Due, Wheel};

/// The pause before an executor that has yet to start is asked again.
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
            if !expired.is_empty() {
                wheel.line_up(expired);
                self.news.notify_one();
            }
            Poll::Pending
        })
        .await;
    }

    async fn forward(self: &Arc<Self>) {
        loop {
            let (site, closed) = {
                let wheel = self.wheel.lock();
                (
                    wheel.first_due().map(|due| due.entry.lock().site),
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
            match select(self.executor.wait_for_place(site), pin!(self.none_due())).await {
                Either::Left((Ok(place), _)) => run::hand_over(self, place),
                Either::Left((Err(error), _)) if error.kind() == SubmitErrorKind::Closed => {
                    self.abandon()
                }
                Either::Left((Err(_), _)) => tokio::time::sleep(RETRY).await,
                Either::Right(_) => {}
            }
            tokio::task::coop::consume_budget().await;
        }
    }

    /// Ends a wait for room on behalf of timers that were cancelled, which would hold up shutdown.
    async fn none_due(&self) {
        while !self.wheel.lock().due.is_empty() {
            self.news.notified().await;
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
        wheel.line_up(due);
        wheel.wake();
        drop(wheel);
        self.news.notify_one();
        self.give_up(early);
    }

    /// Closes, and ends the due timers too.
    pub(crate) fn abandon(&self) {
        self.close();
        let due = std::mem::take(&mut self.wheel.lock().due);
        self.give_up(due.into_values());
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
