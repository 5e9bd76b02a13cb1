use std::thread;

use reapkit_test_support::{Fault, wait_until};

use crate::*;

#[test]
fn the_job_claimed_first_runs_first_and_all_run_before_those_that_waited() {
    let redis = Redis::start();
    redis.claim(QUEUE, &[job("waited")]);
    redis.claim(LIST, &jobs(&["a", "b", "c", "d", "e"]));
    let reclaimer = redis.reclaimer_with(|options| options.batch_size = 2);
    assert_eq!(sweep(&reclaimer), (5, 0, 0));
    let expected = jobs(&["a", "b", "c", "d", "e", "waited"]);
    assert_eq!(redis.list(QUEUE), expected);
}

#[test]
fn a_queue_that_is_paused_or_that_nobody_serves_gets_its_jobs_back() {
    let redis = Redis::start();
    redis.run(&["SADD", "paused", "default"]);
    redis.claim(LIST, &[job("a")]);
    redis.claim("queue:forgotten|web|1|aaaaaaaaaaaa|0", &[job("b")]);
    assert_eq!(sweep(&redis.reclaimer()), (2, 0, 0));
    assert_eq!(redis.list("queue:forgotten"), [job("b")]);
}

#[test]
fn lists_are_found_among_many_other_keys() {
    let redis = Redis::start();
    let fill = "for n = 1, 5000 do redis.call('SET', n, '') end \
                for n = 1, 100 do redis.call('LPUSH', 'queue:q|web|' .. n .. '|0', n) end";
    redis.run(&["EVAL", fill, "0"]);
    assert_eq!(sweep(&redis.reclaimer()), (100, 0, 0));
    assert_eq!(redis.calls("keys"), 0);
}

#[test]
fn eight_racing_sweepers_move_and_count_and_announce_each_job_once() {
    let redis = Redis::start();
    let mut all = Vec::new();
    for pid in 0..8 {
        let held = numbered_jobs(&format!("{pid}-"), 100);
        redis.claim(format!("queue:default|web|{pid}|0"), &held);
        redis.run(&["SET", &counter(&format!("{pid}-50")), "3"]);
        all.extend(held);
    }
    let sweeper = || redis.reclaimer_with(|options| options.batch_size = 7);
    let sweepers: [_; 8] = std::array::from_fn(|_| sweeper());
    let results = thread::scope(|scope| {
        let calls = sweepers.each_ref().map(|sweeper| sweeper.sweep(false));
        let threads = calls.map(|call| scope.spawn(|| hear(call)));
        threads.map(|thread| thread.join().unwrap())
    });

    let (mut reported, mut told) = ((0, 0), Vec::new());
    for (report, heard) in results {
        let (requeued, killed, _) = totals(report);
        reported = (reported.0 + requeued, reported.1 + killed);
        assert!(heard.recovered.iter().all(|job| job.count == 1));
        assert!(heard.deaths.iter().all(|job| job.count == 4));
        told.extend(jobs(
            &[jids(&heard.recovered), jids(&heard.deaths)].concat(),
        ));
    }
    let mut moved = [redis.list(QUEUE), redis.dead()].concat();
    for list in [&mut all, &mut told, &mut moved] {
        list.sort();
    }
    assert_eq!(reported, (792, 8));
    assert!(moved == all && told == all);
    assert_eq!(redis.keys("queue:*"), [QUEUE]);
}

#[test]
fn a_list_that_changes_between_look_and_move_loses_and_doubles_nothing() {
    let (redis, proxy) = Redis::behind_proxy();
    let reclaimer = reclaimer_at(&proxy.url(), |options| options.batch_size = 3);
    let other_reaper: &[&str] = &["LMOVE", LIST, QUEUE, "RIGHT", "RIGHT"];
    let changes: [(&[&str], &[&str]); 4] = [
        (&["LREM", LIST, "1", &job("c")], &["a", "b", "d"]),
        (&["LPUSH", LIST, &job("e")], &["a", "b", "c", "d", "e"]),
        (&["LTRIM", LIST, "0", "1"], &["c", "d"]),
        (other_reaper, &["a", "b", "c", "d"]),
    ];
    for (change, expected) in changes {
        redis.run(&["FLUSHALL"]);
        redis.claim(LIST, &jobs(&["a", "b", "c", "d"]));
        let moving = proxy.trap(Fault::HoldRequest, counter("d"));
        let call = reclaimer.sweep(false);
        moving.wait();
        redis.run(change);
        moving.release();
        totals(call.wait());
        let mut queue = redis.list(QUEUE);
        queue.sort();
        assert_eq!((queue, redis.len(LIST)), (jobs(expected), 0), "{change:?}");
    }
}

#[test]
fn a_dropped_sweep_stops_after_its_batch_and_leaves_the_events() {
    let (redis, proxy) = Redis::behind_proxy();
    redis.claim(LIST, &jobs(&["a", "b", "c"]));
    let reclaimer = reclaimer_at(&proxy.url(), |options| options.batch_size = 1);
    let moved = proxy.trap(Fault::HoldReply, counter("c"));
    let call = reclaimer.sweep(false);
    moved.wait();
    drop(call);
    moved.release();
    wait_until("the sweep ends", || reclaimer.counters().errors == 1);
    assert_eq!(redis.list(LIST), jobs(&["a", "b"]));
    let event = reclaimer.next_event(Duration::ZERO).wait().unwrap();
    assert!(matches!(event, Some(Event::Recovered(told)) if told.payload == job("c")));
}
