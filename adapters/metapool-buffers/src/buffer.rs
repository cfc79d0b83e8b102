//! The guard.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::{fmt, io};

use bytes::{BufMut, Bytes};
use metapool_gate::Permit;

use crate::shard::{Block, Shard};

/// A byte buffer on loan from a [`BufferPool`](crate::BufferPool). Dropping it gives it back.
///
/// It starts empty and derefs to the bytes written so far. It never grows past its
/// [`capacity`](Self::capacity), which is what it takes of the budget.
#[must_use = "dropping a buffer gives it back"]
pub struct Buffer {
    pub(crate) block: Block,
    pub(crate) home: Arc<Shard>,
    /// Dropped after the block is back on its shelf, so that the next caller finds it there.
    pub(crate) permit: Permit,
}

/// A write did not fit in a [`Buffer`], which is unchanged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{needed} bytes do not fit in a buffer of {capacity}")]
#[non_exhaustive]
pub struct BufferFull {
    /// The length that the buffer would have had.
    pub needed: usize,
    /// Its capacity.
    pub capacity: usize,
}

impl Buffer {
    /// How many bytes it can hold: at least what was asked for.
    pub fn capacity(&self) -> usize {
        self.block.size
    }

    /// How many more bytes fit.
    pub fn remaining(&self) -> usize {
        self.capacity() - self.len()
    }

    /// Appends all of `bytes`, or none.
    #[inline]
    pub fn extend_from_slice(&mut self, bytes: &[u8]) -> Result<(), BufferFull> {
        self.fits(self.len() + bytes.len())?;
        self.block.data.extend_from_slice(bytes);
        Ok(())
    }

    /// Sets the length, filling any new bytes with `value`.
    #[inline]
    pub fn resize(&mut self, len: usize, value: u8) -> Result<(), BufferFull> {
        self.fits(len)?;
        self.block.data.resize(len, value);
        Ok(())
    }

    /// Keeps only the first `len` bytes.
    pub fn truncate(&mut self, len: usize) {
        self.block.data.truncate(len);
    }

    /// Empties it.
    pub fn clear(&mut self) {
        self.block.data.clear();
    }

    /// The unused part, for code that appends to a [`BufMut`]: `socket.read_buf(&mut buffer.spare())`.
    ///
    /// As with any `BufMut` of a fixed size, its `put` methods panic when there is no room.
    pub fn spare(&mut self) -> impl BufMut + Send + '_ {
        let remaining = self.remaining();
        (&mut self.block.data).limit(remaining)
    }

    /// Makes the contents shareable, without a copy. The buffer returns to the pool, and its whole
    /// capacity to the budget, when the last clone or slice is dropped.
    pub fn freeze(self) -> Bytes {
        Bytes::from_owner(self)
    }

    /// Says that it will be held for long, so that this is not reported as a leak.
    pub fn mark_long_running(&mut self) {
        self.permit.mark_long_running();
    }

    #[inline]
    fn fits(&self, needed: usize) -> Result<(), BufferFull> {
        let capacity = self.capacity();
        if needed <= capacity {
            Ok(())
        } else {
            Err(BufferFull { needed, capacity })
        }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.block.data
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.block.data
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl From<Buffer> for Bytes {
    fn from(buffer: Buffer) -> Self {
        buffer.freeze()
    }
}

/// Writes what fits, as a slice does: `write_all` fails with `WriteZero` once the buffer is full.
impl io::Write for Buffer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let fitting = &bytes[..bytes.len().min(self.remaining())];
        self.block.data.extend_from_slice(fitting);
        Ok(fitting.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Buffer {
    #[inline]
    fn drop(&mut self) {
        self.home.give_back(std::mem::take(&mut self.block));
    }
}

impl fmt::Debug for Buffer {
    /// Leaves out the contents, which may be secret.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Buffer")
            .field("len", &self.len())
            .field("capacity", &self.capacity())
            .finish()
    }
}
