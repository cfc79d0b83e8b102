//! A bucket for each key, in bounded memory.
//!
//! A key is known by a 64-bit hash under a secret seed, so its length costs nothing and its text
//! is not kept. Only a bucket that has refilled is ever forgotten. When `max-keys` are tracked,
//! further keys share a fixed set of overflow buckets by hash: they may be refused early, but none
//! gets more than its quota, and a flood does not shut out every newcomer.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crossbeam_utils::CachePadded;
use hashbrown::HashTable;
use metapool_core::{KeyHasher, Quota};
use parking_lot::Mutex;

use super::{Clock, bucket::Bucket, rate::Rate};

const SHARDS: usize = 32;

pub(super) struct Keys {
    hasher: KeyHasher,
    shards: Box<[CachePadded<Mutex<Shard>>; SHARDS]>,
    /// The sum of the shards' lengths. It only grows while under `max`.
    len: CachePadded<AtomicUsize>,
    max: AtomicUsize,
}

struct Shard {
    /// The rate that this shard's debts are written in. A tune moves one shard at a time.
    rate: Rate,
    buckets: HashTable<(u64, Bucket)>,
    /// Empty unless `max-keys` was reached lately.
    overflow: Vec<Bucket>,
    /// New keys since the last sweep, which pay for the next one.
    misses: usize,
}

/// Which bucket of a key is meant.
#[derive(Clone, Copy)]
pub(super) enum Lookup {
    /// Its own, which is made if there is room.
    Track,
    /// Whichever answers for it now, making none.
    Peek,
    /// The overflow bucket, even if it has since got its own.
    Overflow,
}

impl Keys {
    pub(super) fn new(quota: Quota, max: usize) -> Self {
        let shard = |_| {
            CachePadded::new(Mutex::new(Shard {
                rate: Rate::new(quota),
                buckets: HashTable::new(),
                overflow: Vec::new(),
                misses: 0,
            }))
        };
        Self {
            hasher: KeyHasher::default(),
            shards: Box::new(std::array::from_fn(shard)),
            len: CachePadded::default(),
            max: AtomicUsize::new(max),
        }
    }

    #[inline]
    pub(super) fn hash(&self, key: &str) -> u64 {
        self.hasher.hash(key)
    }

    pub(super) fn len(&self) -> usize {
        self.len.load(Relaxed)
    }

    pub(super) fn overflowing(&self) -> bool {
        self.shards
            .iter()
            .any(|shard| !shard.lock().overflow.is_empty())
    }

    /// Runs `act` on a key's bucket, and tells it how to find that same bucket again.
    #[inline]
    pub(super) fn with<T>(
        &self,
        hash: u64,
        lookup: Lookup,
        clock: &Clock,
        act: impl FnOnce(&mut Bucket, &Rate, u64, Lookup) -> T,
    ) -> T {
        // The table uses the lowest and the highest bits, so the shard takes some in between.
        let shard = &mut *self.shards[(hash >> 40) as usize % SHARDS].lock();
        let now = clock.now();
        if !matches!(lookup, Lookup::Overflow)
            && let Some((_, bucket)) = shard.buckets.find_mut(hash, |entry| entry.0 == hash)
        {
            return act(bucket, &shard.rate, now, Lookup::Peek);
        }
        if matches!(lookup, Lookup::Track) && self.make_room(shard, now) {
            // What it may have spent from an overflow bucket stays spent.
            let shared = cell(&mut shard.overflow, hash);
            let bucket = shared.map_or_else(Bucket::default, |shared| {
                Bucket::following(shared, &shard.rate, now)
            });
            let entry = shard
                .buckets
                .insert_unique(hash, (hash, bucket), |entry| entry.0);
            return act(&mut entry.into_mut().1, &shard.rate, now, Lookup::Peek);
        }
        let mut fresh = Bucket::default();
        let bucket = cell(&mut shard.overflow, hash).unwrap_or(&mut fresh);
        act(bucket, &shard.rate, now, Lookup::Overflow)
    }

    /// Counts one more key if there is room, or else sees that the overflow buckets exist.
    fn make_room(&self, shard: &mut Shard, now: u64) -> bool {
        shard.misses += 1;
        if shard.misses > shard.buckets.capacity() / 2 + 16 {
            self.forget_idle(shard, now);
        }
        let max = self.max.load(Relaxed);
        let room = self
            .len
            .fetch_update(Relaxed, Relaxed, |len| (len < max).then(|| len + 1));
        if room.is_err() && shard.overflow.is_empty() {
            shard
                .overflow
                .resize_with((max / SHARDS).clamp(256, 4096), Bucket::default);
        }
        room.is_ok()
    }

    fn forget_idle(&self, shard: &mut Shard, now: u64) {
        let before = shard.buckets.len();
        shard.buckets.retain(|(_, bucket)| !bucket.is_idle(now));
        shard.misses = 0;
        self.len.fetch_sub(before - shard.buckets.len(), Relaxed);
    }

    /// Forgets the buckets that have refilled, and gives back their memory.
    pub(super) fn sweep(&self, clock: &Clock) {
        for shard in self.shards.iter() {
            let shard = &mut *shard.lock();
            let now = clock.now();
            self.forget_idle(shard, now);
            if shard.buckets.len() <= shard.buckets.capacity() / 4 {
                shard.buckets.shrink_to_fit(|entry| entry.0);
            }
            if shard.overflow.iter().all(|bucket| bucket.is_idle(now)) {
                shard.overflow = Vec::new();
            }
        }
    }

    pub(super) fn set_max(&self, max: usize) {
        self.max.store(max, Relaxed);
    }

    pub(super) fn retune(&self, quota: Quota, clock: &Clock) {
        for shard in self.shards.iter() {
            let mut shard = shard.lock();
            let old = std::mem::replace(&mut shard.rate, Rate::new(quota));
            let now = clock.now();
            shard.each(|bucket, new| bucket.retune(&old, new, now));
        }
    }

    pub(super) fn each(&self, act: impl Fn(&mut Bucket)) {
        for shard in self.shards.iter() {
            shard.lock().each(|bucket, _| act(bucket));
        }
    }
}

impl Shard {
    fn each(&mut self, act: impl Fn(&mut Bucket, &Rate)) {
        let own = self.buckets.iter_mut().map(|(_, bucket)| bucket);
        own.chain(&mut self.overflow)
            .for_each(|bucket| act(bucket, &self.rate));
    }
}

fn cell(overflow: &mut [Bucket], hash: u64) -> Option<&mut Bucket> {
    let index = (hash as usize).checked_rem(overflow.len())?;
    overflow.get_mut(index)
}
