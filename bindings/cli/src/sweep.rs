//! `reapkit sweep`.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use reapkit::{OwnerState, Reclaimer, Report, Step};

use crate::args::Common;
use crate::console::{self, BOLD, WARY};
use crate::failure::Failure;
use crate::stop::Stop;
use crate::table::{cell, left_alone, table};
use crate::words::{count, duration, holdings, number};

pub fn run(common: &Common, dry_run: bool) -> Result<(), Failure> {
    let reclaimer = common.reclaimer()?;
    let report = sweep(&reclaimer, dry_run)?;
    if common.json {
        console::print_json(&report)?;
    } else {
        console::print(&summary(&report, dry_run))?;
        if report.waiting > 0 {
            console::print(&waiting(&reclaimer, &report, common.grace_ms, dry_run))?;
        }
        console::print(&left_alone(&report.errors))?;
    }
    Failure::shown_if(!report.errors.is_empty())
}

fn sweep(reclaimer: &Reclaimer, dry_run: bool) -> Result<Report, Failure> {
    let (stop, mut progress) = (Stop::on_signal()?, Progress::new());
    let mut call = reclaimer.sweep(dry_run);
    let cause = loop {
        match call.step(Stop::POLL) {
            Some(Step::Done(Ok(report))) => return Ok(report),
            Some(Step::Done(Err(error))) => break error.to_string(),
            Some(Step::Event(event)) => {
                progress.erase();
                console::warn(&event);
            }
            None if stop.is_asked() => {
                drop(call);
                reclaimer.close().wait()?;
                break "interrupted".into();
            }
            None if dry_run => progress.show("looking"),
            None => progress.show(&format!("sweeping: {}", moved(reclaimer))),
        }
    };
    let counters = reclaimer.counters();
    Err(Failure::Failed(match counters.requeued + counters.killed {
        0 => cause,
        _ => format!("{cause}; until then {}", moved(reclaimer)),
    }))
}

fn moved(reclaimer: &Reclaimer) -> String {
    let counters = reclaimer.counters();
    let (requeued, killed) = (number(counters.requeued), number(counters.killed));
    format!("{requeued} requeued, {killed} killed")
}

fn summary(report: &Report, dry_run: bool) -> String {
    let (requeued, killed) = (count(report.requeued, "job"), number(report.killed));
    let text = match (dry_run, report.requeued + report.killed) {
        (false, 0) => "Nothing was recovered.".into(),
        (true, 0) => "Dry run: nothing would be recovered.".into(),
        (false, _) => format!("Requeued {requeued} and moved {killed} to the dead set."),
        (true, _) => {
            format!("Dry run: would requeue {requeued} and move {killed} to the dead set.")
        }
    };
    format!("{BOLD}{text}{BOLD:#}\n")
}

fn waiting(reclaimer: &Reclaimer, report: &Report, grace_ms: u64, dry_run: bool) -> String {
    let (jobs, grace) = (count(report.waiting, "job"), duration(grace_ms));
    let mut text = format!("\n{WARY}{jobs} waiting out the grace of {grace}{WARY:#}\n");
    // The report has only the number. The sweep is done, so a failure here costs just the table.
    let status = reclaimer.status().wait().unwrap_or_default();
    let missing = status.owners.iter();
    let rows: Vec<_> = missing
        .filter(|owner| owner.state == OwnerState::Missing)
        .map(|owner| {
            let left = duration(grace_ms.saturating_sub(owner.silent_ms));
            [cell(&owner.id), cell(left), cell(holdings(&owner.holds))]
        })
        .collect();
    if !rows.is_empty() {
        text += &table(["OWNER", "TIME LEFT", "HOLDS"], rows);
    }
    text + if dry_run {
        "The grace starts when a real sweep first misses the owner's heartbeat.\n"
    } else {
        "Sweep again after that, or use --grace-ms 0 if you know that the owners are gone.\n"
    }
}

/// One line on standard error that is redrawn, if that is a terminal and the sweep is long.
struct Progress {
    began: Instant,
    width: usize,
}

impl Progress {
    const AFTER: Duration = Duration::from_millis(500);

    fn new() -> Self {
        Self {
            began: Instant::now(),
            width: 0,
        }
    }

    fn show(&mut self, text: &str) {
        let elapsed = self.began.elapsed();
        if elapsed >= Self::AFTER && io::stderr().is_terminal() {
            let line = format!("{text} ({})", duration(elapsed.as_millis() as u64));
            self.width = self.width.max(line.len());
            let _ = write!(io::stderr(), "\r{line:0$}", self.width);
        }
    }

    fn erase(&mut self) {
        if self.width > 0 {
            let _ = write!(io::stderr(), "\r{}\r", " ".repeat(self.width));
            self.width = 0;
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.erase();
    }
}
