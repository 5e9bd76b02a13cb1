//! Orphaned jobs: moving one, sweeping for all, and telling the host.

mod background;
mod check;
mod drain;
pub(crate) mod engine;
mod foreign;
mod layouts;
mod notices;
mod own;
pub(crate) mod payload;
mod reclaimer;
pub(crate) mod route;
mod stalls;
mod status;
mod sweep;

pub(crate) use background::Pulse;
pub use check::{Finding, Severity};
pub use notices::Death;
pub use reclaimer::Reclaimer;
pub use route::{Outcome, Verdict};
pub use status::{Orphan, Owner, OwnerState, Status};
pub use sweep::{ListError, Report};
