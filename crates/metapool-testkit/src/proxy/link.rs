//! One client's connection, and its counterpart to the target.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::mpsc::{self, Receiver, Sender};
use tokio::time::{Instant, sleep};

use super::Shared;

/// Bytes on their way, with when they were read and how long they are to be held.
type Chunk = (Vec<u8>, Instant, Duration);

/// Chunks held for each direction before the sender feels back-pressure.
const IN_FLIGHT: usize = 1024;

pub(super) struct Link {
    shared: Arc<Shared>,
    number: u64,
    open: AtomicBool,
    /// Whether the client's next bytes begin a round trip.
    answered: AtomicBool,
}

impl Link {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        let number = shared.accepted.fetch_add(1, SeqCst);
        shared
            .peak
            .fetch_max(shared.open.fetch_add(1, SeqCst) + 1, SeqCst);
        Self {
            shared,
            number,
            open: AtomicBool::new(true),
            answered: AtomicBool::new(true),
        }
    }

    pub(super) async fn carry(self, client: TcpStream) {
        let _ = client.set_nodelay(true);
        let (from_client, to_client) = client.into_split();
        let (requests, pending_requests) = mpsc::channel(IN_FLIGHT);
        let (replies, pending_replies) = mpsc::channel(IN_FLIGHT);

        let target_side = async {
            self.thawed().await;
            let target = self.shared.rules.borrow().target;
            let target = TcpStream::connect(target).await?;
            target.set_nodelay(true)?;
            let (from_target, to_target) = target.into_split();
            tokio::join!(
                self.read(from_target, replies, false),
                self.write(to_target, pending_requests, false)
            );
            io::Result::Ok(())
        };
        // A target that cannot be reached drops `replies`, which closes the client's side.
        let _ = tokio::join!(
            self.read(from_client, requests, true),
            self.write(to_client, pending_replies, true),
            target_side,
        );
    }

    async fn read(&self, mut from: impl AsyncRead + Unpin, queue: Sender<Chunk>, is_client: bool) {
        let mut buffer = vec![0; 16 * 1024];
        loop {
            let length = tokio::select! {
                read = from.read(&mut buffer) => read.unwrap_or(0),
                () = queue.closed() => 0,
            };
            if length == 0 {
                return self.count_closed();
            }
            if is_client && self.answered.swap(false, SeqCst) {
                self.shared.round_trips.fetch_add(1, SeqCst);
            }
            let rules = *self.shared.rules.borrow();
            let delay = if is_client {
                rules.request_delay
            } else {
                rules.reply_delay
            };
            let _ = queue
                .send((buffer[..length].to_vec(), Instant::now(), delay))
                .await;
        }
    }

    /// Dropping `to` at the end passes the close on.
    async fn write(
        &self,
        mut to: impl AsyncWrite + Unpin,
        mut queue: Receiver<Chunk>,
        is_client: bool,
    ) {
        while let Some((bytes, read_at, delay)) = queue.recv().await {
            let left = delay.saturating_sub(read_at.elapsed());
            if !left.is_zero() {
                sleep(left).await;
            }
            self.thawed().await;
            self.answered.fetch_or(is_client, SeqCst);
            if to.write_all(&bytes).await.is_err() {
                return;
            }
        }
        self.thawed().await;
    }

    async fn thawed(&self) {
        let mut rules = self.shared.rules.subscribe();
        let _ = rules
            .wait_for(|rules| self.number >= rules.frozen_below)
            .await;
    }

    fn count_closed(&self) {
        if self.open.swap(false, SeqCst) {
            self.shared.open.fetch_sub(1, SeqCst);
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.count_closed();
    }
}
