//! A checked-out connection that goes back to its pool only when told to.

use std::ops::{Deref, DerefMut};
use std::time::Duration;

use sqlx::pool::PoolConnection;
use sqlx::{Connection, Database, Pool};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

/// How long a goodbye to the server may take. It is one write, which needs no answer.
const CLOSE_LIMIT: Duration = Duration::from_millis(150);
const HELD: &str = "it has its connection until it is consumed";

/// Dropping it closes the connection. A bare `PoolConnection` would go back to its pool in whatever
/// state it was, with no time limit, and would panic outside a runtime.
pub(crate) struct Held<DB: Database>(Option<(PoolConnection<DB>, Handle)>);

impl<DB: Database> Held<DB> {
    pub(crate) fn into_pooled(mut self) -> PoolConnection<DB> {
        self.0.take().expect(HELD).0
    }

    pub(crate) async fn close(self) {
        let _ = timeout(CLOSE_LIMIT, self.into_pooled().close()).await;
    }

    /// Reads past what is left of a reply. `None` if the driver panicked on it. Cancelling closes the
    /// connection.
    ///
    /// sqlx never yields while its socket has data, so on the runtime a server that sends faster than
    /// we skip would hold a worker for as long as it had rows, and no timeout could fire.
    pub(crate) async fn skip_reply(mut self) -> Option<Self> {
        let (_waiting, gave_up) = oneshot::channel::<()>();
        let skip = async move {
            tokio::select! {
                // The error of a statement that nobody waits for; a dead link shows in the reset.
                _ = self.flush() => Some(self),
                _ = gave_up => None,
            }
        };
        spawn_blocking(|| Handle::current().block_on(skip))
            .await
            .ok()?
    }

    /// Closes the connections that `pool` has idle now.
    pub(crate) async fn close_idle(pool: &Pool<DB>) {
        let idle = std::iter::from_fn(|| pool.try_acquire()).take(pool.size() as usize);
        futures_util::future::join_all(idle.map(|conn| Self::from(conn).close())).await;
    }
}

impl<DB: Database> From<PoolConnection<DB>> for Held<DB> {
    fn from(conn: PoolConnection<DB>) -> Self {
        Self(Some((conn, Handle::current())))
    }
}

impl<DB: Database> Deref for Held<DB> {
    type Target = DB::Connection;

    fn deref(&self) -> &DB::Connection {
        &self.0.as_ref().expect(HELD).0
    }
}

impl<DB: Database> DerefMut for Held<DB> {
    fn deref_mut(&mut self) -> &mut DB::Connection {
        &mut self.0.as_mut().expect(HELD).0
    }
}

impl<DB: Database> Drop for Held<DB> {
    fn drop(&mut self) {
        if let Some((conn, runtime)) = self.0.take() {
            // A pool with a minimum size spawns a task even for this.
            let _entered = runtime.enter();
            drop(conn.detach());
        }
    }
}
