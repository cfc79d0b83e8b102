//! What each busy key holds, and who waits for it.
//!
//! A key is known by a 64-bit hash under a secret seed, so its length costs nothing and its text is
//! not kept. It has an entry only while it has a holder or a waiter.

use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use crossbeam_utils::CachePadded;
use hashbrown::HashTable;
use metapool_core::KeyHasher;
use metapool_gate::{WaitKey, WaitQueue};
use parking_lot::Mutex;

const SHARDS: usize = 16;
/// A table this small is kept, so that one busy key does not allocate on every call.
const KEPT_CAPACITY: usize = 16;

type SharedShard = Arc<CachePadded<Mutex<Shard>>>;

pub(crate) struct Keys {
    hasher: KeyHasher,
    shards: [SharedShard; SHARDS],
}

struct Shard {
    max_per_key: usize,
    keys: HashTable<Key>,
}

struct Key {
    hash: u64,
    held: usize,
    /// Never empty when it is there. While it is, only its first waiter may add to `held`.
    line: Option<Box<WaitQueue<Option<Waker>>>>,
}

/// One of a key's permits.
pub(crate) struct Share {
    shard: SharedShard,
    hash: u64,
}

/// A place in a key's line, given up on drop.
pub(crate) struct Place<'a> {
    shard: &'a SharedShard,
    hash: u64,
    place: WaitKey,
}

impl Keys {
    pub(crate) fn new(max_per_key: usize) -> Self {
        let shard = |_| {
            Arc::new(CachePadded::new(Mutex::new(Shard {
                max_per_key,
                keys: HashTable::new(),
            })))
        };
        Self {
            hasher: KeyHasher::default(),
            shards: std::array::from_fn(shard),
        }
    }

    #[inline]
    fn locate(&self, key: &str) -> (&SharedShard, u64) {
        let hash = self.hasher.hash(key);
        // The table uses the lowest and the highest bits.
        (&self.shards[(hash >> 40) as usize % SHARDS], hash)
    }

    /// If the key has room and nobody waits for it, asks `total` and takes a share along with it.
    #[inline]
    pub(crate) fn take<T>(
        &self,
        key: &str,
        total: impl FnOnce() -> Option<T>,
    ) -> Option<(T, Share)> {
        let (shared, hash) = self.locate(key);
        let shard = &mut *shared.lock();
        let permit;
        match shard.keys.find_mut(hash, |key| key.hash == hash) {
            Some(key) if key.line.is_some() || key.held >= shard.max_per_key => return None,
            Some(key) => {
                permit = total()?;
                key.held += 1;
            }
            None => {
                permit = total()?;
                shard.keys.insert_unique(
                    hash,
                    Key {
                        hash,
                        held: 1,
                        line: None,
                    },
                    |key| key.hash,
                );
            }
        }
        Some((
            permit,
            Share {
                shard: Arc::clone(shared),
                hash,
            },
        ))
    }

    pub(crate) fn join(&self, key: &str) -> Place<'_> {
        let (shared, hash) = self.locate(key);
        let mut shard = shared.lock();
        let entry = shard
            .keys
            .entry(hash, |key| key.hash == hash, |key| key.hash);
        let key = entry
            .or_insert(Key {
                hash,
                held: 0,
                line: None,
            })
            .into_mut();
        Place {
            shard: shared,
            hash,
            place: key.line.get_or_insert_default().push_back(None),
        }
    }

    /// What the key holds and its limit, if it is at that limit.
    pub(crate) fn saturation(&self, key: &str) -> Option<(usize, usize)> {
        let (shard, hash) = self.locate(key);
        let shard = shard.lock();
        let held = shard.keys.find(hash, |key| key.hash == hash)?.held;
        (held >= shard.max_per_key).then_some((held, shard.max_per_key))
    }

    /// Lowering it revokes nothing. Raising it gives each key's first waiter its turn.
    pub(crate) fn set_max(&self, max_per_key: usize) {
        for shard in &self.shards {
            let mut shard = shard.lock();
            shard.max_per_key = max_per_key;
            let due: Vec<_> = shard
                .keys
                .iter_mut()
                .filter_map(|key| key.due(max_per_key))
                .collect();
            drop(shard);
            due.into_iter().for_each(Waker::wake);
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.shards
            .iter()
            .map(|shard| shard.lock().keys.len())
            .sum()
    }
}

impl Key {
    /// The first waiter, if there is room for it and it has not been told.
    #[inline]
    fn due(&mut self, max_per_key: usize) -> Option<Waker> {
        let line = self.line.as_mut().filter(|_| self.held < max_per_key)?;
        line.get_mut(line.front()?)?.take()
    }
}

/// Takes something away from a key. Then it wakes whoever's turn it is, or forgets the key.
#[inline]
fn give_back<T>(shard: &SharedShard, hash: u64, give: impl FnOnce(&mut Key) -> T) {
    let mut shard = shard.lock();
    let max_per_key = shard.max_per_key;
    let Ok(mut entry) = shard.keys.find_entry(hash, |key| key.hash == hash) else {
        return;
    };
    let key = entry.get_mut();
    // Kept until the lock is released, since dropping a waker can run any code.
    let _given = give(key);
    let due = key.due(max_per_key);
    if key.held == 0 && key.line.is_none() {
        entry.remove();
        if shard.keys.capacity() > KEPT_CAPACITY.max(shard.keys.len() * 8) {
            let keep = shard.keys.len() * 2;
            shard.keys.shrink_to(keep, |key| key.hash);
        }
    }
    drop(shard);
    due.into_iter().for_each(Waker::wake);
}

impl Drop for Share {
    #[inline]
    fn drop(&mut self) {
        give_back(&self.shard, self.hash, |key| key.held -= 1);
    }
}

impl Place<'_> {
    fn with<T>(&self, act: impl FnOnce(&mut Key, bool) -> T) -> T {
        let shard = &mut *self.shard.lock();
        let key = shard
            .keys
            .find_mut(self.hash, |key| key.hash == self.hash)
            .expect("a key with a line is kept");
        let first = key
            .line
            .as_ref()
            .is_some_and(|line| line.front() == Some(self.place));
        let turn = first && key.held < shard.max_per_key;
        act(key, turn)
    }

    /// Whether it is first in line, and the key has room.
    pub(crate) fn has_turn(&self) -> bool {
        self.with(|_, turn| turn)
    }

    pub(crate) fn poll_turn(&self, cx: &Context<'_>) -> Poll<()> {
        let waker = cx.waker().clone();
        let (turn, _stale) = self.with(|key, turn| {
            let slot = key.line.as_mut().and_then(|line| line.get_mut(self.place));
            (turn, slot.and_then(|slot| slot.replace(waker)))
        });
        if turn { Poll::Ready(()) } else { Poll::Pending }
    }

    /// Takes the share, unless a tune has ended the turn.
    pub(crate) fn claim(&self) -> Option<Share> {
        self.with(|key, turn| {
            key.held += usize::from(turn);
            turn.then(|| Share {
                shard: Arc::clone(self.shard),
                hash: self.hash,
            })
        })
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        give_back(self.shard, self.hash, |key| {
            let waker = key.line.as_mut()?.remove(self.place);
            key.line.take_if(|line| line.is_empty());
            waker
        });
    }
}
