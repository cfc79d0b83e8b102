use std::{
    fmt::{self, Write},
    hash::{DefaultHasher, Hasher},
};

/// The longest key, in bytes, that a layer hands to a limiter.
pub const MAX_LEN: usize = 64;

/// Room on the stack to write a key in. What does not fit becomes a digest: cutting it short would
/// merge keys that begin alike, as tokens do.
pub struct KeyBuffer {
    bytes: [u8; MAX_LEN],
    len: usize,
    /// Of everything written, once that is too long. It has no seed, so replicas agree on it.
    digest: Option<DefaultHasher>,
}

impl KeyBuffer {
    /// An empty buffer.
    #[inline]
    pub fn new() -> Self {
        Self {
            bytes: [0; MAX_LEN],
            len: 0,
            digest: None,
        }
    }

    /// `key` itself if it is short text, or else its digest.
    #[inline]
    pub fn bound<'a>(&'a mut self, key: &'a [u8]) -> &'a str {
        if key.len() <= MAX_LEN
            && let Ok(text) = str::from_utf8(key)
        {
            return text;
        }
        self.digest().write(key);
        self.finish()
    }

    /// The key that was written.
    #[inline]
    pub fn finish(&mut self) -> &str {
        if let Some(digest) = self.digest.take() {
            self.len = 0;
            let _ = write!(self, "#{:016x}", digest.finish());
        }
        str::from_utf8(&self.bytes[..self.len]).unwrap_or_default()
    }

    /// Adds bytes, which together must be text.
    #[inline]
    pub(super) fn push(&mut self, bytes: &[u8]) {
        match self.bytes.get_mut(self.len..self.len + bytes.len()) {
            Some(room) if self.digest.is_none() => {
                room.copy_from_slice(bytes);
                self.len += bytes.len();
            }
            _ => self.digest().write(bytes),
        }
    }

    #[cold]
    fn digest(&mut self) -> &mut DefaultHasher {
        self.digest.get_or_insert_with(|| {
            let mut digest = DefaultHasher::new();
            digest.write(&self.bytes[..self.len]);
            digest
        })
    }
}

impl Default for KeyBuffer {
    fn default() -> Self {
        Self::new()
    }
}

impl Write for KeyBuffer {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.push(text.as_bytes());
        Ok(())
    }
}

// A key may be a credential.
impl fmt::Debug for KeyBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyBuffer").finish_non_exhaustive()
    }
}
