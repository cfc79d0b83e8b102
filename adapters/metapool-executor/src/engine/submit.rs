//! From a submitter's call to an accepted job.

use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use metapool_core::{JobError, Rejected, SubmitError, SubmitErrorKind, instant_after};
use tokio::runtime::Handle;
use tokio::time::Instant;

use super::Engine;
use crate::job::{Cell, Frame, Job, block_until};
use crate::ledger::{Admission, Entry, Patience, Place, Request, Site, Ticket};
use crate::{JobHandle, JobOptions, Runs};

type Submitted<K, J> = Result<JobHandle<<K as Runs<J>>::Output>, Rejected<J>>;

/// What is left for a submitter to do.
enum Next {
    Nothing,
    Wait(Withdrawal, Duration),
    Run(Ticket),
}

impl Engine {
    pub(crate) async fn submit<K: Runs<J>, J: Send + 'static>(
        self: &Arc<Self>,
        job: J,
        options: JobOptions,
        site: Site,
    ) -> Submitted<K, J> {
        let cell = Cell::<K, J>::new(job, self.capture());
        self.submit_cell(cell, options, site).await
    }

    /// As `submit`, for a caller that needs a hold on the job before the submission returns.
    pub(crate) async fn submit_cell<K: Runs<J>, J: Send + 'static>(
        self: &Arc<Self>,
        cell: Arc<Cell<K, J>>,
        options: JobOptions,
        site: Site,
    ) -> Submitted<K, J> {
        let patience = if K::BLOCKS {
            Patience::Waits
        } else {
            Patience::Runs
        };
        let outcome = match self.offer(cell.clone(), &options, patience, site) {
            Ok(Next::Nothing) => Ok(()),
            // Boxed, so that the usual case does not carry a timer about.
            Ok(next) => Box::pin(self.follow(next, cell.clone())).await,
            Err(error) => Err(error),
        };
        self.conclude(cell, outcome)
    }

    /// Submits from synchronous code, blocking the thread only if `wait` is true.
    pub(crate) fn submit_sync<K: Runs<J>, J: Send + 'static>(
        self: &Arc<Self>,
        job: J,
        options: &JobOptions,
        wait: bool,
        site: Site,
    ) -> Submitted<K, J> {
        let cell = Cell::<K, J>::new(job, self.capture());
        let patience = match wait {
            false => Patience::None,
            true if K::BLOCKS && on_plain_thread() => Patience::Runs,
            true => Patience::Waits,
        };
        let outcome =
            self.offer(cell.clone(), options, patience, site)
                .and_then(|next| match next {
                    Next::Nothing => Ok(()),
                    Next::Wait(pending, timeout) => {
                        let outcome = block_until(
                            std::time::Instant::now().checked_add(timeout),
                            pending.admitted(),
                        );
                        pending.resolve(outcome, timeout).map(Withdrawal::keep)
                    }
                    Next::Run(ticket) => {
                        self.run_here(ticket, &*cell);
                        Ok(())
                    }
                });
        self.conclude(cell, outcome)
    }

    /// Takes a queue place for a job that is yet to come.
    pub(crate) async fn reserve(
        self: &Arc<Self>,
        site: Site,
        patience: Patience,
    ) -> Result<Withdrawal, SubmitError> {
        match self.admit(None, site, &JobOptions::new(), patience)? {
            (Admission::Pending(ticket), timeout) => {
                Withdrawal::new(self, ticket).wait(timeout).await
            }
            (Admission::Accepted(ticket) | Admission::CallerRuns(ticket), _) => {
                Ok(Withdrawal::new(self, ticket))
            }
        }
    }

    /// Hands `job` to a worker, waiting for one whatever the policy.
    pub(crate) async fn transfer(
        self: &Arc<Self>,
        job: Arc<dyn Job>,
        site: Site,
    ) -> Result<(), SubmitError> {
        self.lock().stretch();
        let next = self.offer(
            job.clone(),
            &JobOptions::new().transfer(),
            Patience::OnlyWaits,
            site,
        )?;
        self.follow(next, job).await
    }

    /// Starts `job` as a task of its own, outside the limits but within the drain.
    pub(crate) fn start_section<K: Runs<J>, J: Send + 'static>(
        self: &Arc<Self>,
        job: J,
        site: Site,
    ) -> Submitted<K, J> {
        let cell = Cell::<K, J>::new(job, self.capture());
        let mut ledger = self.lock();
        let admitted = ledger.admit_section(
            Entry::new(Some(cell.clone()), site, Instant::now()),
            self.is_called_by_insider(),
        );
        let admitted = admitted.map_err(|kind| ledger.error(&self.name, kind));
        drop(ledger);
        let outcome = admitted.map(|ticket| {
            let section = Section {
                engine: self.clone(),
                ticket,
                job: Some(cell.clone()),
            };
            // A job that waits for its section is waiting for whatever the section waits for.
            let frame = self.calling_job().unwrap_or_else(|| self.frame(ticket));
            self.home().runtime.spawn(section.drive(frame));
        });
        self.conclude(cell, outcome)
    }

    fn offer(
        self: &Arc<Self>,
        mut job: Arc<dyn Job>,
        options: &JobOptions,
        patience: Patience,
        site: Site,
    ) -> Result<Next, SubmitError> {
        if options.is_plain() {
            match self.intake.push(job, site) {
                Ok(first) => {
                    if first {
                        self.announce();
                    }
                    return Ok(Next::Nothing);
                }
                Err(returned) => job = returned,
            }
        }
        Ok(match self.admit(Some(job), site, options, patience)? {
            (Admission::Accepted(_), _) => Next::Nothing,
            (Admission::Pending(ticket), timeout) => {
                Next::Wait(Withdrawal::new(self, ticket), timeout)
            }
            (Admission::CallerRuns(ticket), _) => Next::Run(ticket),
        })
    }

    /// Also returns how long the submitter may wait.
    fn admit(
        self: &Arc<Self>,
        job: Option<Arc<dyn Job>>,
        site: Site,
        options: &JobOptions,
        patience: Patience,
    ) -> Result<(Admission, Duration), SubmitError> {
        let entry = Entry::new(job, site, Instant::now());
        let parent = self.calling_job().map(|frame| frame.ticket);
        let request = Request {
            options,
            patience,
            insider: self.is_called_by_insider(),
            parent,
        };
        let mut ledger = self.lock();
        let admission = ledger
            .admit(entry, &request)
            .map_err(|kind| ledger.error(&self.name, kind))?;
        // A lone job is not worth opening the intake for.
        if options.is_plain() && ledger.len(Place::Normal) > 1 {
            ledger.renew();
        }
        let timeout = match patience {
            Patience::Endless => Duration::MAX,
            _ => options.timeout.unwrap_or(ledger.limits.timeout),
        };
        Ok((admission, timeout))
    }

    async fn follow(self: &Arc<Self>, next: Next, job: Arc<dyn Job>) -> Result<(), SubmitError> {
        match next {
            Next::Nothing => {}
            Next::Wait(pending, timeout) => pending.wait(timeout).await?.keep(),
            Next::Run(ticket) => {
                Section {
                    engine: self.clone(),
                    ticket,
                    job: Some(job),
                }
                .drive(self.frame(ticket))
                .await
            }
        }
        Ok(())
    }

    fn conclude<K: Runs<J>, J: Send + 'static>(
        self: &Arc<Self>,
        cell: Arc<Cell<K, J>>,
        outcome: Result<(), SubmitError>,
    ) -> Submitted<K, J> {
        match outcome {
            Ok(()) => Ok(JobHandle::new(cell, self.clone())),
            Err(error) => Err(Rejected::new(cell.reclaim(), error)),
        }
    }
}

/// Whether this is certainly no async worker thread.
fn on_plain_thread() -> bool {
    Frame::current().map_or_else(|| Handle::try_current().is_err(), |frame| frame.blocking)
}

/// A future that runs outside the workers. If it is dropped part-way, its entry goes with it.
struct Section {
    engine: Arc<Engine>,
    ticket: Ticket,
    /// `None` once it has ended.
    job: Option<Arc<dyn Job>>,
}

impl Section {
    async fn drive(mut self, frame: Frame) {
        if let Some(job) = &self.job {
            job.drive(frame, &mut |panicked| {
                self.engine.finish(self.ticket, panicked)
            })
            .await;
        }
        self.job = None;
    }
}

impl Drop for Section {
    fn drop(&mut self) {
        if let Some(job) = self.job.take() {
            self.engine.finish(self.ticket, false);
            job.fail(JobError::Abandoned);
        }
    }
}

/// A reservation or a pending submission, which is withdrawn on drop unless it is kept.
pub(crate) struct Withdrawal {
    pub(crate) engine: Arc<Engine>,
    pub(crate) ticket: Ticket,
    kept: bool,
}

impl Withdrawal {
    fn new(engine: &Arc<Engine>, ticket: Ticket) -> Self {
        Self {
            engine: engine.clone(),
            ticket,
            kept: false,
        }
    }

    pub(crate) fn keep(mut self) {
        self.kept = true;
    }

    async fn wait(self, timeout: Duration) -> Result<Self, SubmitError> {
        let expiry = {
            // The submitter need not be on a runtime, but the executor is.
            let _runtime = Handle::try_current()
                .is_err()
                .then(|| self.engine.home().runtime.enter());
            tokio::time::timeout_at(instant_after(timeout), self.admitted())
        };
        let outcome = expiry.await.ok();
        self.resolve(outcome, timeout)
    }

    fn admitted(&self) -> impl Future<Output = Result<(), SubmitErrorKind>> {
        poll_fn(|cx| {
            self.engine
                .lock_as_is()
                .poll_submission(self.ticket, cx.waker())
        })
    }

    /// Concludes a wait, whose `outcome` is `None` if the time ran out.
    fn resolve(
        self,
        outcome: Option<Result<(), SubmitErrorKind>>,
        timeout: Duration,
    ) -> Result<Self, SubmitError> {
        match outcome.unwrap_or_else(|| self.engine.lock().time_out(self.ticket)) {
            Ok(()) => Ok(self),
            Err(kind) => Err(self
                .engine
                .lock()
                .error(&self.engine.name, kind)
                .after(timeout)),
        }
    }
}

impl Drop for Withdrawal {
    fn drop(&mut self) {
        if !self.kept {
            self.engine.lock().withdraw(self.ticket);
        }
    }
}
