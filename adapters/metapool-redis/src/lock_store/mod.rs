//! Locks kept in Redis. The key layout is a stored format, described in `docs/redis.md`.

mod session;

use std::{
    collections::HashSet,
    fmt,
    pin::pin,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use async_trait::async_trait;
use metapool_core::{
    LockAnswer, LockBackend, LockNotices, LockOwner, LockStore, LockStoreError, LockTurn,
};
use parking_lot::Mutex;
use redis::{Cmd, ErrorKind, RedisError, RedisResult, Value};
use tokio::time::Instant;

use self::session::Session;
use crate::{
    connection::{Connection, Link, WhenDown},
    script::Script,
};

static CHECK: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("check.lua")));
static EXTEND: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("extend.lua")));
static ACQUIRE: LazyLock<Script> = LazyLock::new(|| {
    Script::new(concat!(
        include_str!("take.lua"),
        include_str!("line.lua"),
        include_str!("acquire.lua")
    ))
});
static RELEASE: LazyLock<Script> = LazyLock::new(|| {
    Script::new(concat!(
        include_str!("line.lua"),
        include_str!("release.lua")
    ))
});

pub(crate) struct Backend(pub(crate) Arc<Connection>);

impl LockBackend for Backend {
    fn open(
        &self,
        key_prefix: &str,
        max_lease: Duration,
        notices: LockNotices,
    ) -> Arc<dyn LockStore> {
        // A script touches the shared state and a key's own entries, so they all need one slot.
        let tag = sha1_smol::Sha1::from(key_prefix).digest().to_string();
        let root = format!("{key_prefix}:v1:{{{}}}", &tag[..8]);
        let held = format!("{root}:held:");
        Arc::new(Store {
            connection: Arc::clone(&self.0),
            session: Session::new(&self.0, &root, &held, notices),
            state: format!("{root}:state"),
            line: format!("{root}:line:"),
            held,
            max_lease,
            checked_link: AtomicU64::new(0),
            highest_token: AtomicU64::new(0),
            uncontended: Mutex::default(),
        })
    }
}

/// Its commands do not count against `max-in-flight`: a busy client must not cost a holder its lease.
struct Store {
    connection: Arc<Connection>,
    session: Arc<Session>,
    state: String,
    /// What a lock's key is appended to.
    held: String,
    line: String,
    max_lease: Duration,
    /// The link that was last checked, or 0. Any other may lead to a server that has lost leases.
    checked_link: AtomicU64,
    highest_token: AtomicU64,
    /// Owners that were granted their key with nobody waiting, and have not released it.
    uncontended: Mutex<HashSet<LockOwner>>,
}

impl Store {
    async fn link(&self) -> Result<(Arc<Link>, Instant), LockStoreError> {
        let deadline = self.connection.deadline();
        let link = self.connection.link(deadline, WhenDown::Fail).await;
        Ok((link.map_err(LockStoreError::unsent)?, deadline))
    }

    async fn check_on(&self, link: &Link, deadline: Instant) -> RedisResult<Duration> {
        let checked = self.checked_link.load(Relaxed);
        if checked != link.id {
            self.session.subscribe(link, deadline).await?;
        }
        let millis = CHECK
            .run(&self.connection, link, deadline, |script| {
                let seen = self.highest_token.load(Relaxed);
                script
                    .arg(1)
                    .arg(&self.state)
                    .arg(millis(self.max_lease))
                    .arg(seen)
                    .arg(checked == 0)
            })
            .await?;
        self.checked_link.fetch_max(link.id, Relaxed);
        Ok(Duration::from_millis(millis))
    }

    /// Eviction takes keys that have an expiry first, and a lock is one.
    async fn warn_of_eviction(&self, link: &Link, deadline: Instant) {
        let (mut socket, command) = (link.connection(), redis::cmd("INFO").arg("memory").take());
        let reply = self
            .connection
            .answer(link, deadline, pin!(socket.send_packed_command(&command)))
            .await;
        if let Ok(Ok(info)) = reply.map(redis::from_redis_value::<redis::InfoDict>)
            && info.get::<u64>("maxmemory").is_some_and(|bytes| bytes > 0)
            && let Some(policy) = info
                .get::<String>("maxmemory_policy")
                .filter(|it| it != "noeviction")
        {
            let resource = &*self.connection.name;
            tracing::warn!(
                resource,
                ?policy,
                "this Redis can evict a held lock; set `maxmemory-policy noeviction`"
            );
        }
    }
}

#[async_trait]
impl LockStore for Store {
    async fn check(&self) -> Result<Duration, LockStoreError> {
        let (link, deadline) = self.link().await?;
        if self.checked_link.load(Relaxed) == 0 {
            self.warn_of_eviction(&link, deadline).await;
        }
        self.check_on(&link, deadline)
            .await
            .map_err(LockStoreError::unanswered)
    }

    async fn acquire(
        &self,
        key: &str,
        owner: LockOwner,
        lease: Duration,
        turn: LockTurn,
    ) -> Result<LockAnswer, LockStoreError> {
        let (link, deadline) = self.link().await?;
        let (held, line, owner_hex) = (
            [&self.held, key].concat(),
            [&self.line, key].concat(),
            owner.to_string(),
        );
        let ticket = match turn {
            LockTurn::NowOrNever => None,
            LockTurn::Join => Some(0),
            LockTurn::Resume(ticket) => Some(ticket),
        };
        let mut needs_check = self.checked_link.load(Relaxed) != link.id;
        // Each further round takes a state that was removed between the check and the script.
        for _ in 0..3 {
            if needs_check {
                // Boxed, to keep the future of every other acquire small.
                Box::pin(self.check_on(&link, deadline))
                    .await
                    .map_err(LockStoreError::unsent)?;
            }
            let reply = ACQUIRE.run(&self.connection, &link, deadline, |script| {
                script.arg(3).arg(&held).arg(&line).arg(&self.state);
                script
                    .arg(&owner_hex)
                    .arg(&self.session.inbox)
                    .arg(millis(lease))
                    .arg(ticket)
            });
            match reply.await.map_err(LockStoreError::unanswered)? {
                Value::Nil => needs_check = true,
                Value::Int(token) => {
                    if token > 0 {
                        self.uncontended.lock().insert(owner);
                    }
                    let fencing_token = token.unsigned_abs();
                    self.highest_token.fetch_max(fencing_token, Relaxed);
                    return Ok(LockAnswer::Granted { fencing_token });
                }
                refusal => {
                    let (wait, ticket, was_in_line, recovering) =
                        redis::from_redis_value(refusal).map_err(LockStoreError::unanswered)?;
                    let ask_again_in = Duration::from_millis(wait);
                    return Ok(LockAnswer::Refused {
                        ask_again_in,
                        ticket,
                        was_in_line,
                        recovering,
                    });
                }
            }
        }
        Err(LockStoreError::unanswered(RedisError::from((
            ErrorKind::Client,
            "the locks' state keeps being removed",
        ))))
    }

    async fn extend(
        &self,
        key: &str,
        owner: LockOwner,
        lease: Duration,
    ) -> Result<bool, LockStoreError> {
        let (link, deadline) = self.link().await?;
        let (held, owner) = ([&self.held, key].concat(), owner.to_string());
        let reply = EXTEND.run(&self.connection, &link, deadline, |script| {
            script.arg(1).arg(&held).arg(&owner).arg(millis(lease))
        });
        reply.await.map_err(LockStoreError::unanswered)
    }

    async fn release(&self, key: &str, owner: LockOwner) -> Result<bool, LockStoreError> {
        let was_uncontended = self.uncontended.lock().remove(&owner);
        let (link, deadline) = self.link().await?;
        let (held, owner) = ([&self.held, key].concat(), owner.to_string());
        // A plain command is cheaper than a script. It misses if anyone has joined the line since.
        if was_uncontended {
            let (mut socket, mut remove) =
                (link.connection(), Cmd::with_capacity(4, held.len() + 40));
            remove.arg("LREM").arg(&held).arg("1").arg(&owner);
            let reply = self
                .connection
                .answer(&link, deadline, pin!(socket.send_packed_command(&remove)))
                .await;
            if reply.map_err(LockStoreError::unanswered)? == Value::Int(1) {
                return Ok(true);
            }
        }
        let line = [&self.line, key].concat();
        let reply = RELEASE.run(&self.connection, &link, deadline, |script| {
            script
                .arg(2)
                .arg(&held)
                .arg(&line)
                .arg(&owner)
                .arg(&self.session.inbox)
        });
        reply.await.map_err(LockStoreError::unanswered)
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisLockStore")
            .field("state", &self.state)
            .finish_non_exhaustive()
    }
}

/// Rounded up, so that the server's lease is never the shorter.
fn millis(lease: Duration) -> u64 {
    lease
        .as_nanos()
        .div_ceil(1_000_000)
        .try_into()
        .unwrap_or(u64::MAX)
}
