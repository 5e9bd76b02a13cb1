//! Closes connections that have gone unused. This is what [`IdleReaper`] and the bindings are built
//! on, and it may change in any release.
//!
//! A [`Table`] decides what to close and when. It has no threads and closes nothing itself: every
//! close goes through one queue, from which the host's threads pull.
//!
//! ```
//! use reapkit::idle::{ByteTable, Entry};
//! use std::time::Duration;
//!
//! let table = ByteTable::<u64>::new(None)?;
//! let key = b"nats://broker".as_slice();
//!
//! // Touch. `refresh` is an optional fast path that needs no owned connection.
//! if !table.refresh(key, |known| *known == 7, 60_000)? {
//!     table.touch(key, 7, 60_000)?;
//! }
//! table.discard(key, |known| *known == 7)?;
//!
//! // Hold.
//! let hold = loop {
//!     match table.hold(key, 60_000)? {
//!         Entry::Held(hold) => break hold,
//!         Entry::MustOpen(opening) => break opening.opened(8)?,
//!         Entry::Wait(wait) => wait.wait(Duration::from_millis(100)),
//!     };
//! };
//! assert_eq!(hold.connection(), Some(&8));
//! hold.release();
//!
//! // A host without threads pulls the closes itself.
//! table.close();
//! let closed: Vec<u64> = table.closer().filter_map(|c| c.connection().copied()).collect();
//! assert_eq!(closed, [8]);
//! # Ok::<(), reapkit::Error>(())
//! ```
//!
//! # Threads
//!
//! After every call but a `refresh` that returned true, ask [`Table::claim_ticker`], and start a
//! thread if it says so. That covers first use, a forked child, and a hold that outlives `close`.
//!
//! ```no_run
//! # use reapkit::idle::{ByteTable, Duty, mask};
//! # let table = ByteTable::<u64>::new(None)?;
//! # fn close(_: Option<&u64>) {}
//! loop {
//!     match table.next_duty() {
//!         Duty::Sweep => drop(table.sweep()),
//!         Duty::StartCloser(closer) => drop(std::thread::spawn(|| {
//!             for closing in closer {
//!                 close(closing.connection()); // Catch and report its errors.
//!                 println!("closed {}", mask(&String::from_utf8_lossy(closing.key())));
//!             }
//!         })),
//!         Duty::ReportHung(hung) => eprintln!("{}", mask(&String::from_utf8_lossy(hung.key()))),
//!         Duty::Sleep(wait) => drop(wait.wait(std::time::Duration::MAX)),
//!         Duty::Stop => break,
//!     }
//! }
//! # Ok::<(), reapkit::Error>(())
//! ```
//!
//! `sweep`, `discard`, `release` and `close` return a [`Batch`]: what they queued. To return only
//! once those closes have run, claim the ticker and then loop on [`Batch::wait`]. Only that and
//! [`Wait::wait`] block, and neither touches a key or a connection.
//!
//! # Keys and connections
//!
//! Byte keys are looked up by `&[u8]`; other keys implement [`Lookup`]. A connection's `PartialEq`
//! must be identity. Neither is compared or dropped under a lock, so both may call back in.
//!
//! Each connection that is passed by value is dropped exactly once, as soon as no row, running
//! call or handle refers to it. A host that passes tokens learns of that from the token's `Drop`.
//!
//! # Who closes what
//!
//! | | Given to `touch` | Opened by a hold |
//! | --- | --- | --- |
//! | Idle for `idle_ms` | closed | closed |
//! | Replaced or discarded, or the table is closed | forgotten | closed after the last holder |
//! | Touched with `idle_ms` 0 | forgotten | kept for good |
//! | Held with `idle_ms` 0 | kept for good | kept for good |
//! | Found dead, inherited by a fork, or the table is dropped | forgotten | forgotten |
//!
//! The latest touch or release sets the idle time.

mod bell;
mod clock;
mod closes;
mod hold;
mod index;
mod key;
mod reaper;
mod row;
mod rows;
mod table;
mod word;

// `word` takes its atomic from here, so that the model check can compile it with loom's.
use std::sync::atomic::AtomicU64;

pub use bell::Wait;
pub use closes::{Batch, Closer, Closing, Duty, PATIENCE};
pub use hold::{Entry, Hold, Opening};
pub use key::{Lookup, mask};
pub use reaper::{Held, IdleOptions, IdleReaper};
pub use row::Row;
pub use table::{ByteTable, Table};

/// How often a sweep runs unless `tick_ms` is given.
pub const DEFAULT_TICK_MS: u64 = 30_000;
/// The idle time of a connection that has no timeout.
pub const DEFAULT_IDLE_MS: u64 = 600_000;

/// The idle time for a configured timeout: none gives ten minutes, 0 stays 0, and anything else is
/// at least `floor_ms`.
pub fn idle_ms(timeout_ms: Option<u64>, floor_ms: u64) -> u64 {
    match timeout_ms {
        None => DEFAULT_IDLE_MS,
        Some(0) => 0,
        Some(timeout_ms) => timeout_ms.max(floor_ms),
    }
}
