//! What a layer counts requests by.
//!
//! Requests that lack their key, such as a missing header, all share one empty key, so leaving it
//! out is no way round a limit. A key longer than [`MAX_LEN`] is replaced by a digest of it.

mod buffer;
#[cfg(feature = "axum")]
mod peer;

use std::fmt::{self, Write};

use http::{HeaderName, Request, header::HOST};

pub use self::buffer::{KeyBuffer, MAX_LEN};
#[cfg(feature = "axum")]
pub use self::peer::{IpNet, Peer};

/// Finds the key of a request. [`from_fn`] is the short way to make one.
pub trait Key<Req> {
    /// The key, borrowed from the request or written to `buffer`. `None` is the unkeyed limit.
    fn key<'a>(&self, request: &'a Req, buffer: &'a mut KeyBuffer) -> Option<&'a str>;
}

/// One limit for all requests together.
#[derive(Clone, Copy, Debug, Default)]
pub struct Total;

impl<Req> Key<Req> for Total {
    #[inline]
    fn key<'a>(&self, _: &'a Req, _: &'a mut KeyBuffer) -> Option<&'a str> {
        None
    }
}

/// The first value of a header. A client can send any value, so authenticate it first.
#[derive(Clone, Debug)]
pub struct Header(pub HeaderName);

impl<B> Key<Request<B>> for Header {
    #[inline]
    fn key<'a>(&self, request: &'a Request<B>, buffer: &'a mut KeyBuffer) -> Option<&'a str> {
        Some(
            request
                .headers()
                .get(&self.0)
                .map_or("", |value| buffer.bound(value.as_bytes())),
        )
    }
}

/// The route that axum matched, such as `/orders/{id}`. Add the layer with `Router::layer` or
/// `Router::route_layer`, which run after routing.
#[cfg(feature = "axum")]
#[derive(Clone, Copy, Debug, Default)]
pub struct Route;

#[cfg(feature = "axum")]
impl<B> Key<Request<B>> for Route {
    #[inline]
    fn key<'a>(&self, request: &'a Request<B>, buffer: &'a mut KeyBuffer) -> Option<&'a str> {
        let route = request.extensions().get::<axum::extract::MatchedPath>();
        Some(route.map_or("", |route| buffer.bound(route.as_str().as_bytes())))
    }
}

/// The host that a request is for, in lower case and without its port: a client's per-host limit.
#[derive(Clone, Copy, Debug, Default)]
pub struct Host;

impl<B> Key<Request<B>> for Host {
    fn key<'a>(&self, request: &'a Request<B>, buffer: &'a mut KeyBuffer) -> Option<&'a str> {
        let mut push = |host: &str| {
            host.bytes()
                .for_each(|b| buffer.push(&[b.to_ascii_lowercase()]))
        };
        if let Some(host) = request.uri().host() {
            push(host);
        } else if let Some(header) = request.headers().get(HOST)
            && let Ok(authority) = http::uri::Authority::try_from(header.as_bytes())
        {
            push(authority.host());
        }
        Some(buffer.finish())
    }
}

/// Takes the key from a closure, for any type of request.
pub fn from_fn<F, Req, T>(key: F) -> FromFn<F>
where
    F: Fn(&Req) -> T,
    T: fmt::Display,
{
    FromFn(key)
}

/// Made by [`from_fn`].
#[derive(Clone, Copy)]
pub struct FromFn<F>(F);

impl<F, Req, T> Key<Req> for FromFn<F>
where
    F: Fn(&Req) -> T,
    T: fmt::Display,
{
    fn key<'a>(&self, request: &'a Req, buffer: &'a mut KeyBuffer) -> Option<&'a str> {
        // The buffer takes anything. If the value's `Display` fails, the key is what it wrote.
        let _ = write!(buffer, "{}", (self.0)(request));
        Some(buffer.finish())
    }
}

impl<F> fmt::Debug for FromFn<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FromFn").finish_non_exhaustive()
    }
}
