use reapkit_test_support::Fault;

use crate::*;

#[test]
fn only_the_hashs_info_field_shows_life() {
    let redis = Redis::start();
    redis.claim(LIST, &[job("a")]);
    redis.beat(OWNER);
    let reclaimer = redis.reclaimer();
    assert_eq!(sweep(&reclaimer), (0, 0, 0));

    redis.run(&["HSET", OWNER, "busy", "1"]);
    redis.run(&["HDEL", OWNER, "info"]);
    redis.run(&["SADD", "processes", OWNER]);
    assert_eq!(sweep(&reclaimer), (1, 0, 0));
}

#[test]
fn of_two_workers_with_one_host_and_pid_only_the_dead_ones_jobs_move() {
    let redis = Redis::start();
    let live_list = "queue:default|web|1|bbbbbbbbbbbb|0";
    redis.claim(LIST, &[job("orphan")]);
    redis.claim(live_list, &[job("running")]);
    redis.beat("web:1:bbbbbbbbbbbb");
    redis.run(&["SADD", "processes", OWNER, "web:1:bbbbbbbbbbbb"]);
    assert_eq!(sweep(&redis.reclaimer()), (1, 0, 0));
    assert_eq!(redis.list(QUEUE), [job("orphan")]);
    assert_eq!(redis.list(live_list), [job("running")]);
}

#[test]
fn an_owner_without_a_nonce_is_found_among_many_and_not_confused_with_a_longer_pid() {
    let redis = Redis::start();
    let fill = "for n = 1, 5000 do redis.call('SADD', 'processes', 'web:1:' .. n) end";
    redis.run(&["EVAL", fill, "0"]);
    redis.run(&["SADD", "processes", "web:11:1"]);
    redis.beat("web:11:1");
    redis.beat("web:1:2500");
    redis.claim("queue:default|web|1|0", &[job("a")]);
    let reclaimer = redis.reclaimer();
    assert_eq!(sweep(&reclaimer), (0, 0, 0));
    redis.run(&["DEL", "web:1:2500"]);
    assert_eq!(sweep(&reclaimer), (1, 0, 0));
}

#[test]
fn a_worker_that_starts_and_claims_after_the_look_keeps_its_jobs() {
    let (redis, proxy) = Redis::behind_proxy();
    redis.claim(LIST, &[job("a")]);
    let reclaimer = reclaimer_at(&proxy.url(), |_| {});
    let moving = proxy.trap(Fault::HoldRequest, counter("a"));
    let call = reclaimer.sweep(false);
    moving.wait();
    redis.beat(OWNER);
    redis.claim(LIST, &[job("b")]);
    moving.release();
    assert_eq!(totals(call.wait()), (0, 0, 0));
    assert_eq!(redis.list(LIST), jobs(&["a", "b"]));
}

#[test]
fn an_owner_that_comes_back_between_batches_keeps_what_is_left() {
    let (redis, proxy) = Redis::behind_proxy();
    redis.claim(LIST, &jobs(&["a", "b", "c", "d"]));
    let reclaimer = reclaimer_at(&proxy.url(), |options| options.batch_size = 2);
    let second_batch = proxy.trap(Fault::HoldRequest, counter("a"));
    let call = reclaimer.sweep(false);
    second_batch.wait();
    redis.beat(OWNER);
    second_batch.release();
    assert_eq!(totals(call.wait()), (2, 0, 0));
    assert_eq!(redis.list(LIST), jobs(&["a", "b"]));
    assert_eq!(redis.count("a"), None);
}

#[test]
fn an_error_is_never_read_as_a_missing_heartbeat() {
    let redis = Redis::start();
    let reclaimer = redis.reclaimer();
    redis.claim(LIST, &[job("a")]);
    redis.claim("queue:default|web|2|0", &[job("b")]);
    let left_alone = || reclaimer.sweep(false).wait().unwrap().errors.len();
    redis.run(&["MSET", OWNER, "text", "processes", "text"]);
    assert_eq!(left_alone(), 2);

    redis.run(&["DEL", OWNER, "processes"]);
    redis.run(&["ACL", "SETUSER", "default", "-hexists", "-sscan"]);
    assert_eq!(left_alone(), 2);
    assert_eq!(redis.len(QUEUE), 0);
}
