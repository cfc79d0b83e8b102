//! The optional contracts. A resource implements only those that it really has.

mod acquire_error;
mod capacity;
mod concurrency;
mod executor;
mod finding;
mod key_hasher;
mod lock;
mod pool;
mod rate_limiter;

pub use acquire_error::*;
pub use capacity::*;
pub use concurrency::*;
pub use executor::*;
pub use finding::*;
pub use key_hasher::*;
pub use lock::*;
pub use pool::*;
pub use rate_limiter::*;
