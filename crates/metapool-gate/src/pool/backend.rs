//! What an adapter tells the engine about its objects.

use std::marker::PhantomData;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use metapool_core::{BoxError, Metrics};

use super::{Engine, PoolStats};

/// Makes, checks and ends the objects of an [`Engine`]. Only `create` is required.
///
/// | When | Calls |
/// |---|---|
/// | Made for a waiting caller | `create`, `activate` |
/// | Made ahead of time | `create`, `warm` |
/// | Lent again | `validate` unless it was used a moment ago, `activate` |
/// | Returned | `on_return`, then `cleanup` if that asks for it |
/// | Retired, for any [`Reason`] | `destroy` |
///
/// Every async hook has a time limit, runs to its end even if the caller goes away, and keeps the
/// object's slot meanwhile. A panic in a hook retires that one object. Errors must hold no secret.
pub trait Backend: Sized + Send + Sync + 'static {
    /// What is lent.
    type Object: Send + 'static;

    /// Why a hook failed.
    type Error: Into<BoxError> + Send + 'static;

    /// Makes an object.
    fn create(&self) -> impl Future<Output = Result<Self::Object, Self::Error>> + Send;

    /// Readies a new object that no caller is waiting for. A failure counts as a failure to create.
    fn warm(
        &self,
        _object: &mut Self::Object,
    ) -> impl Future<Output = Result<(), Self::Error>> + Send {
        NoHook::new()
    }

    /// Checks an idle object, for a caller or in the background. A failure casts doubt on the others.
    fn validate(
        &self,
        _object: &mut Self::Object,
    ) -> impl Future<Output = Result<(), Self::Error>> + Send {
        NoHook::new()
    }

    /// Readies an object each time that it is lent.
    fn activate(
        &self,
        _object: &mut Self::Object,
    ) -> impl Future<Output = Result<(), Self::Error>> + Send {
        NoHook::new()
    }

    /// Judges an object as its lease is dropped, without blocking.
    ///
    /// It is not called for one that is discarded, or whose holder panicked.
    fn on_return(&self, _object: &mut Self::Object) -> Returned {
        Returned::Keep
    }

    /// Cleans an object for which `on_return` said [`Returned::Clean`], even one about to be retired.
    ///
    /// It is first polled where the lease is dropped, and moves to a task if it has to wait.
    fn cleanup(
        &self,
        _object: &mut Self::Object,
    ) -> impl Future<Output = Result<Fitness, Self::Error>> + Send {
        async { Ok(Fitness::Fit) }
    }

    /// Ends an object. Like `cleanup`, it starts where the object is retired.
    fn destroy(&self, object: Self::Object) -> impl Future<Output = ()> + Send {
        async { drop(object) }
    }

    /// Lets go of an object that its holder is taking out of the pool.
    fn on_detach(&self, _object: &mut Self::Object) {}

    /// Asks whether the backend answers, without using a slot, when no object is there to validate.
    /// `None` means that there is no way to ask.
    fn probe(&self) -> impl Future<Output = Option<Result<(), Self::Error>>> + Send {
        async { None }
    }

    /// What a failure of `create` or `probe` says about the backend.
    fn fault(&self, _error: &Self::Error) -> Fault {
        Fault::Down
    }

    /// Runs ten times a second while the pool is open. It must not block.
    fn on_tick(&self, _engine: &Engine<Self>) {}

    /// Runs once, when the pool closes. Lent objects may still come back after it. It must not block.
    fn on_close(&self) {}

    /// Called as a refresh begins, to let go of old objects that `create` could otherwise hand out.
    fn on_refresh(&self) {}

    /// Reports the series of this type of pool. The default is `object.*`.
    fn collect(&self, stats: &PoolStats, metrics: &mut Metrics) {
        stats.collect_as_objects(metrics);
    }
}

/// What [`Backend::on_return`] decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Returned {
    /// It can be lent again as it is.
    Keep,
    /// It needs [`Backend::cleanup`] first.
    Clean,
    /// It is to be destroyed.
    Discard(Reason),
}

/// What [`Backend::cleanup`] found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fitness {
    /// It can be lent again.
    Fit,
    /// It is to be destroyed.
    Unfit(Reason),
}

/// What a failure says about the backend.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// It is not serving.
    Down,
    /// It did not answer in time.
    Unresponsive,
    /// It is up, but has no room for another object just now.
    Full,
}

macro_rules! reasons {
    ($($(#[$doc:meta])* $variant:ident = $text:literal,)*) => {
        metapool_core::choice! {
            /// Why an object left its pool.
            #[non_exhaustive]
            pub enum Reason { $($(#[$doc])* $variant = $text,)* }
        }

        impl Reason {
            pub(crate) const ALL: &[Self] = &[$(Self::$variant),*];
        }
    };
}

reasons! {
    /// It came back dead. The others are then in doubt.
    Broken = "broken",
    /// It failed validation or activation.
    Invalid = "invalid",
    /// A hook ran out of time on it. The others are then in doubt.
    Unresponsive = "unresponsive",
    /// It could not be cleaned.
    Unclean = "unclean",
    /// Its caller went away in the middle of using it.
    Cancelled = "cancelled",
    /// A hook, or its holder, panicked.
    Panicked = "panicked",
    /// Its holder discarded it.
    Discarded = "discarded",
    /// Its holder took it for good.
    Detached = "detached",
    /// It was idle for too long.
    Idle = "idle",
    /// It reached `max-lifetime`.
    Lifetime = "lifetime",
    /// The pool's limit or target was lowered.
    Surplus = "surplus",
    /// The pool was refreshed.
    Refreshed = "refreshed",
    /// Its slot had been reclaimed as leaked.
    Leaked = "leaked",
    /// The pool was closed.
    Closed = "closed",
}

/// The future of a hook that does nothing. Having no size, it costs nothing: see [`try_now`].
#[derive(Debug)]
pub struct NoHook<E>(PhantomData<fn() -> E>);

impl<E> NoHook<E> {
    /// A future that is ready with `Ok(())`.
    #[inline]
    #[expect(
        clippy::new_without_default,
        reason = "a future is not a value to default"
    )]
    pub const fn new() -> Self {
        Self(PhantomData)
    }
}

impl<E> Future for NoHook<E> {
    type Output = Result<(), E>;

    #[inline]
    fn poll(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Self::Output> {
        Poll::Ready(Ok(()))
    }
}

/// Runs a hook on the spot if its future has no state, as [`NoHook`] has none. Any other is not
/// called, and is left for the path that can wait.
#[inline]
pub fn try_now<F: Future>(hook: impl FnOnce() -> F) -> Option<F::Output> {
    if size_of::<F>() != 0 {
        return None;
    }
    match pin!(hook()).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => Some(output),
        Poll::Pending => None,
    }
}
