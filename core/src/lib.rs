//! Takes back what was left behind: idle connections in a process, and jobs that a dead worker
//! left in Redis. Both follow one rule: a scan only nominates; one atomic step checks again and takes.

#![forbid(unsafe_code)]

mod error;
pub mod idle;
pub mod limits;
mod options;
mod process;
mod store;

pub use error::{Error, ErrorKind, Result};
pub use options::{Layout, Options, Setting, WorkerOptions};
#[doc(hidden)]
pub use process::{Local, PerProcess};
