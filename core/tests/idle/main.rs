//! The idle table, used as a binding uses it.

mod closes;
mod fork;
mod hold;
mod keys;
mod touch;

use std::time::{Duration, Instant};

use reapkit::idle::{ByteTable, Entry, Hold, Opening};

type Table = ByteTable<u64>;

const KEY: &[u8] = b"key";
const HOUR: u64 = 3_600_000;
const LONG: Duration = Duration::from_secs(60);

#[cfg(test)]
fn table() -> Table {
    Table::new(None).unwrap()
}

#[cfg(test)]
fn opening(table: &Table, idle_ms: u64) -> Opening<Box<[u8]>, u64> {
    match table.hold(KEY, idle_ms).unwrap() {
        Entry::MustOpen(opening) => opening,
        _ => panic!("the key is taken"),
    }
}

#[cfg(test)]
fn open(table: &Table, connection: u64, idle_ms: u64) -> Hold<Box<[u8]>, u64> {
    opening(table, idle_ms).opened(connection).unwrap()
}

#[cfg(test)]
fn hold(table: &Table, idle_ms: u64) -> Hold<Box<[u8]>, u64> {
    match table.hold(KEY, idle_ms).unwrap() {
        Entry::Held(hold) => hold,
        _ => panic!("the key has no connection"),
    }
}

/// Runs the queued closes.
fn closed(table: &Table) -> Vec<u64> {
    let closings = table.closer();
    closings
        .filter_map(|closing| closing.connection().copied())
        .collect()
}

/// Lets an `idle_ms` of 1 run out.
fn age() {
    std::thread::sleep(Duration::from_millis(3));
}

#[cfg(test)]
fn swept(table: &Table) -> Vec<u64> {
    age();
    table.sweep().unwrap();
    closed(table)
}

fn wait_until(mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < LONG, "waited in vain");
        std::thread::sleep(Duration::from_micros(200));
    }
}
