//! Workers whose jobs survive a crash: registration, heartbeat, claim, ack and self-reconcile.

mod claim;
mod gate;
mod handle;
mod heartbeat;
mod job;
mod ledger;
mod presence;
mod queues;
mod reconcile;
mod state;
mod wakeups;

pub use handle::Worker;
pub use job::Job;
pub use queues::Queues;
