use std::{marker::PhantomData, panic::Location, sync::Arc};

use http::{Response, StatusCode};
use http_body::Body;
use metapool_core::{AcquireError, ConcurrencyLimiter, ConcurrencyPermit};

use super::{
    Answer, LimitLayer, PermitBody,
    refusal::status,
    sealed::{Hold, Later, Limit},
};
use crate::key::Total;

/// Holds a permit of a [`ConcurrencyLimiter`] for each call, until its response's body ends.
///
/// A call waits for its permit as the limiter's `acquire-timeout` and `max-waiters` allow, and is
/// then answered 503. The limiter's holders show the line that made the layer.
pub type ConcurrencyLimitLayer<K = Total, M = Answer, H = UntilBodyEnds> =
    LimitLayer<Concurrency<H>, K, M>;

/// What a [`ConcurrencyLimitLayer`] limits. `H` says how long a permit lasts.
#[derive(Clone, Debug)]
pub struct Concurrency<H = UntilBodyEnds> {
    limiter: Arc<dyn ConcurrencyLimiter>,
    caller: &'static Location<'static>,
    hold: PhantomData<fn() -> H>,
}

/// A permit lasts until the HTTP response's body ends, fails or is dropped.
#[derive(Clone, Copy, Debug)]
pub enum UntilBodyEnds {}

/// A permit lasts until the inner service has returned its response.
#[derive(Clone, Copy, Debug)]
pub enum UntilResponse {}

impl ConcurrencyLimitLayer {
    /// Applies the limiter's total. With [`per`](LimitLayer::per), `max-per-key` applies as well.
    #[track_caller]
    pub fn new(limiter: impl ConcurrencyLimiter) -> Self {
        let limit = Concurrency {
            limiter: Arc::new(limiter),
            caller: Location::caller(),
            hold: PhantomData,
        };
        Self::from_parts(limit, Total)
    }
}

impl<K, M> ConcurrencyLimitLayer<K, M> {
    /// Gives the permit back as soon as there is a response, whose type is then left alone. It is
    /// how to wrap a service that is not HTTP.
    pub fn until_response(self) -> ConcurrencyLimitLayer<K, M, UntilResponse> {
        let Concurrency {
            limiter, caller, ..
        } = self.limit;
        LimitLayer::from_parts(
            Concurrency {
                limiter,
                caller,
                hold: PhantomData,
            },
            self.key,
        )
    }
}

/// The permit of a call that has no response yet. Dropped so, the call has failed: the inner service
/// returned an error or panicked, or the caller gave up, which is how a timeout looks from here.
#[derive(Debug)]
pub struct Held<H>(Option<ConcurrencyPermit>, PhantomData<fn() -> H>);

impl<H> Held<H> {
    #[inline]
    fn new(permit: ConcurrencyPermit) -> Self {
        Self(Some(permit), PhantomData)
    }

    #[inline]
    fn answered(mut self) -> ConcurrencyPermit {
        self.0.take().expect("only this takes it")
    }
}

impl<H> Drop for Held<H> {
    #[inline]
    fn drop(&mut self) {
        if let Some(permit) = &self.0 {
            permit.mark_failed();
        }
    }
}

impl<H: 'static> Limit for Concurrency<H> {
    type Permit = Held<H>;
    type Refusal = AcquireError;

    #[inline]
    fn now(&self, key: Option<&str>) -> Option<Result<Held<H>, AcquireError>> {
        Some(Ok(Held::new(self.limiter.acquire_now(key, self.caller)?)))
    }

    fn later<'a>(&'a self, key: Option<&'a str>) -> Later<'a, Result<Held<H>, AcquireError>> {
        Box::pin(async move { self.limiter.acquire(key, self.caller).await.map(Held::new) })
    }

    fn answer(&self, refusal: &AcquireError) -> Response<()> {
        tracing::debug!(%refusal, "answering 503");
        status(StatusCode::SERVICE_UNAVAILABLE)
    }
}

impl<B: Body> Hold<Response<B>> for Held<UntilBodyEnds> {
    type Output = Response<PermitBody<B>>;

    #[inline]
    fn hold(self, response: Response<B>) -> Self::Output {
        let mut permit = self.answered();
        if response.status().is_server_error() {
            permit.mark_failed();
        }
        if response.body().size_hint().exact().is_none() {
            // A stream that stays open is no leak.
            permit.mark_long_running();
        }
        response.map(|body| PermitBody::new(body, permit))
    }
}

impl<Res> Hold<Res> for Held<UntilResponse> {
    type Output = Res;

    #[inline]
    fn hold(self, response: Res) -> Res {
        drop(self.answered());
        response
    }
}
