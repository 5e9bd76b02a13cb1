//! Counts the references to each connection, so that a host learns when the last one has gone.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use reapkit::{Local, PerProcess};

/// `None` for a host that never asks, whose forgotten connections would pile up.
pub(crate) struct Tokens(Option<PerProcess<Arc<Mutex<Ledger>>>>);

#[derive(Default)]
struct Ledger {
    references: BTreeMap<u64, usize>,
    forgotten: BTreeSet<u64>,
}

/// One reference to a connection.
pub(crate) struct Token {
    pub(super) id: u64,
    ledger: Option<Local<Arc<Mutex<Ledger>>>>,
}

impl Tokens {
    pub(super) fn new(is_tracked: bool) -> Self {
        Self(is_tracked.then(PerProcess::new))
    }

    pub(super) fn refer_to(&self, id: u64) -> Token {
        let ledger = self.0.as_ref().map(|cell| cell.get_or_init(Arc::default));
        if let Some(mut ledger) = ledger.map(|ledger| lock(ledger)) {
            ledger.forgotten.remove(&id);
            *ledger.references.entry(id).or_default() += 1;
        }
        let ledger = ledger.cloned().map(Local::new);
        Token { id, ledger }
    }

    pub(super) fn take_forgotten(&self) -> Option<u64> {
        lock(self.0.as_ref()?.get()?).forgotten.pop_first()
    }
}

impl PartialEq for Token {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Drop for Token {
    fn drop(&mut self) {
        let Some(ledger) = self.ledger.as_ref().and_then(Local::get) else {
            return;
        };
        let mut ledger = lock(ledger);
        match ledger.references.get_mut(&self.id) {
            Some(references) if *references > 1 => *references -= 1,
            _ => {
                ledger.references.remove(&self.id);
                ledger.forgotten.insert(self.id);
            }
        }
    }
}

fn lock(ledger: &Mutex<Ledger>) -> MutexGuard<'_, Ledger> {
    ledger.lock().unwrap_or_else(PoisonError::into_inner)
}
