use std::hash::{BuildHasher, Hasher, RandomState};

/// Gives a limiter's keys 64-bit identities under a secret seed, so that it need not keep their text.
///
/// Keys of up to 8 bytes never collide with each other. Any other two do with a chance of 2⁻⁶⁴,
/// which someone who does not know the seed cannot improve on.
#[derive(Clone)]
pub struct KeyHasher {
    long: RandomState,
    short: [u64; 3],
}

impl KeyHasher {
    /// The identity of `key`. All its bits are well mixed, so it also serves as a table's hash.
    #[inline]
    pub fn hash(&self, key: &str) -> u64 {
        let bytes = key.as_bytes();
        if let Ok(word) = bytes.try_into() {
            self.permute(u64::from_be_bytes(word))
        } else if bytes.len() < 8 {
            // Padded with a byte that text never has, so that the word stands for one key.
            self.permute(
                bytes
                    .iter()
                    .fold(u64::MAX, |word, &byte| word << 8 | u64::from(byte)),
            )
        } else {
            let mut hasher = self.long.build_hasher();
            hasher.write(bytes);
            hasher.finish()
        }
    }

    /// Every step can be undone, so different words stay different. It spares an address or an id
    /// the cost of SipHash.
    #[inline]
    fn permute(&self, word: u64) -> u64 {
        self.short.iter().fold(word, |word, seed| {
            let word = (word ^ seed).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            word ^ word >> 32
        })
    }
}

impl Default for KeyHasher {
    fn default() -> Self {
        let secret = RandomState::new();
        Self {
            long: RandomState::new(),
            short: [0u8, 1, 2].map(|round| secret.hash_one(round)),
        }
    }
}

impl std::fmt::Debug for KeyHasher {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("KeyHasher").finish_non_exhaustive()
    }
}
