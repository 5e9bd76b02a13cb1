use reapkit::ErrorKind;
use reapkit::Verdict::{Gone, Killed, Requeued};
use reapkit_test_support::{Fault, Proxy, Trap};

use crate::*;

const FAULTS: [Fault; 4] = [
    Fault::CutBefore,
    Fault::CutAfter,
    Fault::HoldRequest,
    Fault::HoldReply,
];

fn impatient(proxy: &Proxy) -> Reclaimer {
    reclaimer_at(&proxy.url(), |options| {
        options.timeout_ms = 1_000;
        options.batch_size = 2;
    })
}

/// Makes each fault hit the move of the job `a`. `check` calls `finish` to deliver what is held.
fn under_each_fault(check: impl Fn(&Redis, &Reclaimer, &dyn Fn()) + Sync) {
    let under = |fault| {
        let (redis, proxy) = Redis::behind_proxy();
        let trap = proxy.trap(fault, counter("a"));
        check(&redis, &impatient(&proxy), &|| finish(&trap, fault));
    };
    std::thread::scope(|scope| {
        for fault in FAULTS {
            let named = std::thread::Builder::new().name(format!("{fault:?}"));
            named.spawn_scoped(scope, move || under(fault)).unwrap();
        }
    });
}

fn finish(trap: &Trap, fault: Fault) {
    assert!(trap.has_sprung());
    if matches!(fault, Fault::HoldRequest | Fault::HoldReply) {
        trap.release();
    }
}

#[test]
fn a_requeue_is_reported_as_one_and_of_two_identical_payloads_one_moves() {
    under_each_fault(|redis, reclaimer, finish| {
        redis.claim(LIST, &jobs(&["a", "a"]));
        let (outcome, heard) = hear(reclaim(reclaimer, "a"));
        finish();
        assert_eq!(verdict(outcome), (Requeued, 1));
        assert_eq!(jids(&heard.recovered), ["a"]);
        assert_eq!((redis.len(LIST), redis.len(QUEUE)), (1, 1));
        assert_eq!(redis.count("a"), Some(1));
    });
}

#[test]
fn a_kill_is_reported_as_one_and_notified_once() {
    under_each_fault(|redis, reclaimer, finish| {
        redis.claim_doomed("a");
        let (outcome, heard) = hear(reclaim(reclaimer, "a"));
        finish();
        assert_eq!(verdict(outcome), (Killed, 4));
        assert_eq!(jids(&heard.deaths), ["a"]);
        assert_eq!(delivered(reclaimer), [""; 0]);
        assert_eq!((redis.dead(), redis.count("a")), (jobs(&["a"]), Some(4)));
    });
}

#[test]
fn a_request_that_was_settled_as_gone_cannot_move_a_later_copy() {
    under_each_fault(|redis, reclaimer, finish| {
        assert_eq!(verdict(reclaim(reclaimer, "a").wait()), (Gone, 0));
        redis.claim(LIST, &[job("a")]);
        finish();
        assert_eq!(redis.list(LIST), [job("a")]);
    });
}

#[test]
fn a_late_request_stays_void_after_later_calls() {
    under_each_fault(|redis, reclaimer, finish| {
        redis.claim(LIST, &jobs(&["a", "a", "b"]));
        assert_eq!(verdict(reclaim(reclaimer, "a").wait()), (Requeued, 1));
        redis.run(&["SET", &counter("b"), "1"]);
        assert_eq!(verdict(reclaim(reclaimer, "b").wait()), (Requeued, 2));
        finish();
        assert_eq!(redis.list(LIST), [job("a")]);
    });
}

#[test]
fn a_sweep_moves_and_reports_each_batch_once() {
    under_each_fault(|redis, reclaimer, finish| {
        redis.claim(LIST, &jobs(&["b", "a", "a", "a", "a"]));
        let (report, heard) = hear(reclaimer.sweep(false));
        redis.claim(LIST, &jobs(&["a", "a"]));
        finish();
        assert_eq!(totals(report), (4, 1, 0));
        assert_eq!(jids(&heard.recovered), ["a", "a", "a", "b"]);
        assert_eq!(jids(&heard.deaths), ["a"]);
        assert_eq!((redis.len(LIST), redis.len(QUEUE)), (2, 4));
        assert_eq!(redis.count("a"), Some(4));
    });
}

#[test]
fn a_lost_reply_is_settled_when_redis_has_forgotten_the_script() {
    let (redis, proxy) = Redis::behind_proxy();
    redis.claim(LIST, &jobs(&["a", "a"]));
    let reclaimer = reclaimer_at(&proxy.url(), |_| {});
    let moved = proxy.trap(Fault::HoldReply, counter("a"));
    let call = reclaim(&reclaimer, "a");
    moved.wait();
    redis.run(&["SCRIPT", "FLUSH"]);
    proxy.cut();
    assert_eq!(verdict(call.wait()), (Requeued, 1));
    assert_eq!(redis.len(LIST), 1);
}

#[test]
fn a_notice_whose_taking_or_confirming_is_cut_is_delivered_at_once_and_once() {
    let (redis, proxy) = Redis::behind_proxy();
    let reclaimer = reclaimer_at(&proxy.url(), |options| options.group = "mailers".into());
    for fault in [Fault::CutBefore, Fault::CutAfter] {
        redis.claim_doomed("a");
        let traps = [proxy.trap(fault, "mailers"), proxy.trap(fault, "XACK")];
        assert_eq!(delivered(&reclaimer), ["a"]);
        assert!(traps.iter().all(Trap::has_sprung));
        assert_eq!(reclaimer.status().wait().unwrap().notices["mailers"], 0);
    }
}

/// Takes Redis out of reach for the whole call, from the request that contains `bytes`.
fn fail_at<T: std::fmt::Debug>(
    proxy: &Proxy,
    (fault, bytes): (Fault, &str),
    call: impl FnOnce() -> Call<T>,
) -> reapkit::Error {
    let trap = proxy.trap(fault, bytes);
    proxy.refuse();
    let error = call().wait().unwrap_err();
    assert!(trap.has_sprung());
    proxy.accept();
    error
}

#[test]
fn the_outcome_is_unknown_if_redis_stays_out_of_reach_and_the_notice_still_comes() {
    let (redis, proxy) = Redis::behind_proxy();
    let reclaimer = impatient(&proxy);
    assert_eq!(sweep(&reclaimer), (0, 0, 0));
    redis.claim_doomed("a");
    let cut = (Fault::CutAfter, &*counter("a"));
    let error = fail_at(&proxy, cut, || reclaim(&reclaimer, "a"));
    assert_eq!(error.kind(), ErrorKind::OutcomeUnknown);
    assert_eq!(delivered(&reclaimer), ["a"]);

    redis.claim(LIST, &jobs(&["a", "b"]));
    let error = fail_at(&proxy, cut, || reclaimer.sweep(false));
    assert_eq!(error.kind(), ErrorKind::OutcomeUnknown);
    assert_eq!((redis.len(LIST), redis.list(QUEUE)), (0, jobs(&["b"])));
    assert_eq!(delivered(&reclaimer), ["a"]);
}

#[test]
fn a_call_that_never_reached_redis_is_unavailable() {
    let (_redis, proxy) = Redis::behind_proxy();
    proxy.refuse();
    let reclaimer = reclaimer_at(&proxy.url(), |options| options.timeout_ms = 100);
    let errors = [
        reclaim(&reclaimer, "a").wait().unwrap_err(),
        reclaimer.sweep(false).wait().unwrap_err(),
    ];
    assert_eq!(
        errors.map(|error| error.kind()),
        [ErrorKind::Unavailable; 2]
    );
}

#[test]
fn a_sweep_that_fails_halfway_says_what_it_had_moved() {
    let (redis, proxy) = Redis::behind_proxy();
    let reclaimer = reclaimer_at(&proxy.url(), |options| {
        options.timeout_ms = 1_000;
        options.layouts.push(reapkit::Layout::Gitlab);
    });
    assert_eq!(sweep(&reclaimer), (0, 0, 0));
    redis.claim("working:queue:default:web:1", &jobs(&["a", "b"]));
    let second_scan = (Fault::CutBefore, "queue:*|*");
    let error = fail_at(&proxy, second_scan, || reclaimer.sweep(false));
    assert_eq!(error.kind(), ErrorKind::Unavailable);
    assert!(
        error.to_string().contains("requeued 2 and killed 0"),
        "{error}"
    );
}
