//! Takes back what was left behind: idle connections in a process, and jobs that a dead worker
//! left in Redis. Both follow one rule: a scan only nominates; one atomic step checks again and takes.
//!
//! Start at [`IdleReaper`], [`Reclaimer`] or [`Worker`]. What these pages do not show is there for the
//! bindings, and may change in any release.

#![forbid(unsafe_code)]

mod call;
mod counters;
mod error;
mod events;
#[doc(hidden)]
pub mod idle;
#[doc(hidden)]
pub mod limits;
mod options;
mod orphan;
mod process;
mod runtime;
mod store;
mod worker;

pub use call::{Call, Step};
pub use counters::Counters;
pub use error::{Error, ErrorKind, Result};
pub use events::{Event, Level, Recovery};
#[doc(inline)]
pub use idle::{Held, IdleOptions, IdleReaper, idle_ms};
pub use options::{Layout, Options, WorkerOptions};
pub use orphan::{
    Death, Finding, ListError, Orphan, Outcome, Owner, OwnerState, Reclaimer, Report, Severity,
    Status, Verdict,
};
pub use worker::{Job, Queues, Worker};

// For the bindings, which are released together with this crate.
#[doc(hidden)]
pub use {
    events::printable,
    options::Setting,
    process::{Local, PerProcess},
    runtime::spawn,
};

/// Property tests draw the same cases in every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        cases: 1_000,
        ..Default::default()
    }
}
