use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use http_body::{Body, Frame, SizeHint};
use metapool_core::ConcurrencyPermit;
use pin_project_lite::pin_project;

pin_project! {
    /// A response body that holds its call's permit until it ends, fails or is dropped.
    #[derive(Debug)]
    pub struct PermitBody<B> {
        // `None` is the empty body of a refusal.
        #[pin]
        body: Option<B>,
        permit: Option<ConcurrencyPermit>,
    }
}

impl<B: Body> PermitBody<B> {
    #[inline]
    pub(super) fn new(body: B, permit: ConcurrencyPermit) -> Self {
        let permit = (!body.is_end_stream()).then_some(permit);
        Self {
            body: Some(body),
            permit,
        }
    }
}

impl<B: Body> Body for PermitBody<B> {
    type Data = B::Data;
    type Error = B::Error;

    #[inline]
    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        let this = self.project();
        let Some(mut body) = this.body.as_pin_mut() else {
            return Poll::Ready(None);
        };
        let frame = ready!(body.as_mut().poll_frame(cx));
        // A reader may keep the body, and need not poll again after trailers or a known end.
        if !matches!(&frame, Some(Ok(frame)) if frame.is_data()) || body.is_end_stream() {
            *this.permit = None;
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.as_ref().is_none_or(B::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        self.body
            .as_ref()
            .map_or_else(|| SizeHint::with_exact(0), B::size_hint)
    }
}

// Derived, it would ask for `B: Default`, which hyper's bodies are not.
impl<B> Default for PermitBody<B> {
    fn default() -> Self {
        Self {
            body: None,
            permit: None,
        }
    }
}
