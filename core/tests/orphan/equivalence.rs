use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::*;

const JIDS: [&str; 4] = ["a", "b", "c", "d"];

/// Few jids, so that there are twins, and different payloads under one jid.
fn payload() -> impl Strategy<Value = String> {
    let jid = || proptest::sample::select(&JIDS[..]);
    prop_oneof![
        4 => jid().prop_map(job),
        1 => jid().prop_map(|jid| format!(r#"{{"jid":"{jid}"}}"#)),
        1 => "|junk|\\{\\}",
    ]
}

fn fill(redis: &Redis, list: &[String], counts: &[u64]) {
    let mut setup = reapkit_test_support::redis::pipe();
    setup.cmd("FLUSHALL").lpush(LIST, list);
    setup.lpush(QUEUE, "waited");
    for (jid, count) in JIDS.iter().zip(counts).filter(|(_, count)| **count > 0) {
        setup.set(counter(jid), count);
    }
    setup.exec(&mut redis.connection()).unwrap();
}

fn end_state(redis: &Redis, heard: Heard) -> impl PartialEq + std::fmt::Debug + use<> {
    let mut dead = redis.dead();
    dead.sort();
    let lists = (redis.list(LIST), redis.list(QUEUE), dead);
    let counts = JIDS.map(|jid| redis.count(jid));
    (lists, counts, heard.recovered, heard.deaths)
}

#[test]
fn a_sweep_leaves_what_single_reclaims_leave_and_a_dry_run_foretells_it() {
    let redis = Redis::start();
    let mut runner = TestRunner::new(Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        cases: 100,
        ..Config::default()
    });
    let cases = (vec(payload(), 1..16), vec(0..5u64, 4), 1..8u64, 0..5u64);
    let result = runner.run(&cases, |(list, counts, batch_size, threshold)| {
        let reclaimer = redis.reclaimer_with(|options| {
            options.batch_size = batch_size;
            options.threshold = threshold;
        });
        fill(&redis, &list, &counts);
        let mut singly = Heard::default();
        for payload in list.iter().rev() {
            let (_, heard) = hear(reclaimer.reclaim(LIST, QUEUE, payload.as_bytes()));
            singly.recovered.extend(heard.recovered);
            singly.deaths.extend(heard.deaths);
        }
        let moved = (singly.recovered.len() as u64, singly.deaths.len() as u64, 0);
        prop_assert_eq!(moved.0 + moved.1, list.len() as u64);
        let expected = end_state(&redis, singly);

        fill(&redis, &list, &counts);
        let writes = redis.writes();
        let (dry, heard) = hear(reclaimer.sweep(true));
        prop_assert_eq!(totals(dry), moved);
        prop_assert_eq!((redis.writes(), heard.recovered.len()), (writes, 0));

        let (report, heard) = hear(reclaimer.sweep(false));
        prop_assert_eq!(totals(report), moved);
        prop_assert_eq!(end_state(&redis, heard), expected);
        Ok(())
    });
    result.unwrap();
}

#[test]
fn a_dry_run_counts_a_jid_across_lists() {
    let redis = Redis::start();
    for pid in 0..5 {
        redis.claim(format!("queue:default|web|{pid}|0"), &[job("a")]);
    }
    let reclaimer = redis.reclaimer();
    assert_eq!(totals(reclaimer.sweep(true).wait()), (3, 2, 0));
    assert_eq!(sweep(&reclaimer), (3, 2, 0));
}
