//! Decides when to serve the newest waiter first.
//!
//! Under lasting overload a first-come queue grows until callers give up in it, and then serves each
//! of the others just as it leaves: the backend is busy and nobody gets an answer. Waiters that keep
//! giving up are the sign of that state, and serving the newest ends it.
//!
//! Serving the newest can also be the only reason that anyone gives up. With a fixed set of workers,
//! each of whom comes straight back, the same few take turns and the rest time out for ever. From the
//! inside that looks just like a mild overload, so in both cases first-come is tried again.

use super::clock::{MILLISECOND, Nanos, SECOND};

/// A few cancellations, or many in one instant, are not overload.
const MIN_GIVE_UPS: u32 = 8;
const MIN_SPREAD: Nanos = 40 * MILLISECOND;
/// The least time that a run waits for its next give-up.
const MIN_RUN: Nanos = 100 * MILLISECOND;
/// One waiter in this many must give up for the order to turn, and for it to stay turned.
const ENTER_SHARE: u32 = 20;
const STAY_SHARE: u32 = 50;
/// Counts are halved at this total, so that they follow the recent past.
const MEMORY: u32 = 1024;

/// A sample of newest-first service is at least this long, and serves at least this many.
const SAMPLE_SPAN: Nanos = 250 * MILLISECOND;
const SAMPLE_SERVED: u64 = 64;
/// The pause after a return to first-come. It doubles up to this many times, since under a real
/// overload each return costs some answers.
const RETRY_PAUSE: Nanos = SECOND;
const RETRY_DOUBLINGS: u32 = 4;
/// For this long after a return, the order turns again before anyone has to give up.
const PROBATION: Nanos = 10 * SECOND;
/// After this long without a return, the pause is back to its shortest.
const RETRY_MEMORY: Nanos = 60 * SECOND;

#[derive(Debug, Default)]
pub(crate) struct Overload {
    run: Run,
    /// How often first-come was tried again of late, and when it next may be.
    retries: u32,
    next_retry: Nanos,
    probation: Option<Probation>,
}

/// A return to first-come, and how long callers were seen to wait before they gave up.
#[derive(Clone, Copy, Debug)]
struct Probation {
    began: Nanos,
    patience: Nanos,
}

/// One run of give-ups. The default is none.
#[derive(Debug, Default)]
struct Run {
    /// The run is over if nobody has given up by this time. 0 when there is no run.
    ends: Nanos,
    began: Nanos,
    gave_up: u32,
    served: u32,
    newest_first: bool,
    sample: Sample,
}

/// What has happened since `began`, with the order turned.
#[derive(Debug, Default)]
struct Sample {
    began: Nanos,
    gave_up: u64,
    served: u64,
    /// The longest wait that ended in a give-up.
    patience: Nanos,
}

impl Overload {
    #[inline]
    pub(crate) fn newest_first(&self, now: Nanos) -> bool {
        self.run.newest_first && now < self.run.ends
    }

    pub(crate) fn gave_up(&mut self, now: Nanos, waited: Nanos) {
        // A future that was polled once and dropped never meant to wait.
        if waited < MILLISECOND {
            return;
        }
        let run = &mut self.run;
        if now >= run.ends {
            *run = Run::beginning(now);
        }
        run.extend(now, waited);
        run.gave_up += 1;
        run.sample.gave_up += 1;
        run.sample.patience = run.sample.patience.max(waited);
        if !run.newest_first
            && run.gave_up >= MIN_GIVE_UPS
            && now.saturating_sub(run.began) >= MIN_SPREAD
            && run.one_in(ENTER_SHARE)
        {
            run.turn(now);
        }
        run.forget();
    }

    /// Callers are giving up as soon as they are served. Once the order has turned, they will do so
    /// in the queue instead, which keeps it turned.
    pub(crate) fn cut_off(&mut self, now: Nanos) {
        self.run = Run::turned(now, MIN_RUN);
    }

    #[inline]
    pub(crate) fn served(&mut self, now: Nanos, waited: Nanos) {
        if let Some(probation) = self.probation {
            self.served_on_probation(probation, now, waited);
        }
        if now < self.run.ends {
            self.served_in_run(now);
        }
    }

    fn served_on_probation(&mut self, probation: Probation, now: Nanos, waited: Nanos) {
        let Probation { began, patience } = probation;
        // Those who came before it waited under the other order.
        let failed = now >= began + waited && waited > patience / 4 * 3;
        if self.run.newest_first || now >= began + PROBATION {
            self.probation = None;
        } else if failed {
            self.probation = None;
            self.run = Run::turned(now, patience);
        }
    }

    fn served_in_run(&mut self, now: Nanos) {
        let run = &mut self.run;
        run.served += 1;
        run.sample.served += 1;
        run.newest_first &= run.one_in(STAY_SHARE);
        run.forget();
        if run.newest_first
            && let Some(sample) = run.sample.take_if_complete(now)
            && sample.first_come_may_do()
            && now >= self.next_retry
        {
            self.retry_first_come(now, sample.patience);
        }
    }

    fn retry_first_come(&mut self, now: Nanos, patience: Nanos) {
        if now >= self.next_retry + RETRY_MEMORY {
            self.retries = 0;
        }
        self.run = Run::default();
        self.probation = (patience > 0).then_some(Probation {
            began: now,
            patience,
        });
        self.next_retry = now + (RETRY_PAUSE << self.retries);
        self.retries = (self.retries + 1).min(RETRY_DOUBLINGS);
    }

    /// The queue is empty: whatever overload there was is over.
    #[inline]
    pub(crate) fn drained(&mut self) {
        if self.run.ends != 0 || self.retries != 0 {
            *self = Self::default();
        }
    }
}

impl Run {
    fn beginning(now: Nanos) -> Self {
        Self {
            began: now,
            ..Self::default()
        }
    }

    /// A run that serves the newest at once, and goes on if someone gives up within `patience`.
    fn turned(now: Nanos, patience: Nanos) -> Self {
        let mut run = Self::beginning(now);
        run.gave_up = MIN_GIVE_UPS;
        run.extend(now, patience);
        run.turn(now);
        run
    }

    fn extend(&mut self, now: Nanos, patience: Nanos) {
        self.ends = now + patience.clamp(MIN_RUN, 5 * SECOND);
    }

    fn turn(&mut self, now: Nanos) {
        self.newest_first = true;
        self.sample = Sample::beginning(now);
    }

    fn one_in(&self, share: u32) -> bool {
        self.gave_up * share >= self.gave_up + self.served
    }

    fn forget(&mut self) {
        if self.gave_up + self.served >= MEMORY {
            self.gave_up /= 2;
            self.served /= 2;
        }
    }
}

impl Sample {
    fn beginning(now: Nanos) -> Self {
        Self {
            began: now,
            ..Self::default()
        }
    }

    fn take_if_complete(&mut self, now: Nanos) -> Option<Self> {
        (self.served >= SAMPLE_SERVED && now >= self.began + SAMPLE_SPAN)
            .then(|| std::mem::replace(self, Self::beginning(now)))
    }

    /// Those who are passed over stay for their whole patience. So by Little's law, give-ups divided
    /// by answers is the share of that patience in which first-come would clear the queue.
    fn first_come_may_do(&self) -> bool {
        3 * self.gave_up < 2 * self.served
    }
}
