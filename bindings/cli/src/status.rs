//! `reapkit status`.

use reapkit::{OwnerState, Status, printable};

use crate::args::Common;
use crate::console::{self, BAD, BOLD, DIM, GOOD, WARY};
use crate::failure::Failure;
use crate::table::{cell, left_alone, styled, table};
use crate::words::{count, duration, holdings, number};

const MOST_ORPHANS_SHOWN: usize = 50;

pub fn run(common: &Common) -> Result<(), Failure> {
    let reclaimer = common.reclaimer()?;
    let status = reclaimer.status().wait_with(console::warn)?;
    if common.json {
        console::print_json(&status)?;
    } else {
        let sections = [owners(&status), orphans(&status), notices(&status)].join("\n");
        let (place, errors) = (common.place(&reclaimer), left_alone(&status.errors));
        console::print(&format!("{DIM}{place}{DIM:#}\n\n{sections}{errors}"))?;
    }
    Failure::shown_if(!status.errors.is_empty())
}

fn section(title: &str, summary: &str, body: &str) -> String {
    format!("{BOLD}{title}:{BOLD:#} {summary}\n{body}")
}

fn owners(status: &Status) -> String {
    if status.owners.is_empty() {
        return section("Owners", "none", "");
    }
    // What needs attention comes first.
    let states = [
        (OwnerState::Dead, BAD),
        (OwnerState::Missing, WARY),
        (OwnerState::Alive, GOOD),
    ];
    let (mut summary, mut rows) = (Vec::new(), Vec::new());
    for (state, style) in states {
        let owners = status.owners.iter().filter(|owner| owner.state == state);
        match owners.clone().count() as u64 {
            0 => continue,
            total => summary.push(format!("{} {}", number(total), state.as_str())),
        }
        rows.extend(owners.map(|owner| {
            [
                cell(&owner.id),
                cell(owner.layout),
                styled(state.as_str(), style),
                cell(known_duration(owner.silent_ms)),
                cell(holdings(&owner.holds)),
            ]
        }));
    }
    let headings = ["OWNER", "LAYOUT", "STATE", "SILENT FOR", "HOLDS"];
    section("Owners", &summary.join(", "), &table(headings, rows))
}

/// Another system's heartbeat has no time, and nor has one that no sweep has missed yet.
fn known_duration(ms: u64) -> String {
    if ms == 0 { "-".into() } else { duration(ms) }
}

fn orphans(status: &Status) -> String {
    let total: u64 = (status.owners.iter())
        .filter(|owner| owner.state != OwnerState::Alive)
        .flat_map(|owner| owner.holds.values())
        .sum();
    if total == 0 {
        return section("Orphans", "none", "");
    }
    let shown = status.orphans.iter().take(MOST_ORPHANS_SHOWN);
    let hidden = total.saturating_sub(shown.len() as u64);
    let rows = shown.map(|orphan| {
        [
            cell(orphan.job_class.as_deref().unwrap_or("-")),
            cell(orphan.jid.as_deref().unwrap_or("-")),
            cell(&orphan.queue),
            cell(number(orphan.count)),
            cell(known_duration(orphan.age_ms)),
            cell(&orphan.owner),
        ]
    });
    let mut body = table(["CLASS", "JID", "QUEUE", "COUNT", "AGE", "OWNER"], rows);
    if hidden > 0 {
        body += &format!("  {DIM}and {} more{DIM:#}\n", number(hidden));
    }
    section("Orphans", &count(total, "job"), &body)
}

fn notices(status: &Status) -> String {
    let title = "Undelivered death notices";
    let owed = status.notices.iter().filter(|(_, notices)| **notices > 0);
    let owed: Vec<_> = owed
        .map(|(group, notices)| format!("{} for group {group}", number(*notices)))
        .collect();
    if owed.is_empty() {
        return section(title, "none", "");
    }
    section(title, &printable(&owed.join(", ")), "")
}
