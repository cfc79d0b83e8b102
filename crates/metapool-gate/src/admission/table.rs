//! An array that grows without moving, so that it can be read without a lock.

use std::sync::OnceLock;

const FIRST: usize = 16;

/// Chunk `n` holds `FIRST << n` elements, which covers every `u32` index.
pub(crate) struct Table<T> {
    chunks: [OnceLock<Box<[T]>>; 29],
}

#[inline]
fn locate(index: u32) -> (usize, usize) {
    let shifted = u64::from(index) + FIRST as u64;
    let top = shifted.ilog2();
    (
        (top - FIRST.ilog2()) as usize,
        (shifted - (1 << top)) as usize,
    )
}

impl<T: Default> Table<T> {
    pub(crate) fn new() -> Self {
        Self {
            chunks: [const { OnceLock::new() }; 29],
        }
    }

    /// The element, if the table has grown that far.
    #[inline]
    pub(crate) fn get(&self, index: u32) -> Option<&T> {
        let (chunk, offset) = locate(index);
        self.chunks[chunk].get()?.get(offset)
    }

    /// The element, growing the table if need be.
    #[inline]
    pub(crate) fn at(&self, index: u32) -> &T {
        let (chunk, offset) = locate(index);
        &self.chunks[chunk].get_or_init(|| (0..FIRST << chunk).map(|_| T::default()).collect())
            [offset]
    }
}
