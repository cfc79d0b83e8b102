//! Reusable byte buffers under one memory budget.
//!
//! Lent and idle buffers together stay within `max-bytes`. Past it callers wait in turn, or are
//! refused. A [`Buffer`] starts empty, so nobody can read an earlier borrower's data, and freezes into
//! [`Bytes`](bytes::Bytes) without a copy.
//!
//! ```
//! use metapool_buffers::{BufferPool, ByteSize};
//! use metapool_core::ResourceManager;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let manager = ResourceManager::new();
//! let buffers = manager.register(BufferPool::builder("io").max_bytes(ByteSize::mib(64)).build()?)?;
//! manager.start().await?;
//!
//! let mut buffer = buffers.acquire_capacity(64 * 1024).await?;
//! buffer.extend_from_slice(b"hello")?;
//! let bytes = buffer.freeze(); // it returns to the pool with the last clone
//! assert_eq!(bytes, "hello");
//! # Ok(())
//! # }
//! ```

#![forbid(unsafe_code)]

mod buffer;
mod factory;
mod pool;
mod resource;
mod settings;
mod shard;
mod store;

pub use buffer::{Buffer, BufferFull};
pub use bytesize::ByteSize;
pub use factory::BufferFactory;
pub use metapool_gate::QueueOrder;
pub use pool::BufferPool;
pub use settings::{BufferPoolBuilder, BufferSettings};
