//! Answers that grow with the number of resources, written as the client takes them.
//!
//! Built whole, one would be tens of megabytes for every client at once, and the allocator would
//! fetch fresh pages for it each time, which costs more than writing it.

use std::convert::Infallible;
use std::iter;

use axum::body::Body;
use futures_util::stream;

/// About the size of a chunk. It is exceeded by the last item in it.
const CHUNK: usize = 32 * 1024;

/// A body of `items`, each added to it by `write`.
pub(super) fn chunked<T>(
    mut items: impl Iterator<Item = T> + Send + 'static,
    mut write: impl FnMut(T, &mut String) + Send + 'static,
) -> Body {
    let chunks = iter::from_fn(move || {
        let mut chunk = String::with_capacity(2 * CHUNK);
        for item in items.by_ref() {
            write(item, &mut chunk);
            if chunk.len() >= CHUNK {
                break;
            }
        }
        (!chunk.is_empty()).then_some(Ok::<_, Infallible>(chunk))
    });
    Body::from_stream(stream::iter(chunks))
}
