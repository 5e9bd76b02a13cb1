//! The jobs that this worker has handed out and Redis still has in its lists.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use bytes::Bytes;

use super::gate::Pass;
use super::state::Lane;
use crate::process::lock;

#[derive(Debug, Default)]
pub(super) struct Ledger(Mutex<Entries>);

#[derive(Debug, Default)]
struct Entries {
    by_number: HashMap<u64, Entry>,
    next: u64,
}

#[derive(Debug)]
struct Entry {
    lane: Arc<Lane>,
    payload: Bytes,
    pass: Option<Pass>,
    /// Its handle was dropped without an ack, so its recovery counts.
    dropped: bool,
}

impl Ledger {
    pub(super) fn add(&self, lane: Arc<Lane>, payload: Bytes, pass: Pass) -> u64 {
        let mut entries = lock(&self.0);
        let number = entries.next;
        entries.next += 1;
        let entry = Entry {
            lane,
            payload,
            pass: Some(pass),
            dropped: false,
        };
        entries.by_number.insert(number, entry);
        number
    }

    /// The job no longer runs. Unless it was `dropped`, it stays held until it is removed.
    pub(super) fn stop(&self, number: u64, dropped: bool) {
        if let Some(entry) = lock(&self.0).by_number.get_mut(&number) {
            entry.pass = None;
            entry.dropped = dropped;
        }
    }

    pub(super) fn remove(&self, number: u64) {
        lock(&self.0).by_number.remove(&number);
    }

    pub(super) fn clear(&self) {
        lock(&self.0).by_number.clear();
    }

    /// How many copies of each payload are held in this list.
    pub(super) fn held(&self, lane: &Arc<Lane>) -> HashMap<Bytes, usize> {
        let mut copies = HashMap::new();
        for entry in lock(&self.0).by_number.values() {
            if !entry.dropped && Arc::ptr_eq(&entry.lane, lane) {
                *copies.entry(entry.payload.clone()).or_default() += 1;
            }
        }
        copies
    }

    /// The number of one dropped copy. If there is none, that payload was never handed out.
    pub(super) fn find_dropped(&self, lane: &Arc<Lane>, payload: &Bytes) -> Option<u64> {
        lock(&self.0).by_number.iter().find_map(|(number, entry)| {
            (entry.dropped && Arc::ptr_eq(&entry.lane, lane) && entry.payload == *payload)
                .then_some(*number)
        })
    }

    /// Forgets the dropped jobs of earlier identities, which sweepers recover.
    pub(super) fn keep_dropped_only_of(&self, lanes: &[Arc<Lane>]) {
        let is_current = |entry: &Entry| lanes.iter().any(|lane| Arc::ptr_eq(lane, &entry.lane));
        lock(&self.0)
            .by_number
            .retain(|_, entry| !entry.dropped || is_current(entry));
    }
}
