//! The life of a connection, as the pool engine drives it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use metapool_core::Metrics;
use metapool_gate::{Backend, Engine, Fitness, PoolStats, Reason, Returned};
use sqlx::{Connection, Error};
use tokio::time::{Instant, timeout};

use crate::driver::{Dialect, Fault};
use crate::held::Held;
use crate::home::Home;
use crate::native::Native;
use crate::server::{LastUse, Server};

/// What the engine lends: a place under `max-connections`, and the connection that fills it.
pub(crate) struct Session<DB: Dialect> {
    /// Absent while sqlx's own `Transaction` has it, and between the loans of an adopted pool.
    pub(crate) conn: Option<Held<DB>>,
    pub(crate) last_use: LastUse,
    pub(crate) origin: Origin<DB>,
    /// Rows may still be arriving that nobody will read.
    pub(crate) mid_reply: bool,
    /// Its holder has asked for it to be closed.
    pub(crate) unwanted: bool,
}

pub(crate) enum Origin<DB: Dialect> {
    Own(Home<DB>),
    /// Each loan goes through the adopted pool and its hooks.
    Adopted {
        lent_at: Instant,
    },
}

pub(crate) struct Datasource<DB: Dialect> {
    pub(crate) server: Arc<Server<DB>>,
    pub(crate) native: Native<DB>,
}

impl<DB: Dialect> Datasource<DB> {
    /// Replaces every connection: the idle ones now, the others when they return.
    pub(crate) fn refresh(engine: &Engine<Self>) {
        engine.backend().server.failover.note_refresh();
        engine.retire_all();
    }

    /// Makes a returned session fit for the next caller, or says why it is not.
    async fn settle(&self, session: &mut Session<DB>) -> Result<(), Reason> {
        let grace = match &session.origin {
            Origin::Own(home) => self.server.grace(home.profile()),
            Origin::Adopted { .. } => Duration::MAX,
        };
        if std::mem::take(&mut session.mid_reply)
            && let Some(conn) = session.conn.take()
        {
            let skipped = timeout(grace, conn.skip_reply())
                .await
                .map_err(|_| Reason::Cancelled)?;
            session.conn = Some(skipped.ok_or(Reason::Unclean)?);
        }
        match &session.origin {
            Origin::Own(home) => {
                let conn = session.conn.as_mut().ok_or(Reason::Detached)?;
                self.server
                    .settle(
                        conn,
                        session.last_use,
                        home.profile().opened_writable,
                        grace,
                    )
                    .await
            }
            &Origin::Adopted { lent_at } => match session.conn.take_if(|_| !session.unwanted) {
                Some(conn) => self.give_back(conn, session.last_use, lent_at).await,
                None => Ok(()),
            },
        }
    }

    pub(crate) fn refresh_if_demoted(engine: &Engine<Self>) {
        if engine.backend().server.failover.take_suspicion() {
            tracing::warn!(
                resource = engine.name(),
                "the database has become read-only; replacing the connections"
            );
            Self::refresh(engine);
        }
    }
}

impl<DB: Dialect> Backend for Datasource<DB> {
    type Object = Session<DB>;
    type Error = Error;

    async fn create(&self) -> Result<Session<DB>, Error> {
        let (origin, conn) = if self.native.is_adopted() {
            self.check_adopted().await?;
            (
                Origin::Adopted {
                    lent_at: Instant::now(),
                },
                None,
            )
        } else {
            let options = self.server.connector.current_options().await?;
            self.native.pool.set_connect_options(options.clone());
            let (home, conn) = Home::open(&self.server, options).await?;
            (Origin::Own(home), Some(conn))
        };
        Ok(Session {
            conn,
            last_use: LastUse::Clean,
            origin,
            mid_reply: false,
            unwanted: false,
        })
    }

    async fn validate(&self, session: &mut Session<DB>) -> Result<(), Error> {
        match &mut session.conn {
            Some(conn) => conn.ping().await,
            None => self.check_adopted().await,
        }
    }

    fn on_return(&self, session: &mut Session<DB>) -> Returned {
        match (session.last_use, &session.origin, &session.conn) {
            (LastUse::Spoilt(reason), ..) => Returned::Discard(reason),
            // It is settled first, which shows that there is nothing to cancel.
            _ if session.unwanted => Returned::Clean,
            (LastUse::Clean, Origin::Own(_), Some(_)) | (_, Origin::Adopted { .. }, None) => {
                Returned::Keep
            }
            (_, Origin::Own(_), None) => Returned::Discard(Reason::Detached),
            (_, _, Some(_)) => Returned::Clean,
        }
    }

    async fn cleanup(&self, session: &mut Session<DB>) -> Result<Fitness, Error> {
        let outcome = self.settle(session).await;
        session.last_use = outcome.map_or_else(LastUse::Spoilt, |()| LastUse::Clean);
        Ok(match outcome {
            Err(reason) => Fitness::Unfit(reason),
            Ok(()) if session.unwanted => Fitness::Unfit(Reason::Discarded),
            Ok(()) => Fitness::Fit,
        })
    }

    async fn destroy(&self, session: Session<DB>) {
        let at_rest = matches!(
            session.last_use,
            LastUse::Clean | LastUse::Spoilt(Reason::Broken)
        );
        if !at_rest && let Origin::Own(home) = &session.origin {
            self.server.cancel(home.profile()).await;
        }
        if let Some(conn) = session.conn {
            conn.close().await;
        }
    }

    async fn probe(&self) -> Option<Result<(), Error>> {
        Some(self.server.probe().await)
    }

    fn fault(&self, error: &Error) -> metapool_gate::Fault {
        match Fault::of::<DB>(error) {
            Fault::Full => metapool_gate::Fault::Full,
            _ => metapool_gate::Fault::Down,
        }
    }

    fn on_tick(&self, engine: &Engine<Self>) {
        Self::refresh_if_demoted(engine);
    }

    fn collect(&self, stats: &PoolStats, metrics: &mut Metrics) {
        let pool = &self.native.pool;
        let (idle, native) = if self.native.is_adopted() {
            (pool.num_idle() as u64, 0)
        } else {
            (stats.idle, pool.size())
        };
        metrics.gauge(
            "datasource.connections.active",
            "Connections that are lent.",
            stats.active as f64,
        );
        metrics.gauge(
            "datasource.connections.idle",
            "Connections that are not lent.",
            idle as f64,
        );
        metrics.gauge(
            "datasource.connections.pending",
            "Callers waiting for a connection.",
            stats.waiting as f64,
        );
        metrics.gauge(
            "datasource.connections.native",
            "Open connections of the native pool.",
            native.into(),
        );
        let cancels = self.server.cancels.load(Relaxed);
        metrics.counter(
            "datasource.cancels.total",
            "Abandoned sessions ended on the server.",
            cancels,
        );
    }
}
