//! The hold form: a connection that stays open while it is in use.

use std::sync::Arc;

use super::bell::Wait;
use super::closes::Batch;
use super::row::Row;
use super::rows::Rows;
use crate::process::Local;
use crate::{Error, ErrorKind, Result};

/// What [`Table::hold`](super::Table::hold) found.
#[must_use]
pub enum Entry<K, C> {
    /// The key's connection.
    Held(Hold<K, C>),
    /// There is none, and this caller is the one to open it.
    MustOpen(Opening<K, C>),
    /// Another caller is opening it. Ask again when the wait is over.
    Wait(Wait),
}

/// Keeps a connection open until it is released or dropped. In a forked child both do nothing.
pub struct Hold<K, C> {
    /// `None` once released.
    rows: Option<Local<Arc<Rows<K, C>>>>,
    row: Arc<Row<K, C>>,
    idle_ms: u64,
}

impl<K, C> Hold<K, C> {
    /// The caller has been counted as a holder of `row`.
    pub(super) fn new(rows: &Arc<Rows<K, C>>, row: &Arc<Row<K, C>>, idle_ms: u64) -> Self {
        Self {
            rows: Some(Local::new(Arc::clone(rows))),
            row: Arc::clone(row),
            idle_ms,
        }
    }

    /// The connection, which is always there.
    pub fn connection(&self) -> Option<&C> {
        self.row.connection()
    }

    /// Starts the idle time. The batch holds the connection if its close waited for this holder.
    pub fn release(mut self) -> Batch<K, C> {
        self.leave().unwrap_or_default()
    }

    fn rows(&self) -> Option<&Arc<Rows<K, C>>> {
        self.rows.as_ref()?.get()
    }

    fn leave(&mut self) -> Option<Batch<K, C>> {
        let rows = self.rows.take()?;
        Some(rows.get()?.release(&self.row, self.idle_ms))
    }
}

impl<K, C> Drop for Hold<K, C> {
    fn drop(&mut self) {
        // An open that failed. Retiring its row lets the next caller try.
        if let (None, Some(rows)) = (self.connection(), self.rows()) {
            rows.retire(&self.row);
        }
        self.leave();
    }
}

/// The right to open a key's connection. Drop it if that fails, and another caller gets it.
pub struct Opening<K, C>(pub(super) Hold<K, C>);

impl<K, C: PartialEq> Opening<K, C> {
    /// Holds the new connection, which is now the table's to close. If the table was closed or
    /// the key replaced meanwhile, it serves this hold alone.
    ///
    /// It fails only in a child that was forked during the open.
    pub fn opened(self, connection: C) -> Result<Hold<K, C>> {
        let Self(hold) = self;
        let Some(rows) = hold.rows() else {
            let message = "the process forked while the connection was being opened";
            return Err(Error::new(ErrorKind::Forked, message));
        };
        // The opener may have touched its connection already. Two rows would close it twice.
        for row in rows.index.snapshot(hold.row.hash).rows() {
            if row.connection() == Some(&connection) && row.word.acquire().is_ok() {
                row.word.own();
                return Ok(Hold::new(rows, row, hold.idle_ms));
            }
        }
        hold.row.connection.get_or_init(|| connection);
        hold.row.wake_waiters();
        Ok(hold)
    }
}
