//! Orphaned jobs, through the public API and against real servers.

#![allow(
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used
)]

mod acl;
mod background;
mod child;
mod close;
mod dead_workers;
mod equivalence;
mod grace;
mod keys;
mod limits;
mod liveness;
mod lost_replies;
mod notices;
mod payloads;
mod reclaim;
mod redis;
mod server_faults;
mod status;
mod sweep;

use std::time::Duration;

use reapkit::{
    Call, Death, Event, Level, Options, Outcome, Reclaimer, Recovery, Report, Result, Step, Verdict,
};
use reapkit_test_support::{PATIENCE, wait_for};

use crate::redis::Redis;

const QUEUE: &str = "queue:default";
/// A Wurk worker, and its private list for `QUEUE`.
const OWNER: &str = "web:1:aaaaaaaaaaaa";
const LIST: &str = "queue:default|web|1|aaaaaaaaaaaa|0";
const NOTICES: &str = "reapkit:1:deaths";
const HOUR_MS: u64 = 3_600_000;

fn job(jid: &str) -> String {
    format!(r#"{{"class":"Mail","args":[],"jid":"{jid}"}}"#)
}

fn jobs(jids: &[&str]) -> Vec<String> {
    jids.iter().map(|jid| job(jid)).collect()
}

fn numbered_jobs(name: &str, amount: usize) -> Vec<String> {
    (0..amount).map(|n| job(&format!("{name}{n}"))).collect()
}

fn counter(jid: &str) -> String {
    format!("super_fetch:recovered:{jid}")
}

/// One with both handlers, no grace and a generous deadline, unless `change` says otherwise.
fn reclaimer_at(url: &str, change: impl FnOnce(&mut Options)) -> Reclaimer {
    let mut options = Options::default();
    options.grace_ms = 0;
    options.timeout_ms = PATIENCE.as_millis() as u64;
    options.on_recovered = true;
    options.on_death = true;
    change(&mut options);
    Reclaimer::new(Some(url), options).unwrap()
}

fn reclaim(reclaimer: &Reclaimer, jid: &str) -> Call<Outcome> {
    reclaimer.reclaim(LIST, QUEUE, job(jid).as_bytes())
}

#[track_caller]
fn verdict(outcome: Result<Outcome>) -> (Verdict, u64) {
    let outcome = outcome.unwrap();
    (outcome.verdict, outcome.count)
}

/// Requeued, killed and waiting, of a sweep that left no list alone.
#[track_caller]
fn totals(report: Result<Report>) -> (u64, u64, u64) {
    let report = report.unwrap();
    assert_eq!(report.errors, []);
    (report.requeued, report.killed, report.waiting)
}

#[track_caller]
fn sweep(reclaimer: &Reclaimer) -> (u64, u64, u64) {
    totals(reclaimer.sweep(false).wait())
}

/// What a call's handlers were given.
#[derive(Debug, Default)]
struct Heard {
    recovered: Vec<Recovery>,
    deaths: Vec<Recovery>,
    warnings: Vec<String>,
}

fn hear<T>(call: Call<T>) -> (Result<T>, Heard) {
    let mut heard = Heard::default();
    let result = call.wait_with(|event| match event {
        Event::Recovered(job) => heard.recovered.push(job.clone()),
        Event::Death(death) => heard.deaths.push(death.job.clone()),
        Event::Log(Level::Warning, line) => heard.warnings.push(line.clone()),
        _ => {}
    });
    (result, heard)
}

fn jids(jobs: &[Recovery]) -> Vec<&str> {
    jobs.iter().map(|job| job.jid.as_deref().unwrap()).collect()
}

/// The jids of the notices that a sweep delivers.
fn delivered(reclaimer: &Reclaimer) -> Vec<String> {
    let (report, heard) = hear(reclaimer.sweep(false));
    report.unwrap();
    jids(&heard.deaths).into_iter().map(Into::into).collect()
}

#[track_caller]
fn step_to_death<T>(call: &mut Call<T>) -> Death {
    loop {
        match call.step(PATIENCE).expect("a step") {
            Step::Event(Event::Death(death)) => return death,
            Step::Event(_) => {}
            Step::Done(_) => panic!("the call ended without a death"),
        }
    }
}

/// Skips the events that `pick` does not want.
#[track_caller]
fn await_event<T>(reclaimer: &Reclaimer, mut pick: impl FnMut(Event) -> Option<T>) -> T {
    wait_for("an event", || {
        let event = reclaimer.next_event(Duration::from_millis(200)).wait();
        event.ok().flatten().and_then(&mut pick)
    })
}

#[track_caller]
fn await_death(reclaimer: &Reclaimer) -> Death {
    await_event(reclaimer, |event| match event {
        Event::Death(death) => Some(death),
        _ => None,
    })
}
