//! How the waiters of one lock resource hear from the scripts.

use std::{
    hash::{BuildHasher, RandomState},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use metapool_core::{LockNotice, LockNotices, LockOwner};
use redis::RedisResult;
use tokio::time::Instant;

use crate::connection::{Connection, Link, Listener};

pub(super) struct Session {
    /// Tells all the sessions of a line that has moved: when to ask again, a space, and the key.
    channel: String,
    /// The channel and the session's 16 hex digits. It carries the owner that has an offer, or
    /// nothing for a reset. Being subscribed to it is also its sign of life.
    pub(super) inbox: String,
    held: String,
    connection: Arc<Connection>,
    notices: LockNotices,
}

impl Session {
    pub(super) fn new(
        connection: &Arc<Connection>,
        root: &str,
        held: &str,
        notices: LockNotices,
    ) -> Arc<Self> {
        // Keyed from the operating system's randomness.
        let id = format!("{:016x}", RandomState::new().hash_one(root));
        // Channels, unlike keys, are shared by all the databases of a server.
        let channel = format!("{root}:notices:{}", connection.db());
        let inbox = format!("{channel}:{id}");
        let session = Arc::new(Self {
            channel,
            inbox,
            held: held.to_owned(),
            connection: Arc::clone(connection),
            notices,
        });
        connection.listeners.add(Arc::<Self>::downgrade(&session));
        session
    }

    pub(super) async fn subscribe(&self, link: &Link, deadline: Instant) -> RedisResult<()> {
        let mut socket = link.connection();
        self.connection
            .answer(
                link,
                deadline,
                pin!(socket.subscribe(&[&self.channel, &self.inbox])),
            )
            .await
    }

    fn notice<'a>(&self, channel: &[u8], payload: &'a [u8]) -> Option<LockNotice<'a>> {
        let payload = str::from_utf8(payload).ok()?;
        if channel == self.inbox.as_bytes() {
            let owner = u128::from_str_radix(payload, 16).map(LockOwner);
            Some(owner.map_or(LockNotice::Reset, LockNotice::Offered))
        } else if channel == self.channel.as_bytes() {
            let (millis, key) = payload.split_once(' ')?;
            let ask_again_in = Duration::from_millis(millis.parse().ok()?);
            Some(LockNotice::Moved {
                key: key.strip_prefix(&self.held)?,
                ask_again_in,
            })
        } else {
            None
        }
    }
}

impl Listener for Session {
    fn message(&self, channel: &[u8], payload: &[u8]) {
        if let Some(notice) = self.notice(channel, payload) {
            (self.notices)(notice);
        }
    }

    fn link_changed(&self) {
        (self.notices)(LockNotice::Reset);
    }
}

impl Drop for Session {
    /// A client can outlive many lock resources. The channel stays, as another may be using it.
    fn drop(&mut self) {
        let (Some(link), Ok(runtime)) = (
            self.connection.live_link(),
            tokio::runtime::Handle::try_current(),
        ) else {
            return;
        };
        let (connection, inbox) = (
            Arc::clone(&self.connection),
            std::mem::take(&mut self.inbox),
        );
        runtime.spawn(async move {
            let mut socket = link.connection();
            // Should it fail, the subscription ends with the link.
            let _ = connection
                .answer(
                    &link,
                    connection.deadline(),
                    pin!(socket.unsubscribe(inbox)),
                )
                .await;
        });
    }
}
