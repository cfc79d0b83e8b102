//! Each pool, lending numbers, with every check and timeout that can be turned off turned off.

use std::convert::Infallible;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use tokio::sync::{AcquireError, Semaphore, SemaphorePermit};

pub(super) struct Numbers;

impl metapool_adaptive::ObjectFactory for Numbers {
    type Object = u64;
    type Error = Infallible;

    async fn create(&self) -> Result<u64, Infallible> {
        Ok(0)
    }
}

impl asyncband::pool::ManageObject for Numbers {
    type Object = u64;
    type Error = Infallible;

    async fn create(&self) -> Result<u64, Infallible> {
        Ok(0)
    }

    async fn is_recyclable(
        &self,
        _: &mut u64,
        _: &asyncband::pool::ObjectStatus,
    ) -> Result<(), Infallible> {
        Ok(())
    }
}

pub(super) fn asyncband(size: usize) -> Arc<asyncband::pool::bounded::Pool<Numbers>> {
    asyncband::pool::bounded::Pool::new(asyncband::pool::bounded::PoolConfig::new(size), Numbers)
}

impl deadpool::managed::Manager for Numbers {
    type Type = u64;
    type Error = Infallible;

    async fn create(&self) -> Result<u64, Infallible> {
        Ok(0)
    }

    async fn recycle(
        &self,
        _: &mut u64,
        _: &deadpool::managed::Metrics,
    ) -> deadpool::managed::RecycleResult<Infallible> {
        Ok(())
    }
}

pub(super) fn deadpool(size: usize) -> deadpool::managed::Pool<Numbers> {
    deadpool::managed::Pool::builder(Numbers)
        .max_size(size)
        .build()
        .unwrap()
}

impl bb8::ManageConnection for Numbers {
    type Connection = u64;
    type Error = Infallible;

    async fn connect(&self) -> Result<u64, Infallible> {
        Ok(0)
    }

    async fn is_valid(&self, _: &mut u64) -> Result<(), Infallible> {
        Ok(())
    }

    fn has_broken(&self, _: &mut u64) -> bool {
        false
    }
}

pub(super) fn bb8(size: usize) -> bb8::Pool<Numbers> {
    let builder = bb8::Pool::builder()
        .max_size(size as u32)
        .test_on_check_out(false);
    builder
        .max_lifetime(None)
        .idle_timeout(None)
        .build_unchecked(Numbers)
}

#[async_trait::async_trait]
impl mobc::Manager for Numbers {
    type Connection = u64;
    type Error = Infallible;

    async fn connect(&self) -> Result<u64, Infallible> {
        Ok(0)
    }

    async fn check(&self, number: u64) -> Result<u64, Infallible> {
        Ok(number)
    }
}

pub(super) fn mobc(size: usize) -> mobc::Pool<Numbers> {
    let builder = mobc::Pool::builder()
        .max_open(size as u64)
        .max_idle(size as u64);
    builder
        .test_on_check_out(false)
        .get_timeout(None)
        .build(Numbers)
}

impl fast_pool::Manager for Numbers {
    type Connection = u64;
    type Error = String;

    async fn connect(&self) -> Result<u64, String> {
        Ok(0)
    }

    async fn check(&self, _: &mut u64) -> Result<(), String> {
        Ok(())
    }
}

pub(super) fn fast_pool(size: usize) -> fast_pool::Pool<Numbers> {
    let pool = fast_pool::Pool::new(Numbers);
    pool.set_max_open(size as u64);
    pool.set_max_idle_conns(size as u64);
    pool.set_timeout_check(None);
    pool
}

/// Fair waiting and nothing else: no objects, no owned guard. It shows what the scheduler costs.
#[derive(Clone)]
pub(super) struct Bare(Arc<Semaphore>);

pub(super) struct BareGuard<'a> {
    number: u64,
    _permit: SemaphorePermit<'a>,
}

impl Bare {
    pub(super) fn new(size: usize) -> Self {
        Self(Arc::new(Semaphore::new(size)))
    }

    pub(super) async fn get(&self) -> Result<BareGuard<'_>, AcquireError> {
        Ok(BareGuard {
            number: 0,
            _permit: self.0.acquire().await?,
        })
    }
}

impl Deref for BareGuard<'_> {
    type Target = u64;

    fn deref(&self) -> &u64 {
        &self.number
    }
}

impl DerefMut for BareGuard<'_> {
    fn deref_mut(&mut self) -> &mut u64 {
        &mut self.number
    }
}
