//! A pool that its owner built.
//!
//! The engine borrows objects from it and keeps them, so that it knows the age and state of each.
//! deadpool's hooks are private, so to run them an object is given back and borrowed again.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::Poll;
use std::time::Duration;

use deadpool::managed::{HookError, Manager, Object, Pool, PoolError, TimeoutType, Timeouts};
use metapool_core::BoxError;
use parking_lot::Mutex;

pub(crate) struct Adopted<M: Manager> {
    pub(crate) pool: Pool<M>,
    /// Held from giving an object back until it is out again, so that our slots never swap objects.
    turn: Mutex<()>,
    /// A resource that was only built, as a reload does to check a file, must leave the pool alone.
    started: AtomicBool,
}

impl<M: Manager> Adopted<M> {
    pub(crate) fn new<W: From<Object<M>>>(pool: &Pool<M, W>) -> Self {
        // This is deadpool's only way to drop the wrapper type, which would hide the object.
        let pool = pool.weak().upgrade().expect("the caller holds the pool");
        Self {
            pool,
            turn: Mutex::new(()),
            started: AtomicBool::new(false),
        }
    }

    /// Borrows one more object. It waits only if the owner's clones of the pool hold the rest.
    pub(crate) async fn borrow(
        &self,
        into_error: fn(M::Error) -> BoxError,
    ) -> Result<Object<M>, BoxError> {
        self.started.store(true, Relaxed);
        self.exchange(None, None)
            .await
            .map_err(|error| cause(error, into_error))
    }

    /// Runs the owner's hooks and the manager's `recycle`. If they fail, deadpool makes another.
    pub(crate) async fn recycle(
        &self,
        object: Object<M>,
        into_error: fn(M::Error) -> BoxError,
    ) -> Result<Object<M>, BoxError> {
        self.exchange(Some(object), Some(Duration::ZERO))
            .await
            .map_err(|error| cause(error, into_error))
    }

    async fn exchange(
        &self,
        old: Option<Object<M>>,
        wait: Option<Duration>,
    ) -> Result<Object<M>, PoolError<M::Error>> {
        let timeouts = Timeouts {
            wait,
            ..self.pool.timeouts()
        };
        let mut get = pin!(self.pool.timeout_get(&timeouts));
        let mut first = Some(old);
        poll_fn(|cx| -> Poll<_> {
            // A `get` that need not wait takes its object on the first poll.
            let _turn = first.is_some().then(|| self.turn.lock());
            drop(first.take());
            get.as_mut().poll(cx)
        })
        .await
    }

    /// Closes the objects that lie in the pool itself: those from before the adoption, or from a clone.
    /// They could otherwise be swapped into a slot, and outlive a refresh or their lifetime.
    pub(crate) fn close_idle(&self) {
        let _closed = {
            let _turn = self.turn.lock();
            self.pool.retain(|_, _| false)
        };
    }

    pub(crate) fn close(&self) {
        if self.started.load(Relaxed) {
            self.pool.close();
            // deadpool keeps an object that had just been returned to a waiter.
            self.close_idle();
        }
    }

    /// Whether someone waits on the pool itself, for an object that may be idle in the engine.
    pub(crate) fn is_starved(&self) -> bool {
        let status = self.pool.status();
        status.waiting > 0 && status.size >= status.max_size
    }
}

fn cause<E>(error: PoolError<E>, into_error: fn(E) -> BoxError) -> BoxError {
    match error {
        PoolError::Backend(error) | PoolError::PostCreateHook(HookError::Backend(error)) => {
            into_error(error)
        }
        PoolError::PostCreateHook(HookError::Message(message)) => message.into(),
        PoolError::Timeout(TimeoutType::Wait) => {
            "a clone of the adopted pool took the object".into()
        }
        PoolError::Timeout(TimeoutType::Create) => {
            "the adopted pool's `create` timeout ran out".into()
        }
        PoolError::Timeout(TimeoutType::Recycle) => {
            "the adopted pool's `recycle` timeout ran out".into()
        }
        PoolError::Closed => "the adopted pool was closed".into(),
        PoolError::NoRuntimeSpecified => "the adopted pool has timeouts but no runtime".into(),
    }
}
