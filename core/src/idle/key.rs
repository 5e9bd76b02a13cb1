//! How keys are found, and how they are shown.

use std::hash::BuildHasher;

use crate::Error;
use crate::events::printable;
use crate::limits::{MAX_KEY_BYTES, check_size};

/// A borrowed key that finds a stored `K`. Its methods may fail, and may call the table.
pub trait Lookup<K> {
    /// What the table's calls return when they are given this key.
    type Error: From<Error>;

    /// Equal keys must hash alike. The table mixes the bits; `seed` is random and may be ignored.
    fn hash(&self, seed: u64) -> Result<u64, Self::Error>;

    /// Whether this equals a stored key with the same hash.
    fn matches(&self, stored: &K) -> Result<bool, Self::Error>;

    /// The key to store in a new row.
    fn to_key(&self) -> K;
}

impl Lookup<Box<[u8]>> for [u8] {
    type Error = Error;

    #[inline]
    fn hash(&self, seed: u64) -> Result<u64, Error> {
        if self.len() > MAX_KEY_BYTES {
            check_size("key", self.len(), MAX_KEY_BYTES)?;
        }
        Ok(foldhash::fast::FixedState::with_seed(seed).hash_one(self))
    }

    #[inline]
    fn matches(&self, stored: &Box<[u8]>) -> Result<bool, Error> {
        Ok(*self == **stored)
    }

    fn to_key(&self) -> Box<[u8]> {
        self.into()
    }
}

/// A key's text for a log: `user:password@` becomes `***@`, and control characters are escaped.
///
/// A password may hold any character, so this hides up to the last `@`, and may hide too much.
pub fn mask(key: &str) -> String {
    let parts = key.rsplit_once('@').and_then(|(head, tail)| {
        let shown = before_credentials(head)?;
        Some([shown, "***@", tail])
    });
    printable(&parts.unwrap_or([key, "", ""]).concat())
}

/// The start of `head` that is safe to show, or `None` if it holds no credentials.
fn before_credentials(head: &str) -> Option<&str> {
    let in_word = |character: char| !character.is_whitespace() && !"\"'([{,".contains(character);
    if let Some((start, _)) = head.split_once("://") {
        // After a colon in the same word, or before an `@`, this `://` may be part of a password.
        let scheme = start.rsplit(|character| !in_word(character)).next()?;
        if !scheme.contains(':') && !start.contains('@') {
            return head.get(..start.len() + "://".len());
        }
    }
    let (user, _) = head.split_once(':')?;
    Some(user.trim_end_matches(in_word))
}
