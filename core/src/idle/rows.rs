//! One process's rows, and the steps by which a row comes and goes.
//!
//! A key has at most one row that is not retired. A retired row stays in the index until its last
//! holder leaves, and leaves the index before it enters the queue of closes.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use super::clock;
use super::closes::{Batch, Closes};
use super::index::{Index, Snapshot};
use super::row::Row;
use super::word::Retirement;

pub struct Rows<K, C> {
    pub index: Index<K, C>,
    pub closes: Arc<Closes<K, C>>,
    live: AtomicUsize,
}

impl<K, C> Rows<K, C> {
    pub fn new(tick: Duration) -> Self {
        Self {
            index: Index::new(),
            closes: Arc::new(Closes::new(tick)),
            live: AtomicUsize::new(0),
        }
    }

    pub fn len(&self) -> usize {
        self.live.load(Relaxed)
    }

    /// False if the caller must look again.
    pub fn insert(&self, row: &Arc<Row<K, C>>, seen: &Snapshot<K, C>) -> bool {
        // Counted first, since another thread may retire it as soon as it is in.
        self.live.fetch_add(1, Relaxed);
        let inserted = self.index.insert(row, seen);
        if !inserted {
            self.live.fetch_sub(1, Relaxed);
        }
        inserted
    }

    /// Takes a row out of use. True if the caller must queue its close.
    pub fn retire(&self, row: &Arc<Row<K, C>>) -> bool {
        let retirement = row.word.retire();
        if retirement == Retirement::Already {
            return false;
        }
        self.live.fetch_sub(1, Relaxed);
        row.wake_waiters();
        retirement == Retirement::Dispose && self.dispose(row)
    }

    pub fn discard(&self, row: &Arc<Row<K, C>>) -> Batch<K, C> {
        self.closes.push(self.retire(row).then(|| Arc::clone(row)))
    }

    pub fn release(&self, row: &Arc<Row<K, C>>, idle_ms: u64) -> Batch<K, C> {
        let must_close = row.word.release(|| clock::deadline(idle_ms)) && self.dispose(row);
        self.closes.push(must_close.then(|| Arc::clone(row)))
    }

    /// True if the connection is the table's to close.
    fn dispose(&self, row: &Arc<Row<K, C>>) -> bool {
        self.index.remove(row);
        row.word.is_owned() && row.connection().is_some()
    }

    pub fn retire_all(&self) -> Batch<K, C> {
        let mut owned = Vec::new();
        self.index.for_each(|row| {
            if self.retire(row) {
                owned.push(Arc::clone(row));
            }
        });
        self.closes.push(owned).and_all_earlier(&self.closes)
    }
}

impl<K, C: PartialEq> Rows<K, C> {
    pub fn sweep(&self, mut is_alive: impl FnMut(&C) -> bool) -> Batch<K, C> {
        let now = clock::now();
        let mut taken = Vec::new();
        self.index.for_each(|row| {
            if row
                .connection()
                .is_some_and(|connection| !is_alive(connection))
            {
                row.word.disown();
                self.retire(row);
            } else if row.word.is_due(now) && !self.is_held_elsewhere(row) && row.word.take(now) {
                self.live.fetch_sub(1, Relaxed);
                self.index.remove(row);
                taken.push(Arc::clone(row));
            }
        });
        self.closes.push(taken)
    }

    /// A connection that was discarded and then touched again may have holders on its old row.
    fn is_held_elsewhere(&self, row: &Row<K, C>) -> bool {
        let alike = self.index.snapshot(row.hash);
        alike
            .rows()
            .any(|other| other.word.is_held() && other.connection() == row.connection())
    }
}
