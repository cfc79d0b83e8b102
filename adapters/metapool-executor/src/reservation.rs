use std::fmt;
use std::marker::PhantomData;

use futures_util::future::BoxFuture;
use metapool_core::{JobContext, JobError, QueuePlace, Work};

use crate::engine::Withdrawal;
use crate::job::Cell;
use crate::kind::Erased;
use crate::ledger::Place;
use crate::{JobHandle, Runs};

/// A place in an executor's queue, from [`reserve`](crate::Executor::reserve).
///
/// Dropping it gives the place back. Shutdown waits until it has been used or dropped.
#[must_use = "dropping a reservation gives its place back"]
pub struct Reservation<K> {
    place: Withdrawal,
    /// The list that its job will join.
    queue: Place,
    kind: PhantomData<fn() -> K>,
}

impl<K> Reservation<K> {
    pub(crate) fn new(place: Withdrawal) -> Self {
        Self {
            place,
            queue: Place::Promised,
            kind: PhantomData,
        }
    }

    /// For a place that is only the first half of an ordinary submission.
    pub(crate) fn discardable(self) -> Self {
        Self {
            queue: Place::Normal,
            ..self
        }
    }

    /// Puts `job` in the place. It neither waits nor fails, even during a drain, and no rejection
    /// policy discards the job. If the drain's deadline has passed, the handle gives
    /// [`JobError::Abandoned`].
    pub fn submit<J: Send + 'static>(self, job: J) -> JobHandle<K::Output>
    where
        K: Runs<J>,
    {
        let context = self.place.engine.capture();
        self.redeem(job, context)
    }

    fn redeem<J: Send + 'static>(self, job: J, context: JobContext) -> JobHandle<K::Output>
    where
        K: Runs<J>,
    {
        let (cell, engine) = (Cell::<K, J>::new(job, context), self.place.engine.clone());
        engine
            .lock()
            .redeem(self.place.ticket, cell.clone(), self.queue);
        self.place.keep();
        JobHandle::new(cell, engine)
    }
}

impl QueuePlace for Reservation<Erased> {
    fn fill(
        self: Box<Self>,
        work: Work,
        context: JobContext,
    ) -> BoxFuture<'static, Result<(), JobError>> {
        Box::pin(self.redeem(work, context))
    }
}

impl<K> fmt::Debug for Reservation<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reservation")
            .field("executor", &self.place.engine.name)
            .finish()
    }
}
