use std::thread;

use reapkit::Verdict::{Killed, Requeued};
use reapkit_test_support::{Port, wait_until};

use crate::*;

/// A reclaim and a sweep must wait until `mend` has run, and then each move their job once.
fn outlast(redis: &mut Redis, reclaimer: &Reclaimer, mend: impl FnOnce(&mut Redis)) {
    let mut single = reclaimer.reclaim("mine", QUEUE, job("a").as_bytes());
    let sweeping = reclaimer.sweep(false);
    assert!(single.step(Duration::from_millis(200)).is_none());
    mend(redis);
    assert_eq!(verdict(single.wait()), (Requeued, 1));
    assert_eq!(totals(sweeping.wait()), (1, 0, 0));
    assert_eq!((redis.len("mine"), redis.len(QUEUE)), (1, 2));
}

fn prepare(redis: &Redis, reclaimer: Reclaimer) -> Reclaimer {
    assert_eq!(sweep(&reclaimer), (0, 0, 0));
    redis.claim("mine", &jobs(&["a", "a"]));
    redis.claim(LIST, &[job("b")]);
    reclaimer
}

#[test]
fn scripts_are_sent_again_after_a_flush() {
    let redis = Redis::start();
    let reclaimer = redis.reclaimer();
    for jid in ["a", "b"] {
        redis.claim(LIST, &[job(jid)]);
        redis.claim_doomed("doomed");
        assert_eq!(verdict(reclaim(&reclaimer, jid).wait()), (Requeued, 1));
        assert_eq!(delivered(&reclaimer), ["doomed"]);
        redis.run(&["SCRIPT", "FLUSH"]);
    }
}

#[test]
fn calls_outlast_a_restart_and_its_loading() {
    let mut redis = Redis::with(&[
        "--key-load-delay",
        "2000",
        "--loading-process-events-interval-bytes",
        "1024",
    ]);
    let reclaimer = prepare(&redis, redis.reclaimer());
    let fill = "for n = 1, 400 do redis.call('SET', n, redis.sha1hex(n)) end";
    redis.run(&["EVAL", fill, "0"]);
    redis.run(&["SAVE"]);
    redis.kill();
    outlast(&mut redis, &reclaimer, |redis| redis.restart());
}

#[test]
fn calls_outlast_a_busy_script() {
    let mut redis = Redis::with(&["--busy-reply-threshold", "100"]);
    let reclaimer = prepare(&redis, redis.reclaimer());
    let (mut spinner, mut endless) = (redis.connection(), reapkit_test_support::redis::cmd("EVAL"));
    endless.arg("while true do end").arg(0);
    let spinning = thread::spawn(move || endless.exec(&mut spinner));
    wait_until("Redis is busy", || {
        redis.try_query::<()>(&["PING"]).is_err()
    });
    outlast(&mut redis, &reclaimer, |redis| {
        redis.run(&["SCRIPT", "KILL"]);
        spinning.join().unwrap().unwrap_err();
    });
}

#[test]
fn calls_outlast_a_spell_as_a_replica() {
    let (mut redis, nowhere) = (Redis::start(), Port::reserve());
    let reclaimer = prepare(&redis, redis.reclaimer());
    redis.run(&["REPLICAOF", "127.0.0.1", &nowhere.number().to_string()]);
    outlast(&mut redis, &reclaimer, |redis| {
        redis.run(&["REPLICAOF", "NO", "ONE"]);
    });
}

#[test]
fn a_silent_socket_ends_the_call_and_the_next_one_works() {
    let (redis, proxy) = Redis::behind_proxy();
    let reclaimer = reclaimer_at(&proxy.url(), |options| options.timeout_ms = 1_000);
    let reclaimer = prepare(&redis, reclaimer);
    proxy.silence();
    let error = reclaimer.sweep(false).wait().unwrap_err();
    assert_eq!(error.kind(), reapkit::ErrorKind::Unavailable);
    proxy.resume();
    assert_eq!(sweep(&reclaimer), (1, 0, 0));
}

#[test]
fn counts_kills_sightings_and_notices_go_on_at_maxmemory() {
    let redis = Redis::start();
    redis.claim(LIST, &jobs(&["a", "b"]));
    redis.claim_doomed("c");
    redis.claim_doomed("d");
    redis.run(&["CONFIG", "SET", "maxmemory", "1"]);
    assert!(redis.try_query::<()>(&["SET", "any", ""]).is_err());

    let reclaimer = redis.reclaimer_with(|options| options.grace_ms = 1);
    assert_eq!(verdict(reclaim(&reclaimer, "a").wait()), (Requeued, 1));
    let (outcome, heard) = hear(reclaim(&reclaimer, "c"));
    assert_eq!(verdict(outcome), (Killed, 4));
    assert_eq!(jids(&heard.deaths), ["c"]);
    reclaimer.start().unwrap();
    let death = await_death(&reclaimer);
    assert_eq!(death.job.payload, job("d"));
    death.confirm().wait().unwrap();
    assert_eq!((redis.count("b"), redis.len(LIST)), (Some(1), 0));
    assert_eq!(reclaimer.status().wait().unwrap().notices["default"], 0);
}

#[test]
fn an_eviction_policy_gets_one_warning_without_config() {
    let redis = Redis::with(&["--maxmemory", "1gb", "--maxmemory-policy", "allkeys-lru"]);
    redis.run(&["ACL", "SETUSER", "default", "-config"]);
    let reclaimer = redis.reclaimer();
    let warnings = || hear(reclaimer.sweep(false)).1.warnings;
    assert!(matches!(&warnings()[..], [line] if line.contains("allkeys-lru")));
    redis.run(&["CLIENT", "KILL", "USER", "default"]);
    assert_eq!(warnings(), [""; 0]);
}
