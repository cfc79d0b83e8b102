//! The one connection that the pool keeps for itself, and only while it has a use for it.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::TryStreamExt;
use sqlx::{AssertSqlSafe, Connection, Error};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout};

use crate::connector::Connector;
use crate::driver::{Dialect, Fault, Statement};

/// Long enough to serve a burst of cancellations with one login.
const LINGER: Duration = Duration::from_millis(1500);
/// A kept connection that takes longer to answer is taken for frozen, and replaced.
const STALE: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(2);

/// Cancels abandoned queries, and asks after the server when every other connection is held.
#[allow(missing_debug_implementations, reason = "it holds the credentials")]
pub struct Control<DB: Dialect> {
    connector: Arc<Connector<DB>>,
    /// With the time of its last use. It is taken out while in use, so that a call that fails or is
    /// dropped halfway closes it.
    conn: Mutex<Option<(DB::Connection, Instant)>>,
    /// Nothing would close a connection that was kept after this is set.
    closed: AtomicBool,
}

impl<DB: Dialect> Control<DB> {
    pub(crate) fn new(connector: Arc<Connector<DB>>) -> Self {
        Self {
            connector,
            conn: Mutex::new(None),
            closed: AtomicBool::new(false),
        }
    }

    /// Runs one of the pool's own statements, all of which are safe to repeat, and says whether it
    /// returned a row.
    pub(crate) async fn run(&self, sql: &str) -> Result<bool, Error> {
        let mut slot = self.conn.lock().await;
        let is_dead = |error: &Error| Fault::of::<DB>(error) == Fault::Dead;
        let mut answered = None;
        if let Some((mut conn, _)) = slot.take()
            && let Ok(result) = timeout(STALE, has_rows::<DB>(&mut conn, sql)).await
            && !result.as_ref().is_err_and(is_dead)
        {
            answered = Some((conn, result));
        }
        let (conn, result) = match answered {
            Some(answered) => answered,
            None => {
                let mut conn = self.connector.connect().await?;
                let result = has_rows::<DB>(&mut conn, sql).await;
                (conn, result)
            }
        };
        if !self.closed.load(Relaxed) {
            *slot = Some((conn, Instant::now()));
        }
        result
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

    /// As [`close`](Self::close), for good and without the goodbye.
    pub(crate) fn hang_up(&self) {
        self.closed.store(true, Relaxed);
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

async fn has_rows<DB: Dialect>(conn: &mut DB::Connection, sql: &str) -> Result<bool, Error> {
    let reply = DB::run(conn, Statement::new(AssertSqlSafe(sql)));
    reply
        .try_fold(false, async |seen, step| Ok(seen || step.is_right()))
        .await
}
