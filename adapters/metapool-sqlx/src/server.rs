//! What all connections to one database share.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use metapool_gate::Reason;
use parking_lot::RwLock;
use sqlx::{Connection, Error};
use tokio::time::{Instant, timeout};

use crate::connector::Connector;
use crate::control::Control;
use crate::driver::{Dialect, Fault};
use crate::failover::Failover;
use crate::settings::DatasourceSettings;

/// How long an unconfirmed cancellation keeps its slot. Confirming takes milliseconds on a server that
/// answers, and one that does not would not fill the slot either.
const CANCEL_WAIT: Duration = Duration::from_secs(2);
/// How long a cancellation goes on being tried after that.
const CANCEL_LIMIT: Duration = Duration::from_secs(10);
const KNOCK_LIMIT: Duration = Duration::from_secs(1);

/// How a connection's last use ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LastUse {
    /// With the whole reply to one statement that cannot open a transaction, or with a reset.
    Clean,
    /// With the reply to the commit of its outermost transaction.
    Committed,
    /// In any other way. A use is marked so before it begins, in case it is dropped.
    Unknown,
    /// It is not to be used again, and may still be running something.
    Spoilt(Reason),
}

pub(crate) struct Server<DB: Dialect> {
    pub(crate) connector: Arc<Connector<DB>>,
    pub(crate) control: Control<DB>,
    pub(crate) failover: Failover,
    pub(crate) settings: RwLock<DatasourceSettings>,
    /// Sessions that were ended on the server.
    pub(crate) cancels: AtomicU64,
    warned: AtomicBool,
}

impl<DB: Dialect> Server<DB> {
    pub(crate) fn new(connector: Connector<DB>, settings: DatasourceSettings) -> Self {
        let connector = Arc::new(connector);
        Self {
            control: Control::new(Arc::clone(&connector)),
            connector,
            failover: Failover::default(),
            settings: RwLock::new(settings),
            cancels: AtomicU64::new(0),
            warned: AtomicBool::new(false),
        }
    }

    /// Readies a new connection, and returns what there is to know about it.
    pub(crate) async fn set_up(&self, conn: &mut DB::Connection) -> Result<Profile<DB>, Error> {
        let limit = self.settings.read().statement_limit();
        let greeting = self.connector.set_up(conn, limit).await?;
        let asked = Instant::now();
        conn.ping().await?;
        if greeting.writable {
            self.failover.saw_writable();
        }
        if greeting.ticket.is_none() && !self.warned.swap(true, Relaxed) {
            tracing::info!(
                "the database is behind a pooler, or does not say which session is ours: \
                 abandoned statements will not be cancelled on the server"
            );
        }
        // The server's own error says more, so it is given the time to arrive.
        let margin = if greeting.limits_statements {
            Duration::from_secs(1)
        } else {
            Duration::ZERO
        };
        Ok(Profile {
            ticket: greeting.ticket,
            opened_writable: greeting.writable,
            round_trip: asked.elapsed(),
            statement_limit: limit.map(|limit| limit + margin),
        })
    }

    /// Makes a returned connection fit for the next caller within `limit`, or says why it is not.
    pub(crate) async fn settle(
        &self,
        conn: &mut DB::Connection,
        last_use: LastUse,
        opened_writable: bool,
        limit: Duration,
    ) -> Result<(), Reason> {
        let committed = last_use == LastUse::Committed;
        let settle = async {
            if committed && DB::COMMIT_IS_FINAL {
                conn.ping().await?;
            } else {
                DB::reset(conn).await?;
            }
            // The errors of a lent connection never pass through the pool, so now and then it asks.
            if (opened_writable || !committed) && self.failover.is_due() {
                self.failover.note_asked();
                if !DB::is_writable(conn).await? {
                    self.failover.saw_read_only();
                }
            }
            Ok(())
        };
        match timeout(limit, settle).await {
            // After a forgotten `Transaction`, sqlx would make the next one a savepoint.
            Ok(Ok(())) if conn.is_in_transaction() => Err(Reason::Unclean),
            Ok(Ok(())) => Ok(()),
            Ok(Err(error)) if Fault::of::<DB>(&error) == Fault::Dead => Err(Reason::Broken),
            Ok(Err(_)) => Err(Reason::Unclean),
            Err(_) => Err(Reason::Cancelled),
        }
    }

    /// How long a returned connection has to settle. A distant server is not a slow query.
    pub(crate) fn grace(&self, profile: &Profile<DB>) -> Duration {
        self.settings
            .read()
            .cancel_after
            .saturating_add(3 * profile.round_trip)
    }

    /// Ends a session on the server. It returns once that is done, so that the slot is not filled
    /// while the server still counts it, or when waiting any longer would lose the slot.
    pub(crate) async fn cancel(self: &Arc<Self>, profile: &Profile<DB>) {
        let Some(ticket) = profile.ticket.clone() else {
            return;
        };
        let server = Arc::clone(self);
        let task = tokio::spawn(async move {
            match timeout(CANCEL_LIMIT, DB::cancel(&ticket, &server.control)).await {
                Ok(Ok(())) => drop(server.cancels.fetch_add(1, Relaxed)),
                Ok(Err(error)) => tracing::warn!(%error, "could not cancel an abandoned statement"),
                Err(_) => tracing::warn!("timed out cancelling an abandoned statement"),
            }
        });
        let _ = timeout(CANCEL_WAIT + 8 * profile.round_trip, task).await;
    }

    /// Asks whether the server answers, with no login if that can be avoided.
    pub(crate) async fn probe(&self) -> Result<(), Error> {
        if timeout(KNOCK_LIMIT, DB::knock(&self.connector.options)).await == Ok(true) {
            return Ok(());
        }
        self.control.run("SELECT 1").await.map(drop)
    }
}

/// What is known about one connection.
pub(crate) struct Profile<DB: Dialect> {
    ticket: Option<DB::Ticket>,
    pub(crate) opened_writable: bool,
    round_trip: Duration,
    /// When the client gives up on a statement that runs on the handle.
    pub(crate) statement_limit: Option<Duration>,
}
