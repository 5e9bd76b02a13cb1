//! The `reapkit` command: look before you trust the library, or recover for a fleet without
//! touching its code. It never takes death notices, which belong to the applications' handlers.

#![forbid(unsafe_code)]

mod args;
mod check;
mod console;
mod failure;
mod metrics;
mod status;
mod stop;
mod sweep;
mod table;
mod watch;
mod words;

use std::process::ExitCode;

use args::Command;
use failure::Failure;

fn main() -> ExitCode {
    match args::parse().and_then(run) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => failure.report(),
    }
}

fn run(command: Command) -> Result<(), Failure> {
    match command {
        Command::Status(common) => status::run(&common),
        Command::Sweep { dry_run, common } => sweep::run(&common, dry_run),
        Command::Watch { metrics, common } => watch::run(&common, metrics.as_deref()),
        Command::Check(common) => check::run(&common),
    }
}
