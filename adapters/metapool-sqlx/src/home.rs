//! The real `sqlx::Pool` under each governed connection.
//!
//! Each connection is checked out of a pool of its own, with room for that one, and stays checked
//! out while it is idle: that is what spares it sqlx's pings. It goes home only after it was lent as
//! sqlx's own `Transaction`, and since nothing else can come back to that pool, the slot can be kept
//! for exactly as long as the transaction lasts.

use std::io::ErrorKind;
use std::pin::pin;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::task::Poll;
use std::time::Duration;

use futures_util::poll;
use metapool_gate::Reason;
use parking_lot::Mutex;
use sqlx::pool::PoolOptions;
use sqlx::{ConnectOptions, Connection, Error, Pool};
use tokio::sync::oneshot;
use tokio::task::coop::unconstrained;
use tokio::time::timeout;

use crate::driver::{Dialect, OptionsOf};
use crate::held::Held;
use crate::server::{LastUse, Profile, Server};

/// The engine has the real time limits.
const NO_HURRY: Duration = Duration::from_secs(86_400);

pub(crate) struct Home<DB: Dialect> {
    pool: Pool<DB>,
    door: Arc<Door<DB>>,
}

/// What the pool's release hook shares with the owner of the connection.
struct Door<DB: Dialect> {
    server: Arc<Server<DB>>,
    profile: OnceLock<Profile<DB>>,
    /// Set once the transaction on loan has begun, so that it cannot end without a last statement.
    begun: AtomicBool,
    report: Mutex<Option<oneshot::Sender<Result<(), Reason>>>>,
}

impl<DB: Dialect> Home<DB> {
    /// Makes one attempt to connect, and returns its real error.
    pub(crate) async fn open(
        server: &Arc<Server<DB>>,
        options: OptionsOf<DB>,
    ) -> Result<(Self, Held<DB>), Error> {
        let door = Arc::new(Door {
            server: Arc::clone(server),
            profile: OnceLock::new(),
            begun: AtomicBool::new(false),
            report: Mutex::new(None),
        });
        let hook = Arc::clone(&door);
        let pool = PoolOptions::<DB>::new()
            .max_connections(1)
            .acquire_timeout(NO_HURRY)
            .acquire_slow_threshold(NO_HURRY)
            .idle_timeout(None)
            .max_lifetime(None)
            .test_before_acquire(false)
            .after_release(move |conn, _| Box::pin(Arc::clone(&hook).admit(conn)))
            .connect_lazy_with(options.clone());
        let mut conn = connect_once(&pool, options).await?;
        let _ = door.profile.set(server.set_up(&mut conn).await?);
        Ok((Self { pool, door }, conn))
    }

    pub(crate) fn profile(&self) -> &Profile<DB> {
        self.door.profile()
    }

    /// Call it before lending the connection away. The first future resolves when the connection has
    /// been dropped and settled, with the connection or the reason that it is gone; the closure is to
    /// be called once its transaction has begun.
    pub(crate) fn expect_return(
        &self,
    ) -> (
        impl Future<Output = Result<Held<DB>, Reason>> + Send + use<DB>,
        impl FnOnce() + Send + use<DB>,
    ) {
        let (report, reported) = oneshot::channel();
        *self.door.report.lock() = Some(report);
        let (pool, door) = (self.pool.clone(), Arc::clone(&self.door));
        let returned = async move {
            reported.await.map_err(|_| Reason::Panicked)??;
            match timeout(door.server.grace(door.profile()), pool.acquire()).await {
                Ok(Ok(conn)) => Ok(Held::from(conn)),
                Ok(Err(_)) => Err(Reason::Broken),
                Err(_) => Err(Reason::Unresponsive),
            }
        };
        let door = Arc::clone(&self.door);
        (returned, move || door.begun.store(true, Relaxed))
    }
}

impl<DB: Dialect> Door<DB> {
    fn profile(&self) -> &Profile<DB> {
        self.profile
            .get()
            .expect("a connection is set up before it is lent")
    }

    /// The release hook. sqlx follows it with a ping, or after an error closes the connection.
    async fn admit(self: Arc<Self>, conn: &mut DB::Connection) -> Result<bool, Error> {
        let report = self.report.lock().take();
        let ended =
            self.begun.swap(false, Relaxed) && !conn.is_in_transaction() && !conn.should_flush();
        let profile = self.profile();
        let outcome = if ended && DB::COMMIT_IS_FINAL && !self.server.failover.is_due() {
            Ok(())
        } else {
            let grace = self.server.grace(profile);
            self.server
                .settle(conn, LastUse::Unknown, profile.opened_writable, grace)
                .await
        };
        if let Some(report) = report {
            let _ = report.send(outcome);
        }
        match outcome {
            Ok(()) => Ok(true),
            Err(reason) => Err(Error::Protocol(format!("the connection is {reason}"))),
        }
    }
}

/// Takes a new pool's first connection, and leaves the pool unable to open another.
///
/// sqlx retries a refused connection until its deadline and then hides the cause. But it reads the
/// options anew for each attempt, so changing them under the first makes the second fail for good.
async fn connect_once<DB: Dialect>(
    pool: &Pool<DB>,
    options: OptionsOf<DB>,
) -> Result<Held<DB>, Error> {
    loop {
        pool.set_connect_options(options.clone());
        let mut attempt = pin!(pool.acquire());
        // An empty pool gets as far as the socket in one poll, unless the task's budget stops it.
        let first = poll!(unconstrained(attempt.as_mut()));
        pool.set_connect_options(DB::unusable(options.clone()));
        let result = match first {
            Poll::Ready(result) => result,
            Poll::Pending => attempt.await,
        };
        match result {
            Err(Error::Io(error))
                if matches!(
                    error.kind(),
                    ErrorKind::InvalidInput | ErrorKind::Unsupported
                ) =>
            {
                // Without a pool the cause comes through. If there is none, the server is back.
                options.connect().await?.close().await?;
            }
            result => return result.map(Held::from),
        }
    }
}
