//! The `sqlx::Pool` for libraries that demand one.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use metapool_core::Deadline;
use parking_lot::Mutex;
use sqlx::pool::PoolOptions;
use sqlx::{Error, Pool};
use tokio::time::{Instant, timeout};

use crate::connector::Password;
use crate::driver::Dialect;
use crate::held::Held;
use crate::server::{LastUse, Server};

/// How often a password provider is asked on this pool's behalf. A file is read on every round.
const PROVIDER_INTERVAL: Duration = Duration::from_secs(10);
/// The same before the pool is first used. sqlx cannot wait for a password, so one must be there by then.
const UNUSED_PROVIDER_INTERVAL: Duration = Duration::from_secs(60);
/// sqlx adds its timeout to the present time, and would panic on an overflow.
const LONGEST_WAIT: Duration = Duration::from_secs(86_400);
/// With no time at all sqlx could never open a connection.
const SHORTEST_WAIT: Duration = Duration::from_secs(1);

pub(crate) struct Native<DB: Dialect> {
    pub(crate) pool: Pool<DB>,
    adopted: bool,
    handed_out: AtomicBool,
    released_at: Arc<Mutex<Option<Instant>>>,
}

impl<DB: Dialect> Native<DB> {
    pub(crate) fn adopt(pool: Pool<DB>) -> Self {
        Self {
            pool,
            adopted: true,
            handed_out: AtomicBool::new(false),
            released_at: Arc::default(),
        }
    }

    /// Builds the pool without a runtime. sqlx's own expiry would need one, so [`Self::tend`] does that.
    pub(crate) fn lazy(server: &Arc<Server<DB>>) -> Self {
        let settings = server.settings.read();
        let released_at = Arc::<Mutex<Option<Instant>>>::default();
        let [on_connect, on_acquire, on_release] = [(); 3].map(|()| Arc::clone(server));
        let released = Arc::clone(&released_at);
        let pool = PoolOptions::<DB>::new()
            .max_connections(settings.native_connections.max(1) as u32)
            .acquire_timeout(settings.acquire_timeout.clamp(SHORTEST_WAIT, LONGEST_WAIT))
            .idle_timeout(None)
            .max_lifetime(None)
            .after_connect(move |conn, _| {
                let server = Arc::clone(&on_connect);
                Box::pin(async move { server.set_up(conn).await.map(drop) })
            })
            .before_acquire(move |_, meta| {
                let lifetime = on_acquire.settings.read().max_lifetime;
                let expired = !lifetime.is_zero() && meta.age >= lifetime;
                let fresh = !expired && !on_acquire.failover.refreshed_within(meta.age);
                Box::pin(std::future::ready(Ok(fresh)))
            })
            .after_release(move |conn, meta| {
                *released.lock() = Some(Instant::now());
                let server = Arc::clone(&on_release);
                Box::pin(async move {
                    let limit = server.settings.read().cleanup_timeout;
                    match server.settle(conn, LastUse::Unknown, true, limit).await {
                        Ok(()) => Ok(!server.failover.refreshed_within(meta.age)),
                        Err(reason) => Err(Error::Protocol(format!("the connection is {reason}"))),
                    }
                })
            })
            .connect_lazy_with(server.connector.options.clone());
        if settings.native_connections == 0 {
            drop(pool.close());
        }
        Self {
            pool,
            adopted: false,
            handed_out: AtomicBool::new(false),
            released_at,
        }
    }

    pub(crate) fn is_adopted(&self) -> bool {
        self.adopted
    }

    pub(crate) fn is_exhausted(&self) -> bool {
        self.pool.size() >= self.pool.options().get_max_connections()
    }

    pub(crate) fn hand_out(&self) -> &Pool<DB> {
        self.handed_out.store(true, Relaxed);
        &self.pool
    }

    /// One round of upkeep: closes what is stale, and keeps the password current. `round` is the
    /// time since the last one began.
    pub(crate) async fn tend(&self, server: &Server<DB>, round: Duration, asked_at: &mut Instant) {
        let idle_timeout = server.settings.read().idle_timeout;
        let unused = |at: &mut Instant| !idle_timeout.is_zero() && at.elapsed() >= idle_timeout;
        if server.failover.refreshed_within(round)
            || self.released_at.lock().take_if(unused).is_some()
        {
            Held::close_idle(&self.pool).await;
        }
        let due = match server.connector.password {
            Password::Fixed | Password::Adopted(_) => false,
            Password::File(_) => true,
            Password::Provider(_) if self.handed_out.load(Relaxed) => {
                asked_at.elapsed() >= PROVIDER_INTERVAL
            }
            Password::Provider(_) => asked_at.elapsed() >= UNUSED_PROVIDER_INTERVAL,
        };
        if due && !self.pool.is_closed() {
            *asked_at = Instant::now();
            // A failure is reported where it matters, by the next governed connection.
            if let Ok(Ok(options)) =
                timeout(PROVIDER_INTERVAL, server.connector.current_options()).await
            {
                self.pool.set_connect_options(options);
            }
        }
    }

    /// Closes the pool, and returns the connections that were still out at the deadline.
    pub(crate) async fn close(&self, deadline: &Deadline) -> usize {
        // sqlx closes idle connections only after the last lent one is back, which may be never.
        deadline.run(Held::close_idle(&self.pool)).await;
        match deadline.run(self.pool.close()).await {
            Some(()) => 0,
            None => (self.pool.size() as usize).saturating_sub(self.pool.num_idle()),
        }
    }
}
