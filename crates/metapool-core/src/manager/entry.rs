//! One resource under management: its start and its stop, each kept from harming the others.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::isolation::{BLOCKED, Pulse, aside, cancel, contain, explain};
use super::vitals::Vitals;
use super::{ResourceManager, ResourceReport};
use crate::metrics::publish::Published;
use crate::tuning::Ledger;
use crate::{
    Abandoned, AnyResource, BoxError, Context, Deadline, Error, Event, Health, Holder, State,
    Status, Tier,
};

const FIRST_RETRY: Duration = Duration::from_millis(100);
const SLOWEST_RETRY: Duration = Duration::from_secs(2);

pub(crate) struct Entry {
    pub(crate) name: Arc<str>,
    pub(crate) resource_type: Arc<str>,
    pub(crate) resource: AnyResource,
    pub(super) tier: Tier,
    pub(super) placed_by_tier: bool,
    pub(super) dependencies: Mutex<Vec<Arc<str>>>,
    /// Held while tuning and while changing state, so that no tune overlaps a stop.
    pub(crate) ledger: Mutex<Ledger>,
    pub(crate) published: Mutex<Published>,
    /// Set while a sampling thread is inside the resource's own code.
    pub(super) being_sampled: AtomicBool,
    /// Set once its start or stop has blocked a thread, perhaps on a lock that its other calls need.
    wedged: AtomicBool,
    /// Cancelled once it is to stop; that ends any attempt to start.
    pub(crate) leaving: CancellationToken,
    vitals: Mutex<Vitals>,
    context: Context,
    /// Held for the length of an attempt to start.
    starting: tokio::sync::Mutex<()>,
    force: CancellationToken,
    stopped: OnceCell<ResourceReport>,
}

impl Entry {
    pub(super) fn new(manager: &ResourceManager, resource: AnyResource, added: bool) -> Arc<Self> {
        let name: Arc<str> = resource.managed.name().into();
        let commons = manager.inner.commons.clone();
        Arc::new(Self {
            context: Context {
                name: name.clone(),
                manager: manager.downgrade(),
                commons,
            },
            name,
            resource_type: resource.managed.resource_type().into(),
            tier: resource.managed.tier(),
            placed_by_tier: added || resource.origins.is_some(),
            dependencies: Mutex::new(
                resource
                    .options
                    .depends_on
                    .iter()
                    .map(|name| Arc::from(&**name))
                    .collect(),
            ),
            ledger: Mutex::new(Ledger::new(&resource)),
            published: Mutex::default(),
            being_sampled: AtomicBool::new(false),
            wedged: AtomicBool::new(false),
            leaving: CancellationToken::new(),
            vitals: Mutex::new(Vitals::new(State::Created)),
            starting: tokio::sync::Mutex::new(()),
            force: manager.inner.force.child_token(),
            stopped: OnceCell::new(),
            resource,
        })
    }

    pub(crate) fn state(&self) -> State {
        self.vitals.lock().state
    }

    pub(crate) fn health(&self) -> Health {
        self.vitals.lock().health.clone()
    }

    /// Both as of one moment: read apart, "starting" could pass for the health of a running resource.
    pub(super) fn state_and_health(&self) -> (State, Health) {
        let vitals = self.vitals.lock();
        (vitals.state, vitals.health.clone())
    }

    pub(crate) fn is_leaving(&self) -> bool {
        self.leaving.is_cancelled()
    }

    /// Its holders, oldest first.
    pub(super) fn holders(&self) -> Vec<Holder> {
        let mut holders = contain(|| self.resource.managed.holders()).unwrap_or_default();
        holders.sort_by_key(|holder| std::cmp::Reverse(holder.age));
        holders
    }

    pub(super) fn observe(&self, sample: Health, now: Instant) {
        let mut vitals = self.vitals.lock();
        if vitals.state != State::Running || !vitals.observe(sample, now) {
            return;
        }
        let health = vitals.health.clone();
        drop(vitals);
        match health.status {
            Status::Up => tracing::info!(resource = &*self.name, "recovered"),
            status => tracing::warn!(resource = &*self.name, reason = &*health.reason, "{status}"),
        }
        self.context.commons.events.send(|| Event::Health {
            resource: self.name.clone(),
            health,
        });
    }

    fn enter(&self, state: State) {
        let _no_tune = self.ledger.lock();
        let mut vitals = self.vitals.lock();
        if vitals.state != state {
            *vitals = Vitals::new(state);
            self.context.commons.events.send(|| Event::State {
                resource: self.name.clone(),
                state,
            });
        }
    }

    /// Starts it. One that is not required gets a moment, and then goes on in the background.
    pub(super) async fn start(self: &Arc<Self>) -> Result<(), Error> {
        if self.resource.options.required {
            return self.attempt(State::Failed).await;
        }
        let (tried, first_attempt) = tokio::sync::oneshot::channel::<()>();
        let entry = self.clone();
        tokio::spawn(async move {
            let (mut tried, mut pause) = (Some(tried), FIRST_RETRY);
            while entry.attempt(State::Starting).await.is_err() {
                tried.take();
                if entry
                    .leaving
                    .run_until_cancelled(sleep(pause))
                    .await
                    .is_none()
                {
                    break;
                }
                pause = (pause * 2).min(SLOWEST_RETRY);
            }
        });
        // Nothing is ever sent: the sender is dropped when the first attempt is over.
        let _ = timeout(Duration::from_secs(1), first_attempt).await;
        Ok(())
    }

    async fn attempt(self: &Arc<Self>, on_failure: State) -> Result<(), Error> {
        let _starting = self.starting.lock().await;
        if self.is_leaving() {
            return Err(Error::ShutDown);
        }
        self.enter(State::Starting);
        let (entry, _pulse) = (self.clone(), Pulse::start());
        let mut task =
            tokio::spawn(async move { entry.resource.managed.start(&entry.context).await });
        let (name, limit) = (self.name.to_string(), self.resource.options.start_timeout);
        let (outcome, unfinished) = tokio::select! {
            biased;
            outcome = &mut task => (Some(outcome), Error::ShutDown),
            () = self.leaving.cancelled() => (cancel(task).await, Error::ShutDown),
            () = sleep(limit) => {
                let reason = self.leaving.run_until_cancelled(self.complaint()).await.flatten();
                (cancel(task).await, Error::StartTimeout { name: name.clone(), timeout: limit, reason })
            }
        };
        let failed = |cause: BoxError| Error::Failed {
            name,
            action: "start",
            cause: cause.into(),
        };
        let error = match outcome {
            Some(Ok(Ok(()))) => {
                self.enter(State::Running);
                tracing::debug!(resource = &*self.name, "started");
                return Ok(());
            }
            Some(Ok(Err(cause))) => failed(cause),
            Some(Err(fault)) if fault.is_panic() => failed(explain(fault).into()),
            Some(Err(_)) => unfinished,
            None => {
                self.wedged.store(true, Relaxed);
                unfinished
            }
        };
        if !self.is_leaving() {
            self.enter(on_failure);
            let health = Health::down(error.to_string());
            // Retries that fail the same way are not news.
            if std::mem::replace(&mut self.vitals.lock().health, health.clone()) != health {
                tracing::warn!(resource = &*self.name, %error, "could not start");
            }
        }
        Err(error)
    }

    /// What its own health check says is wrong, if anything.
    async fn complaint(self: &Arc<Self>) -> Option<String> {
        let (manager, entries) = (self.context.manager()?, [self.clone()].into());
        let sampler = &manager.inner.sampler;
        let mut checked = sampler
            .each(entries, |it| it.resource.managed.health())
            .await;
        let health = checked.pop()?.ok()?;
        (health.status != Status::Up).then(|| health.reason.to_string())
    }

    /// Drains it until `at`, gives it `grace` more to report, and closes it. If a removal is
    /// already doing that, this joins it and hurries it at `at`.
    pub(super) async fn stop(self: &Arc<Self>, at: Instant, grace: Duration) -> ResourceReport {
        self.leaving.cancel();
        let mut stopped = pin!(self.stopped.get_or_init(|| self.close(at, grace)));
        tokio::select! {
            biased;
            report = &mut stopped => return report.clone(),
            () = sleep_until(at) => self.force.cancel(),
        }
        stopped.await.clone()
    }

    async fn close(self: &Arc<Self>, at: Instant, grace: Duration) -> ResourceReport {
        let began = Instant::now();
        let _no_start = self.starting.lock().await;
        let mut report = ResourceReport::new(self.name.clone());
        let state = self.state();
        if state == State::Running {
            self.enter(State::Draining);
            match self
                .drain(Deadline::new(at, self.force.clone()), grace)
                .await
            {
                Ok(left) => report.abandoned = left,
                Err(fault) => report.fault = Some(fault),
            }
        }
        let (entry, unaccounted) = (self.clone(), report.fault.is_some());
        let last_calls = move || {
            let held = unaccounted.then(|| Abandoned::held("hold", entry.holders()));
            (held, contain(|| entry.resource.managed.force_close()))
        };
        let (held, closed) = if self.wedged.load(Relaxed) {
            let hung = (None, Err("did not return".to_owned()));
            aside(last_calls).await.unwrap_or(hung)
        } else {
            last_calls()
        };
        report.abandoned.extend(held);
        report.abandoned.retain(|left| left.count > 0);
        if let Err(fault) = closed {
            report
                .fault
                .get_or_insert(format!("its forced close {fault}"));
        }
        if state != State::Failed {
            self.enter(State::Stopped);
        }
        report.took = began.elapsed();
        report
    }

    async fn drain(
        self: &Arc<Self>,
        deadline: Deadline,
        grace: Duration,
    ) -> Result<Vec<Abandoned>, String> {
        let (entry, theirs) = (self.clone(), deadline.clone());
        // Timed inside its task, so that even with no time left the stop is polled once.
        let stop = async move {
            until_past(&theirs, grace, entry.resource.managed.stop(theirs.clone())).await
        };
        // And timed outside it, in case it blocks its thread.
        let (_pulse, task) = (Pulse::start(), AbortOnDropHandle::new(tokio::spawn(stop)));
        let outcome = until_past(&deadline, grace + BLOCKED, task).await;
        self.wedged.store(outcome.is_none(), Relaxed);
        match outcome {
            Some(Ok(Some(left))) => Ok(left),
            Some(Err(fault)) => Err(format!("its stop {}", explain(fault))),
            Some(Ok(None)) | None => Err("its stop did not return by the deadline".to_owned()),
        }
    }
}

async fn until_past<F: Future>(
    deadline: &Deadline,
    grace: Duration,
    future: F,
) -> Option<F::Output> {
    let mut future = pin!(future);
    match deadline.run(&mut future).await {
        None if !grace.is_zero() => timeout(grace, future).await.ok(),
        output => output,
    }
}
