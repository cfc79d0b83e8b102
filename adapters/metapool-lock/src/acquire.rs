//! One call to acquire: asking, waiting in line, and cleaning up after a cancel.

use std::{
    io,
    panic::Location,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use metapool_core::{
    LockAnswer, LockError, LockHandle, LockOptions, LockStoreError, LockTurn, instant_after,
};
use tokio::time::{Instant, sleep_until, timeout_at};
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::{
    lease::{Claim, HeldLease, trusted},
    lines::Place,
    lock::Shared,
};

const LONGEST_KEY: usize = 1024;
/// A question gets this long even past the caller's limit, so that a short limit does not make a
/// healthy store look unavailable.
const ANSWER_GRACE: Duration = Duration::from_millis(250);

pub(crate) async fn acquire(
    shared: &Arc<Shared>,
    key: &str,
    options: LockOptions,
    caller: &'static Location<'static>,
) -> Result<LockHandle, LockError> {
    // Taken before the look at `draining`, so that a drain waits for whoever gets past it.
    let busy = shared.ledger.busy();
    if shared.draining.is_cancelled() {
        return Err(shared.closed());
    }
    let Some(started) = shared.started.get() else {
        return Err(LockError::NotStarted {
            resource: Arc::clone(&shared.name),
        });
    };
    if key.is_empty() || key.len() > LONGEST_KEY {
        return Err(shared.invalid(format!(
            "a key must be 1 to {LONGEST_KEY} bytes long, not {}",
            key.len()
        )));
    }
    options
        .fixed_lease
        .map_or(Ok(()), |lease| shared.check_lease(lease))?;
    let (lease, wait, max_waiters) = {
        let settings = shared.settings.borrow();
        (
            settings.lease,
            settings.acquire_timeout,
            settings.max_waiters,
        )
    };

    let claim = Claim {
        shared: Arc::clone(shared),
        started: started.clone(),
        key: key.into(),
        owner: shared.owners.next(),
        lease: options.fixed_lease.unwrap_or(lease),
        renews: options.fixed_lease.is_none(),
        caller,
    };
    let mut attempt = Attempt {
        claim: Arc::new(claim),
        began: Instant::now(),
        left_traces: false,
        _busy: busy,
    };
    let wait = options.wait.unwrap_or(wait);
    if wait.is_zero() {
        return attempt.once().await;
    }
    match shared
        .lines
        .join(&attempt.claim.key, attempt.claim.owner, max_waiters)
    {
        Ok(place) => attempt.in_line(&place, instant_after(wait)).await,
        Err(waiting) => attempt.once().await.map_err(|error| match error {
            LockError::Held { resource, .. } => LockError::TooManyWaiters { resource, waiting },
            other => other,
        }),
    }
}

struct Attempt {
    claim: Arc<Claim>,
    began: Instant,
    /// Whether the store may have a lock, an offer or a place under this owner that no handle owns.
    left_traces: bool,
    _busy: TaskTrackerToken,
}

enum Outcome {
    Granted(LockHandle),
    Refused {
        ask_again_in: Duration,
        ticket: u64,
        was_in_line: bool,
        recovering: bool,
    },
}

impl Attempt {
    async fn once(&mut self) -> Result<LockHandle, LockError> {
        // Otherwise a caller that drops a handle and tries again would be refused by itself.
        self.claim.shared.ledger.releases_of(&self.claim.key).await;
        match self.ask(LockTurn::NowOrNever).await? {
            Outcome::Granted(handle) => Ok(handle),
            Outcome::Refused {
                ask_again_in,
                recovering,
                ..
            } => {
                self.left_traces = false;
                Err(self.refusal(recovering.then(|| instant_after(ask_again_in))))
            }
        }
    }

    async fn in_line(&mut self, place: &Place, deadline: Instant) -> Result<LockHandle, LockError> {
        let shared = Arc::clone(&self.claim.shared);
        let mut turn = LockTurn::Join;
        loop {
            let question = place.begin_question();
            let answer =
                timeout_at(deadline.max(Instant::now() + ANSWER_GRACE), self.ask(turn)).await;
            // `Ok` holds the end of a recovery, if that is what keeps the caller waiting.
            let obstacle = match answer.unwrap_or_else(|_| Err(self.too_slow("the wait ran out"))) {
                Ok(Outcome::Granted(handle)) => {
                    question.granted();
                    return Ok(handle);
                }
                Ok(Outcome::Refused {
                    ask_again_in,
                    ticket,
                    was_in_line,
                    recovering,
                }) => {
                    turn = LockTurn::Resume(ticket);
                    let ask_at = instant_after(ask_again_in);
                    question.refused(ask_at, was_in_line, &self.claim.started.runtime);
                    Ok(recovering.then_some(ask_at))
                }
                // The monitor wakes every waiter once the store answers again.
                Err(error @ LockError::Unavailable { .. }) => Err(error),
                Err(error) => return Err(error),
            };
            tokio::select! {
                biased;
                () = shared.draining.cancelled() => return Err(shared.closed()),
                () = place.woken(), if Instant::now() < deadline => {}
                () = sleep_until(deadline) => {
                    shared.counts.timeouts.fetch_add(1, Relaxed);
                    return Err(obstacle.map_or_else(|error| error, |recovery| self.refusal(recovery)));
                }
            }
        }
    }

    async fn ask(&mut self, turn: LockTurn) -> Result<Outcome, LockError> {
        let claim = &self.claim;
        let had_traces = std::mem::replace(&mut self.left_traces, true);
        // The store starts the lease later than this, so a lease counted from here ends first.
        let sent = Instant::now();
        match claim
            .started
            .store
            .acquire(&claim.key, claim.owner, claim.lease, turn)
            .await
        {
            Ok(LockAnswer::Granted { fencing_token }) => {
                if sent.elapsed() >= trusted(claim.lease) {
                    return Err(self.too_slow("the lease ran out"));
                }
                let handle = HeldLease::begin(Arc::clone(claim), fencing_token, sent)?;
                self.left_traces = false;
                claim.shared.counts.acquired.fetch_add(1, Relaxed);
                claim.shared.counts.wait.record(self.began.elapsed());
                Ok(Outcome::Granted(handle))
            }
            Ok(LockAnswer::Refused {
                ask_again_in,
                ticket,
                was_in_line,
                recovering,
            }) => {
                if recovering && !was_in_line {
                    claim.shared.doubt.notify_one();
                }
                Ok(Outcome::Refused {
                    ask_again_in,
                    ticket,
                    was_in_line,
                    recovering,
                })
            }
            Err(cause) => {
                self.left_traces = had_traces || cause.may_have_run();
                Err(claim.shared.unavailable(cause))
            }
        }
    }

    fn refusal(&self, recovery_ends: Option<Instant>) -> LockError {
        let resource = Arc::clone(&self.claim.shared.name);
        match recovery_ends {
            Some(end) => LockError::Recovering {
                resource,
                retry_after: end.saturating_duration_since(Instant::now()),
            },
            None => LockError::Held {
                resource,
                key: Arc::clone(&self.claim.key),
                waited: self.began.elapsed(),
            },
        }
    }

    fn too_slow(&self, what: &str) -> LockError {
        let cause = io::Error::new(
            io::ErrorKind::TimedOut,
            format!("{what} before its answer came"),
        );
        self.claim
            .shared
            .unavailable(LockStoreError::unanswered(cause))
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        if self.left_traces {
            self.claim.release_in_background();
        }
    }
}
