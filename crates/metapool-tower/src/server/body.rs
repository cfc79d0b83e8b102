//! Request bodies that time out, and response bodies that keep their request in flight.

use std::{
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use axum::BoxError;
use bytes::{Buf, Bytes};
use http::{Request, Version};
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;
use tokio::time::sleep;

use super::{activity::InFlight, state::Server};

/// How long a request's body may be silent once the server is draining.
const DRAINING_STALL: Duration = Duration::from_secs(1);

/// Fails when the client stops sending, so that a half-sent body holds nothing open.
pub(super) struct RequestBody {
    incoming: Incoming,
    server: Arc<Server>,
    /// Running while the handler waits for more.
    stall: Option<Pin<Box<dyn Future<Output = ()> + Send>>>,
}

impl RequestBody {
    pub(super) fn guard(
        request: Request<Incoming>,
        server: &Arc<Server>,
    ) -> Request<axum::body::Body> {
        // A gRPC stream may rightly be silent.
        let grpc =
            request.version() >= Version::HTTP_2 && crate::grpc_content_type(&request).is_some();
        request.map(|incoming| {
            if grpc || incoming.is_end_stream() {
                axum::body::Body::new(incoming)
            } else {
                axum::body::Body::new(Self {
                    incoming,
                    server: Arc::clone(server),
                    stall: None,
                })
            }
        })
    }
}

impl Body for RequestBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let this = self.get_mut();
        if let Poll::Ready(frame) = Pin::new(&mut this.incoming).poll_frame(cx) {
            this.stall = None;
            return Poll::Ready(frame.map(|frame| frame.map_err(Into::into)));
        }
        let stall = this
            .stall
            .get_or_insert_with(|| Box::pin(stalled(Arc::clone(&this.server))));
        ready!(stall.as_mut().poll(cx));
        this.stall = None;
        let error = io::Error::new(io::ErrorKind::TimedOut, "the client stopped sending");
        Poll::Ready(Some(Err(error.into())))
    }

    fn is_end_stream(&self) -> bool {
        self.incoming.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.incoming.size_hint()
    }
}

async fn stalled(server: Arc<Server>) {
    let draining = async {
        server.draining.cancelled().await;
        sleep(DRAINING_STALL).await;
    };
    let _ = tokio::time::timeout(server.settings().stall_timeout, draining).await;
}

pub(super) struct ResponseBody {
    body: axum::body::Body,
    request: Arc<InFlight>,
}

/// hyper drops a body once it has taken the last chunk, and a chunk once it has written it. So each
/// chunk keeps the request in flight, and a drain does not cut off a slow download.
pub(super) struct Chunk {
    bytes: Bytes,
    _request: Arc<InFlight>,
}

impl ResponseBody {
    pub(super) fn new(body: axum::body::Body, request: InFlight) -> Self {
        Self {
            body,
            request: Arc::new(request),
        }
    }
}

impl Body for ResponseBody {
    type Data = Chunk;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Chunk>, axum::Error>>> {
        Pin::new(&mut self.body).poll_frame(cx).map_ok(|frame| {
            frame.map_data(|bytes| Chunk {
                bytes,
                _request: Arc::clone(&self.request),
            })
        })
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Buf for Chunk {
    fn remaining(&self) -> usize {
        self.bytes.remaining()
    }

    fn chunk(&self) -> &[u8] {
        self.bytes.chunk()
    }

    fn advance(&mut self, count: usize) {
        self.bytes.advance(count);
    }
}
