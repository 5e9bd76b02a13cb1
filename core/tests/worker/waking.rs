//! A waiting claim gets a new job at once.

use crate::*;

/// Well before the two seconds after which a claim looks again by itself.
const AT_ONCE: Duration = Duration::from_secs(1);

/// Claims that have found nothing, and wait.
fn waiting(worker: &Worker, claims: usize) -> Vec<Call<Option<Job>>> {
    let mut calls = Vec::from_iter((0..claims).map(|_| worker.claim(PATIENCE)));
    assert!(calls[0].step(ms(150)).is_none());
    calls
}

#[track_caller]
fn assert_woken(calls: Vec<Call<Option<Job>>>, cause: impl FnOnce()) {
    cause();
    let began = Instant::now();
    let jobs = Vec::from_iter(calls.into_iter().map(claimed));
    assert!(began.elapsed() < AT_ONCE, "{:?}", began.elapsed());
    jobs.iter().for_each(ack);
}

#[test]
fn a_push_to_any_queue_wakes_a_claim() {
    let server = Server::start();
    let worker = worker_on(&server.url(), &["a", "b", "c"], &[]);
    for queue in ["c", "a", "b", "b"] {
        assert_woken(waiting(&worker, 1), || server.push(queue, "job"));
    }
}

#[test]
fn one_push_of_many_jobs_wakes_as_many_claims_in_all_workers() {
    let server = Server::start();
    let workers = [(); 2].map(|()| worker(&server.url(), &[("crash_ms", 0)]));
    let calls = workers.iter().flat_map(|worker| waiting(worker, 20));
    assert_woken(calls.collect(), || {
        server.run(&[&["LPUSH", "queue:default"], ["job"; 40].as_slice()].concat());
    });
}

#[test]
fn a_claim_that_lost_the_race_for_one_job_is_woken_for_the_next() {
    let server = Server::start();
    let workers = [(); 2].map(|()| worker(&server.url(), &[]));
    let calls = workers.iter().flat_map(|worker| waiting(worker, 1));
    assert_woken(calls.collect(), || {
        server.push("default", "first");
        sleep(ms(100));
        server.push("default", "second");
    });
}

#[test]
fn a_push_between_the_look_and_the_watch_is_not_missed() {
    let server = Server::start();
    let proxy = Proxy::start(server.port());
    let worker = worker(&proxy.url(), &[]);
    let watch = proxy.trap(Fault::HoldRequest, "EXISTS\r\n");
    let call = worker.claim(PATIENCE);
    watch.wait();
    server.push("default", "job");
    assert_woken(vec![call], || watch.release());
}

#[test]
fn resuming_a_paused_queue_wakes_a_claim() {
    let server = Server::start();
    server.run(&["SADD", "paused", "default"]);
    server.push("default", "job");
    let worker = worker(&server.url(), &[]);
    assert_woken(waiting(&worker, 1), || {
        server.run(&["SREM", "paused", "default"]);
    });
}

#[test]
fn a_claim_is_woken_after_a_reconnect() {
    let server = Server::start();
    let worker = worker(&server.url(), &[]);
    for pause in [Duration::ZERO, ms(300)] {
        assert_woken(waiting(&worker, 1), || {
            server.run(&["CLIENT", "KILL", "TYPE", "pubsub"]);
            sleep(pause);
            server.push("default", "job");
        });
    }
}

#[test]
fn a_connection_for_wake_ups_that_goes_silent_is_replaced() {
    let server = Server::start();
    let proxy = Proxy::start(server.port());
    let worker = worker(&proxy.url(), &[]);
    let silent = proxy.trap(Fault::HoldRequest, "EXISTS\r\n");
    let calls = waiting(&worker, 1);
    silent.wait();
    wait_until("there is a third connection", || proxy.accepted() == 3);
    assert_woken(calls, || server.push("default", "job"));
}

#[test]
fn a_claim_is_woken_at_maxmemory() {
    let server = Server::start();
    server.run(&["CONFIG", "SET", "maxmemory", "1"]);
    let worker = worker(&server.url(), &[]);
    assert_woken(waiting(&worker, 1), || server.push("default", "job"));
}

#[test]
fn without_client_tracking_one_claim_polls_for_all() {
    let server = Server::start();
    server.run(&["ACL", "SETUSER", "default", "-client|tracking"]);
    let worker = worker(&server.url(), &[]);
    wait_for_log(&worker, "poll their queues");
    let calls = waiting(&worker, 20);
    let (monitor, began) = (Monitor::start(&server), Instant::now());
    sleep(ms(500));
    let sent = monitor.sent().len() as u128;
    assert!(sent <= began.elapsed().as_millis() / 100 + 22, "{sent}");
    assert_woken(calls, || {
        server.run(&[&["LPUSH", "queue:default"], ["job"; 20].as_slice()].concat());
    });
}

#[test]
fn a_claim_that_does_not_wait_does_not_slow_the_polling() {
    let server = Server::start();
    server.run(&["ACL", "SETUSER", "default", "-client|tracking"]);
    let worker = worker(&server.url(), &[]);
    drop(waiting(&worker, 1));
    sleep(ms(150));
    assert!(try_claim(&worker).is_none());
    assert_woken(waiting(&worker, 1), || server.push("default", "job"));
}
