//! One socket to one server.

use std::{
    io,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    task::{Context, Poll},
};

use redis::{
    AsyncConnectionConfig, Cmd, ErrorKind, RedisConnectionInfo, RedisError, RedisResult, Value,
    aio::MultiplexedConnection,
};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    sync::Notify,
};
use tokio_util::sync::CancellationToken;

/// Commands that can queue for the socket before their callers have to take turns.
const SEND_QUEUE: usize = 1024;

/// A connection that is never re-established. It closes when its last user drops it.
#[derive(Debug)]
pub(crate) struct Link {
    /// Differs from that of every other link, and is never 0.
    pub(crate) id: u64,
    /// Rung by callers who doubt that the link is still good.
    pub(super) doubted: Notify,
    /// Rung by callers who were told that the server is a replica.
    pub(super) demoted: Notify,
    connection: MultiplexedConnection,
    shared: Arc<Socket>,
    closed: CancellationToken,
}

#[derive(Debug, Default)]
struct Socket {
    reads: AtomicU64,
    /// Mirrors the token, which takes a lock to read.
    closed: AtomicBool,
}

impl Link {
    /// Logs in over `stream`. Cancelling `parent` closes the link.
    ///
    /// The driver runs on a task of ours, as only its end tells that an idle socket was closed.
    pub(super) async fn over(
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        login: &RedisConnectionInfo,
        config: AsyncConnectionConfig,
        parent: &CancellationToken,
    ) -> RedisResult<Self> {
        static IDS: AtomicU64 = AtomicU64::new(1);

        let shared = Arc::<Socket>::default();
        let stream = Watched {
            stream,
            socket: Arc::clone(&shared),
        };
        let config = config
            .set_response_timeout(None)
            .set_pipeline_buffer_size(SEND_QUEUE);
        let (connection, driver) = MultiplexedConnection::new_with_config(login, stream, config)
            .await
            .map_err(without_login)?;
        let closed = parent.child_token();
        let ended = closed.clone().drop_guard();
        tokio::spawn(async move {
            ended.token().run_until_cancelled(driver).await;
            drop(ended);
        });
        Ok(Self {
            id: IDS.fetch_add(1, Relaxed),
            doubted: Notify::new(),
            demoted: Notify::new(),
            connection,
            shared,
            closed,
        })
    }

    pub(crate) fn connection(&self) -> MultiplexedConnection {
        self.connection.clone()
    }

    /// Sends a command of our own, and turns an error reply into an error.
    pub(super) async fn ask(&self, command: &Cmd) -> RedisResult<Value> {
        command.query_async(&mut self.connection()).await
    }

    /// How often bytes have arrived. A link that is slow counts on; a frozen one does not.
    pub(super) fn reads(&self) -> u64 {
        self.shared.reads.load(Relaxed)
    }

    pub(super) fn is_open(&self) -> bool {
        !self.shared.closed.load(Relaxed)
    }

    pub(super) async fn closed(&self) {
        self.closed.cancelled().await;
    }

    /// Fails whatever is in flight.
    pub(super) fn close(&self) {
        self.shared.closed.store(true, Relaxed);
        self.closed.cancel();
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.close();
    }
}

/// A server quotes the arguments of a command that it does not know, and `HELLO` has the password.
fn without_login(error: RedisError) -> RedisError {
    let detail = error.detail().unwrap_or_default().to_ascii_lowercase();
    if detail.contains("unknown command") {
        let problem =
            "the server does not take HELLO; the client needs RESP3, as in Redis 6 and later";
        (ErrorKind::RESP3NotSupported, problem).into()
    } else {
        error
    }
}

/// A stream that reports its reads and its end.
struct Watched<S> {
    stream: S,
    socket: Arc<Socket>,
}

impl<S> Drop for Watched<S> {
    fn drop(&mut self) {
        self.socket.closed.store(true, Relaxed);
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Watched<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buf.filled().len();
        let polled = Pin::new(&mut self.stream).poll_read(cx, buf);
        if buf.filled().len() > before {
            self.socket.reads.fetch_add(1, Relaxed);
        } else if polled.is_ready() {
            // Marked before any caller hears of it, so that a retry waits for the next link.
            self.socket.closed.store(true, Relaxed);
        }
        polled
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Watched<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, buf)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
