use std::time::UNIX_EPOCH;

use reapkit_test_support::{Fault, Proxy, wait_until};

use crate::child::Child;
use crate::*;

const WAITING: (u64, u64, u64) = (0, 0, 1);
const MOVED: (u64, u64, u64) = (1, 0, 0);

fn long_grace(options: &mut Options) {
    options.grace_ms = HOUR_MS;
}

/// A sweep by a reclaimer that remembers nothing.
fn one_shot(redis: &Redis) -> (u64, u64, u64) {
    sweep(&redis.reclaimer_with(long_grace))
}

/// Leaves one job in a list whose grace has just run out.
fn outlast_the_grace(redis: &Redis) {
    redis.claim(LIST, &[job("a")]);
    assert_eq!(one_shot(redis), WAITING);
    redis.age_sighting(HOUR_MS);
}

#[test]
fn one_shot_sweeps_move_a_job_once_the_grace_has_passed_and_no_sooner() {
    let redis = Redis::start();
    redis.claim(LIST, &[job("a")]);
    let began = redis.now_ms();
    wait_until("the job moves", || {
        let totals = sweep(&redis.reclaimer_with(|options| options.grace_ms = 400));
        assert!(totals == WAITING || totals == MOVED);
        totals == MOVED
    });
    assert!(redis.now_ms() - began >= 400);
    assert_eq!(redis.keys("*missing*"), [""; 0]);
}

#[test]
fn a_heartbeat_starts_the_grace_again() {
    let redis = Redis::start();
    outlast_the_grace(&redis);
    redis.beat(OWNER);
    assert_eq!(one_shot(&redis), (0, 0, 0));
    redis.run(&["DEL", OWNER]);
    assert_eq!(one_shot(&redis), WAITING);
}

#[test]
fn a_sighting_does_not_outlive_its_list() {
    let redis = Redis::start();
    outlast_the_grace(&redis);
    redis.run(&["DEL", LIST]);
    assert_eq!(one_shot(&redis), (0, 0, 0));
    assert_eq!(redis.keys("*"), [""; 0]);
}

#[test]
fn a_dry_run_honours_a_sighting_but_neither_makes_nor_forgets_one() {
    let redis = Redis::start();
    let dry_run = || {
        let writes = redis.writes();
        let totals = totals(redis.reclaimer_with(long_grace).sweep(true).wait());
        assert_eq!(redis.writes(), writes);
        totals
    };
    redis.claim(LIST, &[job("a")]);
    assert_eq!(dry_run(), WAITING);
    assert_eq!(one_shot(&redis), WAITING);
    redis.age_sighting(HOUR_MS);
    assert_eq!(dry_run(), MOVED);
    redis.beat(OWNER);
    assert_eq!(dry_run(), (0, 0, 0));
}

#[test]
fn a_restart_of_redis_starts_the_grace_again() {
    let mut redis = Redis::start();
    outlast_the_grace(&redis);
    redis.run(&["SAVE"]);
    redis.restart();
    assert_eq!(one_shot(&redis), WAITING);
    redis.age_sighting(HOUR_MS);
    assert_eq!(one_shot(&redis), MOVED);
}

#[test]
fn a_sweeper_that_is_first_back_after_a_proxys_outage_waits_a_whole_grace() {
    let redis = Redis::start();
    let proxy = Proxy::start(redis.port());
    let reclaimer = reclaimer_at(&proxy.url(), long_grace);
    redis.claim(LIST, &[job("a")]);
    assert_eq!(sweep(&reclaimer), WAITING);
    proxy.cut();
    redis.age_sighting(3 * HOUR_MS);
    assert_eq!(sweep(&reclaimer), WAITING);
}

#[test]
fn jobs_whose_grace_starts_again_between_look_and_move_are_reported_as_waiting() {
    let (redis, proxy) = Redis::behind_proxy();
    outlast_the_grace(&redis);
    let moving = proxy.trap(Fault::CutBefore, counter("a"));
    assert_eq!(sweep(&reclaimer_at(&proxy.url(), long_grace)), WAITING);
    assert!(moving.has_sprung());
}

#[test]
fn processes_whose_clocks_are_ten_minutes_off_share_one_grace() {
    const GRACE_MS: u64 = 300_000;
    if let Some(url) = Child::url() {
        let reclaimer = reclaimer_at(&url, |options| options.grace_ms = GRACE_MS);
        let clock = UNIX_EPOCH.elapsed().unwrap().as_secs();
        Child::say(&format!("{:?} at {clock}", sweep(&reclaimer)));
    }
    let redis = Redis::start();
    redis.claim_doomed("a");
    let sweep_at = |skew| {
        let said = Child::with_clock_off_by(skew, &redis.url()).last_words();
        let (totals, clock) = said.split_once(" at ").unwrap();
        assert!(
            clock
                .parse::<u64>()
                .unwrap()
                .abs_diff(redis.now_ms() / 1000)
                > 500
        );
        totals.to_owned()
    };
    assert_eq!(sweep_at("-600"), "(0, 0, 1)");
    assert_eq!(sweep_at("+600"), "(0, 0, 1)");
    redis.age_sighting(GRACE_MS);
    let before = redis.now_ms() / 1000;
    assert_eq!(sweep_at("-600"), "(0, 1, 0)");
    assert!(redis.query::<f64>(&["ZSCORE", "dead", &job("a")]) >= before as f64);
}
