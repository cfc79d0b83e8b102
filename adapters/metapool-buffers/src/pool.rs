//! The handle.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use metapool_core::{AcquireError, AcquireErrorKind, BoxError, Options, Pool, Refusal};
use metapool_gate::{Gate, Permit, Request};

use crate::store::Store;
use crate::{Buffer, BufferPoolBuilder, BufferSettings};

/// Lends byte buffers under one budget. Clones share the pool.
///
/// Callers wait in one queue whatever their size, so small requests cannot starve a large one.
/// Cancelling a wait gives up the place in the queue and loses nothing. A request over
/// `max-capacity` or `max-bytes` fails at once, as [`TooLarge`](AcquireErrorKind::TooLarge).
#[derive(Clone)]
pub struct BufferPool {
    pub(crate) gate: Gate,
    pub(crate) store: Arc<Store>,
}

type Outcome = Result<Buffer, AcquireError>;

impl BufferPool {
    /// Begins a pool named `name`.
    pub fn builder(name: impl Into<String>) -> BufferPoolBuilder {
        BufferPoolBuilder {
            name: name.into(),
            settings: BufferSettings::default(),
            options: Options::default(),
        }
    }

    /// Borrows a buffer of `default-capacity`, waiting up to `acquire-timeout`.
    #[track_caller]
    pub fn acquire(&self) -> impl Future<Output = Outcome> + Send {
        self.wait(self.store.default_capacity(), Request::new())
    }

    /// As [`acquire`](Self::acquire), but waits up to `timeout`.
    #[track_caller]
    pub fn acquire_timeout(&self, timeout: Duration) -> impl Future<Output = Outcome> + Send {
        self.wait(
            self.store.default_capacity(),
            Request::new().timeout(timeout),
        )
    }

    /// As [`acquire`](Self::acquire), but fails instead of waiting. It needs no runtime.
    #[track_caller]
    pub fn try_acquire(&self) -> Outcome {
        self.try_acquire_capacity(self.store.default_capacity())
    }

    /// Borrows a buffer of at least `capacity` bytes, waiting up to `acquire-timeout`.
    #[track_caller]
    pub fn acquire_capacity(&self, capacity: usize) -> impl Future<Output = Outcome> + Send {
        self.wait(capacity, Request::new())
    }

    /// As [`acquire_capacity`](Self::acquire_capacity), but waits up to `timeout`.
    #[track_caller]
    pub fn acquire_capacity_timeout(
        &self,
        capacity: usize,
        timeout: Duration,
    ) -> impl Future<Output = Outcome> + Send {
        self.wait(capacity, Request::new().timeout(timeout))
    }

    /// As [`acquire_capacity`](Self::acquire_capacity), but fails instead of waiting. It needs no runtime.
    #[track_caller]
    #[inline]
    pub fn try_acquire_capacity(&self, capacity: usize) -> Outcome {
        let size = self.size_for(capacity)?;
        self.lend(
            size,
            self.gate.try_acquire(Request::new().weight(size as u64))?,
        )
    }

    pub(crate) async fn wait(&self, capacity: usize, request: Request) -> Outcome {
        let size = self.size_for(capacity)?;
        self.lend(size, self.gate.acquire(request.weight(size as u64)).await?)
    }

    #[inline]
    fn size_for(&self, capacity: usize) -> Result<usize, AcquireError> {
        let size = self.store.size_for(capacity);
        size.ok_or_else(|| self.too_large(format!("{capacity} bytes are more than `max-capacity`")))
    }

    #[inline]
    fn lend(&self, size: usize, permit: Permit) -> Outcome {
        match self.store.take(size) {
            Some((block, home)) => Ok(Buffer {
                block,
                home,
                permit,
            }),
            None => Err(self.too_large(format!("the system cannot allocate {size} bytes"))),
        }
    }

    #[cold]
    fn too_large(&self, why: String) -> AcquireError {
        let mut refusal =
            Refusal::clone(&self.gate.refuse(AcquireErrorKind::TooLarge, Duration::ZERO));
        refusal.cause = Some(BoxError::from(why).into());
        refusal.into()
    }
}

impl Pool for BufferPool {
    type Guard = Buffer;

    fn acquire(&self) -> impl Future<Output = Outcome> + Send {
        Self::acquire(self)
    }

    fn acquire_timeout(&self, timeout: Duration) -> impl Future<Output = Outcome> + Send {
        Self::acquire_timeout(self, timeout)
    }

    fn try_acquire(&self) -> impl Future<Output = Outcome> + Send {
        self.wait(self.store.default_capacity(), Request::new().unless_full())
    }
}

impl fmt::Debug for BufferPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BufferPool")
            .field("name", &self.gate.name())
            .finish_non_exhaustive()
    }
}
