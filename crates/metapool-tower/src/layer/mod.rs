//! The one layer behind [`RateLimitLayer`] and [`ConcurrencyLimitLayer`], and its parts.
//!
//! A [`LimitLayer`] is made of what it limits ([`Rate`] or [`Concurrency`]), a [`Key`], and what
//! becomes of a refusal ([`Answer`] or [`Fail`]). These names appear in types; code seldom needs
//! to write them.
//!
//! [`Key`]: crate::key::Key

mod body;
mod concurrency;
mod rate;
mod refusal;
mod service;

use std::{marker::PhantomData, sync::Arc};

use tower_layer::Layer;

pub use self::{
    body::PermitBody,
    concurrency::{Concurrency, ConcurrencyLimitLayer, UntilBodyEnds, UntilResponse},
    rate::{Rate, RateLimitLayer},
    refusal::{Answer, Fail, LimitError},
    service::{Limited, ResponseFuture},
};
use crate::key::Total;

/// Puts a limit in front of a service. See [`RateLimitLayer`] and [`ConcurrencyLimitLayer`].
#[derive(Clone, Debug)]
#[must_use]
pub struct LimitLayer<L, K = Total, M = Answer> {
    limit: L,
    key: K,
    mode: PhantomData<fn() -> M>,
}

impl<L, K, M> LimitLayer<L, K, M> {
    fn from_parts(limit: L, key: K) -> Self {
        Self {
            limit,
            key,
            mode: PhantomData,
        }
    }

    /// Applies the limit to each [key](crate::key).
    pub fn per<K2>(self, key: K2) -> LimitLayer<L, K2, M> {
        LimitLayer::from_parts(self.limit, key)
    }

    /// Turns a refusal into a [`LimitError`] rather than an HTTP answer: for an outgoing client,
    /// or a service that is not HTTP.
    pub fn typed_errors(self) -> LimitLayer<L, K, Fail> {
        LimitLayer::from_parts(self.limit, self.key)
    }
}

impl<S, L: Clone, K: Clone, M> Layer<S> for LimitLayer<L, K, M> {
    type Service = Limited<S, L, K, M>;

    fn layer(&self, inner: S) -> Self::Service {
        Limited::new(
            inner,
            Arc::new(LimitLayer::from_parts(self.limit.clone(), self.key.clone())),
        )
    }
}

mod sealed {
    use std::pin::Pin;

    use http::Response;

    pub(super) type Later<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

    pub trait Limit: Send + Sync + 'static {
        type Permit: Send;
        type Refusal: Send;

        /// The decision, if it takes no waiting.
        fn now(&self, key: Option<&str>) -> Option<Result<Self::Permit, Self::Refusal>>;

        fn later<'a>(
            &'a self,
            key: Option<&'a str>,
        ) -> Later<'a, Result<Self::Permit, Self::Refusal>>;

        fn answer(&self, refusal: &Self::Refusal) -> Response<()>;
    }

    /// How long a permit lasts.
    pub trait Hold<Res>: Sized {
        type Output;

        fn hold(self, response: Res) -> Self::Output;
    }

    pub trait Mode<L: Limit, Req, Res, E> {
        type Error;

        fn refuse(limit: &L, request: &Req, refusal: L::Refusal) -> Result<Res, Self::Error>;

        fn inner(error: E) -> Self::Error;
    }
}
