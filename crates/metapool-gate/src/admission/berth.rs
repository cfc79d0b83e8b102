//! One word that either holds a box or is empty. This is all of the workspace's `unsafe`.

#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use crate::sync::AtomicPtr;

/// A place where one `Box<T>` can be left and taken without a lock.
///
/// It is *shut* (empty, and refuses [`park`]), *open* (empty) or *full*. Shutting a berth is how
/// the gate makes the next return come through its lock.
pub(crate) struct Berth<T> {
    /// Null when shut, [`open`] when open, else a pointer from `Box::into_raw` that we own.
    word: AtomicPtr<T>,
    /// Like a mutex, a berth moves its `T` between threads and never shares it.
    owns: PhantomData<std::sync::Mutex<Box<T>>>,
}

/// No box has this address, since it is misaligned.
fn open<T>() -> *mut T {
    const { assert!(align_of::<T>() > 1) };
    ptr::without_provenance_mut(1)
}

fn is_full<T>(word: *mut T) -> bool {
    word.addr() > 1
}

impl<T> Default for Berth<T> {
    fn default() -> Self {
        Self {
            word: AtomicPtr::new(ptr::null_mut()),
            owns: PhantomData,
        }
    }
}

impl<T> Berth<T> {
    /// Takes the box, if there is one, and leaves the berth open for its return.
    #[inline]
    pub(crate) fn take(&self) -> Option<Box<T>> {
        let word = self.word.load(Relaxed);
        if !is_full(word) {
            return None;
        }
        let word = self
            .word
            .compare_exchange(word, open(), Acquire, Relaxed)
            .ok()?;
        // SAFETY: the word was full, so it came from `Box::into_raw`, and our exchange removed it.
        Some(unsafe { Box::from_raw(word) })
    }

    /// Shuts the berth, and returns what it held.
    #[inline]
    pub(crate) fn shut(&self) -> Option<Box<T>> {
        let word = self.word.swap(ptr::null_mut(), AcqRel);
        // SAFETY: a full word came from `Box::into_raw`, and our swap removed it.
        is_full(word).then(|| unsafe { Box::from_raw(word) })
    }

    /// Fills a berth that is shut or open. If it were full, its box would be leaked.
    #[inline]
    pub(crate) fn fill(&self, value: Box<T>) {
        debug_assert!(!is_full(self.word.load(Relaxed)), "a berth has one box");
        self.word.store(Box::into_raw(value), Release);
    }
}

impl<T> Drop for Berth<T> {
    fn drop(&mut self) {
        drop(self.shut());
    }
}

/// Leaves `value` in the berth that `home` finds for it, or hands it back if that is not open.
///
/// The value may be all that keeps its berth alive. Reaching the berth *through* it is what lets a
/// guard be `'static` without touching a shared reference count.
#[inline]
pub(crate) fn park<T>(value: Box<T>, home: fn(&T) -> Option<&Berth<T>>) -> Result<(), Box<T>> {
    let raw = Box::into_raw(value);
    // SAFETY: we own `raw` until the exchange succeeds. Another thread may then free it, and the
    // berth with it, but by then no reference to either is used again: this is `Arc::drop`'s pattern.
    let word = home(unsafe { &*raw }).map(|berth| &berth.word);
    match word.map(|word| word.compare_exchange(open(), raw, Release, Relaxed)) {
        Some(Ok(_)) => Ok(()),
        // SAFETY: the pointer was never published, so it is still ours.
        _ => Err(unsafe { Box::from_raw(raw) }),
    }
}
