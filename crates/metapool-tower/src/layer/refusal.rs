//! What becomes of a call that is refused.

use http::{HeaderValue, Request, Response, StatusCode, header::CONTENT_TYPE};

use super::sealed::{Limit, Mode};

/// A refusal is an HTTP answer with an empty body. A gRPC caller gets the status
/// `RESOURCE_EXHAUSTED` in the place of 429, and `UNAVAILABLE` in the place of 503.
#[derive(Clone, Copy, Debug)]
pub enum Answer {}

/// A refusal is a [`LimitError`].
#[derive(Clone, Copy, Debug)]
pub enum Fail {}

/// The error of a layer with [`typed_errors`](super::LimitLayer::typed_errors).
#[derive(Debug, thiserror::Error)]
pub enum LimitError<R, E> {
    /// The limiter refused, and the inner service was not called.
    #[error(transparent)]
    Refused(R),
    /// The inner service failed.
    #[error(transparent)]
    Inner(E),
}

impl<L: Limit, Req, Res, E> Mode<L, Req, Res, E> for Fail {
    type Error = LimitError<L::Refusal, E>;

    fn refuse(_: &L, _: &Req, refusal: L::Refusal) -> Result<Res, Self::Error> {
        Err(LimitError::Refused(refusal))
    }

    fn inner(error: E) -> Self::Error {
        LimitError::Inner(error)
    }
}

impl<L: Limit, In, Out: Default, E> Mode<L, Request<In>, Response<Out>, E> for Answer {
    type Error = E;

    fn refuse(limit: &L, request: &Request<In>, refusal: L::Refusal) -> Result<Response<Out>, E> {
        let mut response = limit.answer(&refusal).map(|()| Out::default());
        if let Some(kind) = crate::grpc_content_type(request) {
            let (code, message) = match std::mem::take(response.status_mut()) {
                StatusCode::TOO_MANY_REQUESTS => ("8", "rate limit reached"),
                _ => ("14", "the service cannot take the call now"),
            };
            let headers = response.headers_mut();
            headers.insert(CONTENT_TYPE, kind.clone());
            headers.insert("grpc-status", HeaderValue::from_static(code));
            headers.insert("grpc-message", HeaderValue::from_static(message));
        }
        Ok(response)
    }

    fn inner(error: E) -> E {
        error
    }
}

pub(super) fn status(status: StatusCode) -> Response<()> {
    let mut response = Response::new(());
    *response.status_mut() = status;
    response
}
