//! Each call takes effect at most once, and tells the truth, whatever becomes of its request.

use crate::*;

type Ending = fn(&Job) -> Call<bool>;

/// Each ending, with the jobs that it puts on the queue and the count that it leaves.
const ENDINGS: [(Ending, usize, u64); 3] =
    [(Job::ack, 0, 0), (Job::fail, 1, 1), (Job::release, 1, 0)];

/// A worker behind a proxy, whose scripts Redis knows.
fn warm_worker(server: &Server, settings: Settings) -> (Proxy, Worker) {
    let proxy = Proxy::start(server.port());
    let worker = worker(&proxy.url(), settings);
    wait_until("it has registered", || server.owners().len() == 1);
    server.push("default", &job("warm-up"));
    for (end, ..) in ENDINGS.iter().rev() {
        assert!(end(&claim(&worker)).wait().unwrap());
    }
    (proxy, worker)
}

/// The twin is there to be hit by a request that runs twice.
fn assert_each_ending_happens_once(fault: Fault) {
    let trial = |(end, queued, count): (Ending, usize, u64)| {
        let server = Server::start();
        let (proxy, worker) = warm_worker(&server, &[("timeout_ms", 1_000)]);
        (0..2).for_each(|_| server.push("default", &job("a")));
        let (first, _twin) = (claim(&worker), claim(&worker));
        let trap = proxy.trap(fault, job("a"));
        assert!(end(&first).wait().unwrap());
        assert!(trap.has_sprung());
        if matches!(fault, Fault::HoldRequest | Fault::HoldReply) {
            trap.release();
        }
        assert_eq!(server.held(), [job("a")]);
        assert_eq!(
            (server.queue("default").len(), server.count("a")),
            (queued, count)
        );
    };
    thread::scope(|scope| {
        for ending in ENDINGS {
            scope.spawn(move || trial(ending));
        }
    });
}

#[test]
fn an_ending_that_is_cut_before_redis_sees_it_happens_once() {
    assert_each_ending_happens_once(Fault::CutBefore);
}

#[test]
fn an_ending_whose_reply_is_cut_happens_once() {
    assert_each_ending_happens_once(Fault::CutAfter);
}

#[test]
fn an_ending_that_arrives_after_its_deadline_happens_once() {
    assert_each_ending_happens_once(Fault::HoldRequest);
}

#[test]
fn an_ending_whose_reply_comes_too_late_happens_once() {
    assert_each_ending_happens_once(Fault::HoldReply);
}

#[test]
fn an_ack_that_fails_is_settled_later_and_its_dropped_job_does_not_run_again() {
    for fault in [Fault::CutBefore, Fault::CutAfter] {
        let server = Server::start();
        let (proxy, worker) = warm_worker(&server, &[("timeout_ms", 1_000), ("confirm_ms", 1)]);
        (0..2).for_each(|_| server.push("default", &job("a")));
        let (first, _twin) = (claim(&worker), claim(&worker));
        let _lost = proxy.trap(fault, job("a"));
        proxy.refuse();
        assert_eq!(error_kind(first.ack()), ErrorKind::OutcomeUnknown);
        drop(first);
        proxy.accept();
        wait_until("it is settled", || worker.counters().acked == 2);
        assert_eq!(server.held(), [job("a")]);
        assert_eq!(server.queue("default"), NOTHING);
    }
}

#[test]
fn a_job_counts_as_held_for_as_long_as_its_ack_is_refused() {
    let server = Server::start();
    let (_proxy, worker) = warm_worker(&server, &[("confirm_ms", 1)]);
    server.push("default", &job("a"));
    let running = claim(&worker);
    server.run(&["ACL", "SETUSER", "default", "-lrem"]);
    assert_eq!(error_kind(running.ack()), ErrorKind::Denied);
    drop(running);
    sleep(ms(300));
    server.run(&["ACL", "SETUSER", "default", "+lrem"]);
    wait_until("it is settled", || worker.counters().acked == 2);
    assert_eq!(server.queue("default"), NOTHING);
}

#[test]
fn a_lost_claim_is_not_sent_again_and_its_job_comes_back_uncounted() {
    let trial = |fault, moves| {
        let server = Server::start();
        let (proxy, worker) = warm_worker(&server, &[("timeout_ms", 1_000), ("confirm_ms", 100)]);
        for jid in ["a", "b"] {
            server.push("default", &job(jid));
        }
        let trap = proxy.trap(fault, CLAIM);
        assert_eq!(
            error_kind(worker.claim(PATIENCE)),
            ErrorKind::OutcomeUnknown
        );
        if matches!(fault, Fault::HoldRequest | Fault::HoldReply) {
            trap.release();
        }
        if moves {
            wait_for_log(&worker, "never handed out");
        }
        assert_eq!(server.queue("default"), ["a", "b"].map(job));
        assert_eq!(server.count("a"), 0);
    };
    thread::scope(|scope| {
        scope.spawn(|| trial(Fault::CutBefore, false));
        for fault in [Fault::CutAfter, Fault::HoldRequest, Fault::HoldReply] {
            scope.spawn(move || trial(fault, true));
        }
    });
}

#[test]
fn a_sweep_whose_reply_is_lost_counts_a_dead_workers_jobs_once() {
    let server = Server::start();
    server.push("default", &job("a"));
    crash_with(&server, 1, &[]);
    let proxy = Proxy::start(server.port());
    let lost = proxy.trap(Fault::CutAfter, job("a"));
    Puppet::start(&server.url(), QUICK_CRASH).ask("claim");
    let sweeper = reclaimer(&proxy.url());
    wait_until("it is swept", || sweep(&sweeper) == 1);
    assert!(lost.has_sprung());
    assert_eq!(
        (server.queue("default"), server.count("a")),
        (vec![job("a")], 2)
    );
}
