use std::thread;

use reapkit::Verdict::{Gone, Killed, Requeued};
use reapkit_test_support::wait_until;

use crate::*;

#[test]
fn three_recoveries_go_to_the_front_and_the_fourth_to_the_dead_set() {
    let redis = Redis::start();
    let reclaimer = redis.reclaimer();
    redis.claim(QUEUE, &[job("other")]);
    redis.claim(LIST, &[job("a")]);
    for count in 1..=3 {
        assert_eq!(verdict(reclaim(&reclaimer, "a").wait()), (Requeued, count));
        assert_eq!(redis.list(QUEUE), jobs(&["a", "other"]));
        redis.run(&["LMOVE", QUEUE, LIST, "RIGHT", "LEFT"]);
    }

    redis.run(&["EXPIRE", &counter("a"), "100"]);
    let before = redis.now_ms();
    assert_eq!(verdict(reclaim(&reclaimer, "a").wait()), (Killed, 4));
    assert_eq!(redis.list(QUEUE), [job("other")]);
    assert_eq!((redis.len(LIST), redis.dead()), (0, jobs(&["a"])));
    let died_at: f64 = redis.query(&["ZSCORE", "dead", &job("a")]);
    assert!((before..=redis.now_ms()).contains(&((died_at * 1000.0).round() as u64)));
    assert_eq!(redis.count("a"), Some(4));
    let kept_ms: u64 = redis.query(&["PTTL", &counter("a")]);
    assert!((71 * HOUR_MS..=72 * HOUR_MS).contains(&kept_ms));
}

#[test]
fn a_threshold_of_zero_kills_at_once_but_never_a_job_without_a_jid() {
    let redis = Redis::start();
    redis.claim(LIST, &[job("a"), "{}".into()]);
    let reclaimer = redis.reclaimer_with(|options| options.threshold = 0);
    assert_eq!(verdict(reclaim(&reclaimer, "a").wait()), (Killed, 1));
    let outcome = reclaimer.reclaim(LIST, QUEUE, b"{}").wait();
    assert_eq!(verdict(outcome), (Requeued, 0));
}

#[test]
fn a_payload_that_has_left_is_gone_and_nothing_is_written() {
    let redis = Redis::start();
    let reclaimer = redis.reclaimer();
    assert_eq!(verdict(reclaim(&reclaimer, "a").wait()), (Gone, 0));
    assert_eq!(redis.writes(), 0);

    redis.claim(LIST, &[job("other")]);
    let (outcome, heard) = hear(reclaim(&reclaimer, "a"));
    assert_eq!(verdict(outcome), (Gone, 0));
    assert_eq!((redis.writes(), heard.recovered.len()), (1, 0));
}

#[test]
fn of_two_identical_copies_the_rightmost_moves() {
    let redis = Redis::start();
    redis.claim(LIST, &jobs(&["a", "b", "a"]));
    reclaim(&redis.reclaimer(), "a").wait().unwrap();
    assert_eq!(redis.list(LIST), jobs(&["b", "a"]));
    assert_eq!(redis.list(QUEUE), jobs(&["a"]));
}

#[test]
fn of_many_callers_for_one_job_one_moves_it() {
    let redis = Redis::start();
    redis.claim(LIST, &[job("a")]);
    let reclaimers = [redis.reclaimer(), redis.reclaimer()];
    let calls = Vec::from_iter((0..32).map(|n| reclaim(&reclaimers[n % 2], "a")));
    let verdicts = calls.into_iter().map(|call| verdict(call.wait()));
    let moved = Vec::from_iter(verdicts.filter(|verdict| *verdict != (Gone, 0)));
    assert_eq!(moved, [(Requeued, 1)]);
    assert_eq!(redis.list(QUEUE), [job("a")]);
}

#[test]
fn a_waiting_consumer_never_sees_a_killed_job() {
    let redis = Redis::start();
    let reclaimer = redis.reclaimer();
    thread::scope(|scope| {
        let consumer =
            scope.spawn(|| redis.query::<String>(&["BLMOVE", QUEUE, "got", "RIGHT", "LEFT", "0"]));
        wait_until("it waits", || redis.info("blocked_clients") == "1");
        redis.claim_doomed("a");
        redis.claim_doomed("b");
        assert_eq!(verdict(reclaim(&reclaimer, "a").wait()), (Killed, 4));
        assert_eq!(sweep(&reclaimer), (0, 1, 0));
        redis.claim(QUEUE, &["later"]);
        assert_eq!(consumer.join().unwrap(), "later");
    });
}

#[test]
fn receipts_do_not_pile_up_and_expire() {
    let redis = Redis::start();
    let reclaimer = redis.reclaimer_with(|options| options.batch_size = 1);
    redis.claim(LIST, &numbered_jobs("j", 200));
    for n in 0..100 {
        let outcome = reclaim(&reclaimer, &format!("j{n}")).wait();
        assert_eq!(verdict(outcome), (Requeued, 1));
    }
    assert_eq!(sweep(&reclaimer), (100, 0, 0));
    let [receipt] = &redis.keys("reapkit:*")[..] else {
        panic!("{:?}", redis.keys("reapkit:*"));
    };
    assert!(redis.query::<i64>(&["TTL", receipt]) > 0);
}

/// The dead set after one kill, when it held a job from 1970 and one from an hour ago.
fn dead_set_after_a_kill(change: fn(&mut Options)) -> Vec<String> {
    let redis = Redis::start();
    let hour_ago = ((redis.now_ms() - HOUR_MS) / 1000).to_string();
    redis.run(&["ZADD", "dead", "1", &job("old"), &hour_ago, &job("recent")]);
    redis.claim_doomed("new");
    assert_eq!(sweep(&redis.reclaimer_with(change)), (0, 1, 0));
    redis.dead()
}

#[test]
fn the_dead_set_is_trimmed_only_when_asked() {
    let all = jobs(&["old", "recent", "new"]);
    assert_eq!(dead_set_after_a_kill(|_| {}), all);
    let by_size = dead_set_after_a_kill(|options| options.dead_max_jobs = Some(2));
    assert_eq!(by_size, all[1..]);
    let by_age = dead_set_after_a_kill(|options| options.dead_timeout_ms = Some(2 * HOUR_MS));
    assert_eq!(by_age, all[1..]);
    let by_both = dead_set_after_a_kill(|options| {
        options.dead_max_jobs = Some(u32::MAX.into());
        options.dead_timeout_ms = Some(1);
    });
    assert_eq!(by_both, all[2..]);
}
