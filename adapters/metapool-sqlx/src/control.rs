//! The one connection that the pool keeps for itself, and only while it has a use for it.

use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use sqlx::{AssertSqlSafe, Connection, Error};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout};

use crate::connector::Connector;
use crate::driver::{Dialect, Fault, Statement};

/// Long enough to serve a burst of cancellations with one login.
const LINGER: Duration = Duration::from_millis(1500);
const POLL: Duration = Duration::from_millis(2);

/// Cancels abandoned queries, and asks after the server when every other connection is held.
#[allow(missing_debug_implementations, reason = "it holds the credentials")]
pub struct Control<DB: Dialect> {
    connector: Arc<Connector<DB>>,
    /// With the time of its last use. It is taken out while in use, so that a call that fails or is
    /// dropped halfway closes it.
    conn: Mutex<Option<(DB::Connection, Instant)>>,
}

impl<DB: Dialect> Control<DB> {
    pub(crate) fn new(connector: Arc<Connector<DB>>) -> Self {
        Self {
            connector,
            conn: Mutex::new(None),
        }
    }

    /// Runs one of the pool's own statements, all of which are safe to repeat, and says whether it
    /// returned a row.
    pub(crate) async fn run(&self, sql: &str) -> Result<bool, Error> {
        let mut slot = self.conn.lock().await;
        loop {
            let (mut conn, is_new) = match slot.take() {
                Some((conn, _)) => (conn, false),
                None => (self.connector.connect().await?, true),
            };
            let reply = DB::run(&mut conn, Statement::new(AssertSqlSafe(sql)));
            let result = reply
                .try_fold(false, async |seen, step| Ok(seen || step.is_right()))
                .await;
            if !result
                .as_ref()
                .is_err_and(|error| Fault::of::<DB>(error) == Fault::Dead)
            {
                *slot = Some((conn, Instant::now()));
                return result;
            } else if is_new {
                return result;
            }
        }
    }

    /// Runs `sql` until it returns no row, letting others have their turn in between.
    #[cfg(any(feature = "postgres", feature = "mysql"))]
    pub(crate) async fn repeat_while_rows(&self, sql: &str) -> Result<(), Error> {
        let mut pause = POLL;
        while self.run(sql).await? {
            sleep(pause).await;
            pause *= 2;
        }
        Ok(())
    }

    /// Closes the connection if it has not been needed lately.
    pub(crate) async fn close_if_idle(&self) {
        self.close_after(LINGER).await;
    }

    pub(crate) async fn close(&self) {
        self.close_after(Duration::ZERO).await;
    }

    /// As [`close`](Self::close), without the goodbye.
    pub(crate) fn hang_up(&self) {
        if let Ok(mut slot) = self.conn.try_lock() {
            *slot = None;
        }
    }

    async fn close_after(&self, idle: Duration) {
        if let Ok(mut slot) = self.conn.try_lock()
            && let Some((conn, _)) = slot.take_if(|(_, used)| used.elapsed() >= idle)
        {
            let _ = timeout(LINGER, conn.close()).await;
        }
    }
}
