//! One key and one connection. Neither ever changes: a new connection gets a new row.

use std::sync::{Arc, OnceLock};

use super::bell::Bell;
use super::word::Word;

/// A key and its connection.
#[derive(Debug)]
pub struct Row<K, C> {
    key: K,
    pub(super) hash: u64,
    pub(super) word: Word,
    pub(super) connection: OnceLock<C>,
    /// On a row that a hold made. It rings when the open has ended or no longer matters.
    pub(super) opened: Option<Arc<Bell>>,
}

impl<K, C> Row<K, C> {
    pub(super) fn touched(key: K, hash: u64, connection: C, deadline: u64) -> Arc<Self> {
        Arc::new(Self {
            key,
            hash,
            word: Word::touched(deadline),
            connection: connection.into(),
            opened: None,
        })
    }

    pub(super) fn opening(key: K, hash: u64) -> Arc<Self> {
        Arc::new(Self {
            key,
            hash,
            word: Word::opening(),
            connection: OnceLock::new(),
            opened: Some(Bell::new()),
        })
    }

    /// The key.
    pub fn key(&self) -> &K {
        &self.key
    }

    /// The connection. Only [`Table::visit`](super::Table::visit) shows a row that has none yet.
    #[inline]
    pub fn connection(&self) -> Option<&C> {
        self.connection.get()
    }

    pub(super) fn wake_waiters(&self) {
        if let Some(opened) = &self.opened {
            opened.ring();
        }
    }
}
