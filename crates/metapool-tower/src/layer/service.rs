use std::{
    fmt,
    future::poll_fn,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use pin_project_lite::pin_project;
use tower_service::Service;

use super::{
    LimitLayer,
    sealed::{Hold, Later, Limit, Mode},
};
use crate::key::{Key, KeyBuffer};

/// A service behind a [`LimitLayer`].
///
/// The limit is applied in `call`, where the key is known, so `poll_ready` holds no permit. A call
/// that has to wait keeps its place from when its future is first polled, and dropping the future
/// gives the place up. Meanwhile it holds none of the inner service's capacity: it goes to a clone,
/// which is made ready once there is a permit.
#[derive(Debug)]
pub struct Limited<S, L, K, M> {
    inner: S,
    layer: Arc<LimitLayer<L, K, M>>,
}

impl<S, L, K, M> Limited<S, L, K, M> {
    pub(super) fn new(inner: S, layer: Arc<LimitLayer<L, K, M>>) -> Self {
        Self { inner, layer }
    }
}

impl<S: Clone, L, K, M> Clone for Limited<S, L, K, M> {
    fn clone(&self) -> Self {
        Self::new(self.inner.clone(), Arc::clone(&self.layer))
    }
}

type Output<L, Res> = <<L as Limit>::Permit as Hold<Res>>::Output;

impl<S, L, K, M, Req> Service<Req> for Limited<S, L, K, M>
where
    S: Service<Req, Future: Send> + Clone + Send + 'static,
    L: Limit<Permit: Hold<S::Response>>,
    K: Key<Req> + Send + Sync + 'static,
    M: Mode<L, Req, Output<L, S::Response>, S::Error> + 'static,
    Req: Send + 'static,
{
    type Response = Output<L, S::Response>;
    type Error = M::Error;
    type Future = ResponseFuture<S::Future, L::Permit, S::Error, Self::Response, M::Error>;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), M::Error>> {
        self.inner.poll_ready(cx).map_err(M::inner)
    }

    #[inline]
    fn call(&mut self, request: Req) -> Self::Future {
        let mut buffer = KeyBuffer::new();
        let key = self.layer.key.key(&request, &mut buffer);
        let (refusal, key) = match self.layer.limit.now(key) {
            Some(Ok(permit)) => {
                let (call, permit) = (self.inner.call(request), Some(permit));
                return ResponseFuture {
                    state: State::Admitted {
                        call,
                        permit,
                        wrap: M::inner,
                    },
                };
            }
            Some(Err(refusal)) => (Some(refusal), None),
            None => (None, key.map(Box::<str>::from)),
        };
        // A ready service may have reserved capacity, which the clone below would wait for without
        // end. So that one is dropped, and the clone is made ready only after the wait.
        self.inner = self.inner.clone();
        let (layer, mut inner) = (Arc::clone(&self.layer), self.inner.clone());
        let rest = Box::pin(async move {
            let decision = match refusal {
                Some(refusal) => Err(refusal),
                None => layer.limit.later(key.as_deref()).await,
            };
            let permit = match decision {
                Ok(permit) => permit,
                Err(refusal) => return M::refuse(&layer.limit, &request, refusal),
            };
            poll_fn(|cx| inner.poll_ready(cx)).await.map_err(M::inner)?;
            let outcome = inner.call(request).await;
            outcome
                .map(|response| permit.hold(response))
                .map_err(M::inner)
        });
        ResponseFuture {
            state: State::Detained { rest },
        }
    }
}

pin_project! {
    /// The future of a [`Limited`] service. A call that is admitted at once is not boxed.
    pub struct ResponseFuture<F, P, Inner, T, E> {
        #[pin]
        state: State<F, P, Inner, T, E>,
    }
}

pin_project! {
    #[project = Projected]
    enum State<F, P, Inner, T, E> {
        Admitted { #[pin] call: F, permit: Option<P>, wrap: fn(Inner) -> E },
        Detained { rest: Later<'static, Result<T, E>> },
    }
}

impl<F, P, Res, Inner, T, E> Future for ResponseFuture<F, P, Inner, T, E>
where
    F: Future<Output = Result<Res, Inner>>,
    P: Hold<Res, Output = T>,
{
    type Output = Result<T, E>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        match self.project().state.project() {
            Projected::Admitted { call, permit, wrap } => {
                let outcome = ready!(call.poll(cx));
                let permit = permit.take().expect("polled after it was ready");
                Poll::Ready(outcome.map(|response| permit.hold(response)).map_err(*wrap))
            }
            Projected::Detained { rest } => rest.as_mut().poll(cx),
        }
    }
}

impl<F, P, Inner, T, E> fmt::Debug for ResponseFuture<F, P, Inner, T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
