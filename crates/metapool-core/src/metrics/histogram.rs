use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

const BOUNDS_IN_MICROS: [u64; 16] = [
    100, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000,
    2_500_000, 5_000_000, 10_000_000, 30_000_000,
];

/// The inclusive upper bound of each bucket but the last, which has none.
pub const BUCKET_BOUNDS: [Duration; BUCKETS - 1] = {
    let mut bounds = [Duration::ZERO; BUCKETS - 1];
    let mut index = 0;
    while index < bounds.len() {
        bounds[index] = Duration::from_micros(BOUNDS_IN_MICROS[index]);
        index += 1;
    }
    bounds
};

/// The number of buckets in every histogram.
pub const BUCKETS: usize = BOUNDS_IN_MICROS.len() + 1;

/// The index of the bucket that `duration` falls in.
#[inline]
pub fn bucket_of(duration: Duration) -> usize {
    // From the short end, where the calls that are in a hurry are.
    BUCKET_BOUNDS
        .iter()
        .position(|bound| duration <= *bound)
        .unwrap_or(BUCKETS - 1)
}

/// Durations counted in buckets. Under a lock it also serves to record them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Distribution {
    /// The count in each bucket; not cumulative.
    pub buckets: [u64; BUCKETS],
    /// The total of the durations.
    pub sum: Duration,
}

impl Distribution {
    /// Counts `duration`, `times` times.
    #[inline]
    pub fn record(&mut self, duration: Duration, times: u64) {
        self.buckets[bucket_of(duration)] += times;
        let total = match u32::try_from(times) {
            Ok(times) => duration.saturating_mul(times),
            Err(_) => Duration::try_from_secs_f64(duration.as_secs_f64() * times as f64)
                .unwrap_or(Duration::MAX),
        };
        self.sum = self.sum.saturating_add(total);
    }

    /// Adds the counts of `other`.
    pub fn merge(&mut self, other: &Self) {
        self.buckets
            .iter_mut()
            .zip(other.buckets)
            .for_each(|(ours, theirs)| *ours += theirs);
        self.sum = self.sum.saturating_add(other.sum);
    }

    /// What has been counted since `earlier` was taken.
    #[must_use]
    pub fn since(&self, earlier: &Self) -> Self {
        let buckets =
            std::array::from_fn(|index| self.buckets[index].saturating_sub(earlier.buckets[index]));
        Self {
            buckets,
            sum: self.sum.saturating_sub(earlier.sum),
        }
    }

    /// How many durations were counted.
    pub fn count(&self) -> u64 {
        self.buckets.iter().sum()
    }

    /// Their mean, if there are any.
    pub fn mean(&self) -> Option<Duration> {
        Duration::try_from_secs_f64(self.sum.as_secs_f64() / self.count() as f64).ok()
    }

    /// An estimate of the quantile `q`, from 0 to 1, interpolated within its bucket.
    pub fn quantile(&self, q: f64) -> Option<Duration> {
        let mut rank = self.count() as f64 * q.clamp(0.0, 1.0);
        let mut lower = Duration::ZERO;
        for (index, count) in self.buckets.iter().map(|count| *count as f64).enumerate() {
            let upper = BUCKET_BOUNDS.get(index).copied().unwrap_or(lower);
            if count > 0.0 && rank <= count {
                return Some(lower + (upper - lower).mul_f64(rank / count));
            }
            rank -= count;
            lower = upper;
        }
        None
    }
}

/// A [`Distribution`] that many threads record into. Each record is two shared writes, so the
/// hottest paths keep one for each slot or thread and merge them.
#[derive(Debug, Default)]
pub struct Histogram {
    buckets: [AtomicU64; BUCKETS],
    // Microseconds, because 100,000 waiters would overflow nanoseconds in two days.
    micros: AtomicU64,
}

impl Histogram {
    /// Counts `duration`.
    #[inline]
    pub fn record(&self, duration: Duration) {
        self.buckets[bucket_of(duration)].fetch_add(1, Relaxed);
        if !duration.is_zero() {
            self.micros
                .fetch_add(u64::try_from(duration.as_micros()).unwrap_or(0), Relaxed);
        }
    }

    /// The counts so far.
    pub fn snapshot(&self) -> Distribution {
        Distribution {
            buckets: std::array::from_fn(|index| self.buckets[index].load(Relaxed)),
            sum: Duration::from_micros(self.micros.load(Relaxed)),
        }
    }
}
