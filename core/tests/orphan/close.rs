use reapkit::ErrorKind::Closed;
use reapkit::Verdict::Requeued;
use reapkit_test_support::{Fault, wait_until};

use crate::*;

#[test]
fn after_close_the_events_that_are_left_can_be_read_and_every_call_is_an_error() {
    let redis = Redis::start();
    let reclaimer = redis.reclaimer();
    redis.claim(LIST, &[job("a")]);
    assert_eq!(sweep(&reclaimer), (1, 0, 0));
    reclaimer.close().wait().unwrap();
    reclaimer.close().wait().unwrap();
    let left = reclaimer.next_event(PATIENCE).wait();
    assert!(matches!(left, Ok(Some(Event::Recovered(_)))));
    let errors = [
        reclaimer.next_event(PATIENCE).wait().unwrap_err(),
        reclaim(&reclaimer, "a").wait().unwrap_err(),
        reclaimer.sweep(false).wait().unwrap_err(),
        reclaimer.status().wait().unwrap_err(),
        reclaimer.start().unwrap_err(),
    ];
    assert_eq!(errors.map(|error| error.kind()), [Closed; 5]);
}

#[test]
fn dropping_a_started_reclaimer_wakes_its_listener_and_hangs_up() {
    let redis = Redis::start();
    let reclaimer = redis.reclaimer_with(|options| options.scan_interval_ms = 1);
    reclaimer.start().unwrap();
    let listening = reclaimer.next_event(Duration::MAX);
    wait_until("it sweeps", || reclaimer.counters().sweeps > 0);
    drop(reclaimer);
    assert_eq!(listening.wait().unwrap_err().kind(), Closed);
    wait_until("it hangs up", || redis.connections() == 0);
}

#[test]
fn close_ends_a_sweep_after_its_batch_whose_events_still_come() {
    let (redis, proxy) = Redis::behind_proxy();
    redis.claim(LIST, &jobs(&["a", "b", "c"]));
    let reclaimer = reclaimer_at(&proxy.url(), |options| options.batch_size = 1);
    let moved = proxy.trap(Fault::HoldReply, counter("c"));
    let call = reclaimer.sweep(false);
    moved.wait();
    let closing = reclaimer.close();
    moved.release();
    let (report, heard) = hear(call);
    closing.wait().unwrap();
    assert_eq!(report.unwrap_err().kind(), Closed);
    assert_eq!(jids(&heard.recovered), ["c"]);
    assert_eq!(redis.list(LIST), jobs(&["a", "b"]));
    wait_until("it hangs up", || redis.connections() == 0);
}

#[test]
fn a_reclaim_under_way_at_close_gets_its_true_verdict_and_leaves_no_connection() {
    let (redis, proxy) = Redis::behind_proxy();
    redis.claim(LIST, &jobs(&["a", "a"]));
    let reclaimer = reclaimer_at(&proxy.url(), |_| {});
    let moved = proxy.trap(Fault::HoldReply, counter("a"));
    let call = reclaim(&reclaimer, "a");
    moved.wait();
    reclaimer.close().wait().unwrap();
    assert_eq!(verdict(call.wait()), (Requeued, 1));
    assert_eq!(redis.len(LIST), 1);
    moved.release();
    wait_until("it hangs up", || redis.connections() == 0);
}
