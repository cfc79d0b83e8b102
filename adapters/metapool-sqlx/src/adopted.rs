//! A pool that the user built. Its hooks may reset a tenant or a role, so every loan goes through it.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use metapool_core::{AcquireError, AcquireErrorKind, Capacity, ManagedLifecycle, Refusal, Status};
use metapool_gate::{Engine, Reason, Request};
use sqlx::{Connection, Error};
use tokio::time::{Instant, timeout};

use crate::backend::{Datasource, Origin};
use crate::driver::Dialect;
use crate::held::Held;
use crate::loan::Loan;
use crate::server::LastUse;

/// How often a caller that is waiting inside the pool looks at the time and at the server's health.
const GLANCE: Duration = Duration::from_millis(50);

/// Takes a slot and then a connection, on the caller's own task, where the owner's hooks expect to run.
pub(crate) async fn lend<DB: Dialect>(
    engine: &Engine<Datasource<DB>>,
    request: Request,
    patience: Option<Duration>,
) -> Result<Loan<DB>, AcquireError> {
    let Datasource { server, native } = engine.backend();
    let patience = patience.unwrap_or_else(|| server.settings.read().acquire_timeout);
    let began = Instant::now();
    let (kind, cause) = 'queue: loop {
        let mut lease = engine
            .acquire(request.timeout(patience.saturating_sub(began.elapsed())))
            .await?;
        (lease.origin, lease.last_use) = (
            Origin::Adopted {
                lent_at: Instant::now(),
            },
            LastUse::Clean,
        );
        let mut acquire = pin!(native.pool.acquire());
        let error = loop {
            match timeout(GLANCE, &mut acquire).await {
                Ok(Ok(conn)) => {
                    lease.conn = Some(Held::from(conn));
                    return Ok(Loan { lease });
                }
                Ok(Err(error)) => break error,
                Err(_) if began.elapsed() >= patience => break Error::PoolTimedOut,
                // sqlx would go on trying and hide the cause. The engine's queue knows better.
                Err(_) if engine.health().status == Status::Down => {
                    lease.last_use = LastUse::Spoilt(Reason::Broken);
                    continue 'queue;
                }
                Err(_) => {}
            }
        };
        let outcome = match error {
            Error::PoolClosed => break (AcquireErrorKind::Closed, None),
            Error::PoolTimedOut if native.is_exhausted() => break (AcquireErrorKind::Busy, None),
            Error::PoolTimedOut => (AcquireErrorKind::Unresponsive, None),
            error => (AcquireErrorKind::Down, Some(Arc::new(error) as _)),
        };
        lease.last_use = LastUse::Spoilt(Reason::Broken);
        break outcome;
    };
    let usage = engine.usage();
    let mut refusal = Refusal::new(engine.name().into(), kind);
    (refusal.limit, refusal.in_use, refusal.waiting) = (usage.limit, usage.in_use, usage.waiting);
    (refusal.waited, refusal.cause) = (began.elapsed(), cause);
    Err(refusal.into())
}

impl<DB: Dialect> Datasource<DB> {
    /// Proves that an adopted pool can log in, and learns whether it can write. A lazy pool would hide
    /// the cause of a failure, so the connection is made beside it.
    pub(crate) async fn meet_adopted(&self) -> Result<(), Error> {
        let writable = if let Some(mut conn) = self.native.pool.try_acquire().map(Held::from)
            && let Ok(writable) = DB::is_writable(&mut conn).await
        {
            conn.into_pooled().return_to_pool().await;
            writable
        } else {
            let mut conn = self.server.connector.connect().await?;
            let writable = DB::is_writable(&mut conn).await.unwrap_or(false);
            conn.close().await?;
            writable
        };
        if writable {
            self.server.failover.saw_writable();
        }
        Ok(())
    }

    /// Checks the server behind an adopted pool without running its owner's hooks for acquiring,
    /// which may expect to be on a caller's task.
    pub(crate) async fn check_adopted(&self) -> Result<(), Error> {
        if self.native.pool.is_closed() {
            return Err(Error::PoolClosed);
        }
        while let Some(mut conn) = self.native.pool.try_acquire().map(Held::from) {
            if conn.ping().await.is_ok() {
                conn.into_pooled().return_to_pool().await;
                return Ok(());
            }
        }
        self.server.probe().await
    }

    /// Gives a connection back to the adopted pool. The engine's `cleanup-timeout` is the limit: with
    /// no way to cancel a statement here, freeing its slot early would only pile work on the server.
    pub(crate) async fn give_back(
        &self,
        mut conn: Held<DB>,
        last_use: LastUse,
        lent_at: Instant,
    ) -> Result<(), Reason> {
        let is_final = last_use == LastUse::Committed && DB::COMMIT_IS_FINAL;
        if last_use != LastUse::Clean && !is_final {
            self.server
                .settle(&mut conn, last_use, false, Duration::MAX)
                .await?;
        }
        if self.server.failover.refreshed_within(lent_at.elapsed()) {
            conn.close().await;
        } else {
            conn.into_pooled().return_to_pool().await;
        }
        Ok(())
    }
}
