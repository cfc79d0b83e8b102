//! The store of `scope: process`.

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
    time::{Duration, SystemTime},
};

use async_trait::async_trait;
use metapool_core::{
    LockAnswer, LockNotice, LockNotices, LockOwner, LockStore, LockStoreError, LockTurn,
};
use parking_lot::Mutex;
use tokio::time::Instant;

pub(crate) struct ProcessStore {
    state: Mutex<State>,
    notices: LockNotices,
}

struct State {
    keys: HashMap<Box<str>, Entry>,
    /// Gives both tickets and fencing tokens.
    counter: u64,
}

#[derive(Default)]
struct Entry {
    holder: Option<Holder>,
    line: BTreeMap<u64, LockOwner>,
    tickets: HashMap<LockOwner, u64>,
}

struct Holder {
    owner: LockOwner,
    until: Instant,
    /// False while the key is only on offer.
    taken: bool,
}

impl ProcessStore {
    pub(crate) fn new(notices: LockNotices) -> Self {
        // From the clock, so that tokens also go up from one run of the process to the next.
        let micros = SystemTime::UNIX_EPOCH
            .elapsed()
            .unwrap_or_default()
            .as_micros();
        let counter = u64::try_from(micros).unwrap_or_default();
        Self {
            state: Mutex::new(State {
                keys: HashMap::new(),
                counter,
            }),
            notices,
        }
    }

    /// Runs one step on `key`, and then offers the key if the step left it free.
    fn step<T>(&self, key: &str, step: impl FnOnce(&mut Entry, &mut u64, Instant) -> T) -> T {
        let mut guard = self.state.lock();
        let (State { keys, counter }, now) = (&mut *guard, Instant::now());
        let entry = keys.entry(key.into()).or_default();
        entry.holder.take_if(|holder| holder.until <= now);
        let outcome = step(entry, counter, now);
        let offered = entry.offer(now);
        if entry.holder.is_none() {
            keys.remove(key);
        }
        drop(guard);
        if let Some(owner) = offered {
            (self.notices)(LockNotice::Moved {
                key,
                ask_again_in: LockTurn::OFFER,
            });
            (self.notices)(LockNotice::Offered(owner));
        }
        outcome
    }
}

impl Entry {
    fn offer(&mut self, now: Instant) -> Option<LockOwner> {
        let owner = self.first().filter(|_| self.holder.is_none())?;
        self.leave(owner);
        self.holder = Some(Holder {
            owner,
            until: now + LockTurn::OFFER,
            taken: false,
        });
        Some(owner)
    }

    fn first(&self) -> Option<LockOwner> {
        self.line.values().next().copied()
    }

    fn leave(&mut self, owner: LockOwner) {
        if let Some(ticket) = self.tickets.remove(&owner) {
            self.line.remove(&ticket);
        }
    }
}

#[async_trait]
impl LockStore for ProcessStore {
    async fn check(&self) -> Result<Duration, LockStoreError> {
        Ok(Duration::ZERO)
    }

    async fn acquire(
        &self,
        key: &str,
        owner: LockOwner,
        lease: Duration,
        turn: LockTurn,
    ) -> Result<LockAnswer, LockStoreError> {
        Ok(self.step(key, |entry, counter, now| {
            *counter += 1;
            let ticket = match turn {
                LockTurn::NowOrNever => None,
                LockTurn::Join => Some(*counter),
                LockTurn::Resume(ticket) => Some(ticket),
            };
            let was_in_line = entry.tickets.contains_key(&owner);
            if let Some(ticket) = ticket.filter(|_| !was_in_line) {
                entry.tickets.insert(owner, ticket);
                entry.line.insert(ticket, owner);
            }
            let next = entry
                .holder
                .as_ref()
                .map(|holder| holder.owner)
                .or_else(|| entry.first());
            if next.is_none_or(|next| next == owner) {
                entry.leave(owner);
                entry.holder = Some(Holder {
                    owner,
                    until: now + lease,
                    taken: true,
                });
                return LockAnswer::Granted {
                    fencing_token: *counter,
                };
            }
            LockAnswer::Refused {
                ask_again_in: entry
                    .holder
                    .as_ref()
                    .map_or(LockTurn::OFFER, |holder| holder.until - now),
                ticket: ticket.unwrap_or_default(),
                was_in_line,
                recovering: false,
            }
        }))
    }

    async fn extend(
        &self,
        key: &str,
        owner: LockOwner,
        lease: Duration,
    ) -> Result<bool, LockStoreError> {
        Ok(self.step(key, |entry, _, now| {
            let holder = entry
                .holder
                .as_mut()
                .filter(|holder| holder.owner == owner && holder.taken);
            holder
                .map(|holder| holder.until = holder.until.max(now + lease))
                .is_some()
        }))
    }

    async fn release(&self, key: &str, owner: LockOwner) -> Result<bool, LockStoreError> {
        Ok(self.step(key, |entry, _, _| {
            entry.leave(owner);
            entry
                .holder
                .take_if(|holder| holder.owner == owner)
                .is_some_and(|holder| holder.taken)
        }))
    }
}

impl fmt::Debug for ProcessStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProcessStore").finish_non_exhaustive()
    }
}
