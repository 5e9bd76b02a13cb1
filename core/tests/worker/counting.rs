//! What a crash counts against a job.

use crate::*;

#[test]
fn a_crash_counts_each_job_and_the_first_claimed_runs_first() {
    let server = Server::start();
    let payloads = ["1", "2", "3", "waiting"].map(job);
    payloads.iter().for_each(|job| server.push("default", job));
    crash_with(&server, 3, &[]);
    assert_eq!(server.queue("default"), payloads);
    assert_eq!(
        ["1", "2", "3", "waiting"].map(|jid| server.count(jid)),
        [1, 1, 1, 0]
    );
}

#[test]
fn a_sweeper_judges_by_the_threshold_that_the_dead_worker_registered() {
    let server = Server::start();
    server.push("default", &job("a"));
    crash_with(&server, 1, &[("threshold", 0)]);
    assert_eq!(server.dead(), [job("a")]);
}

#[test]
fn a_job_without_a_jid_is_capped_too() {
    in_own_process(|| {
        let server = Server::start();
        server.push("default", "not JSON");
        for _ in 0..3 {
            crash_with(&server, 1, &[]);
            assert_eq!(server.queue("default"), ["not JSON"]);
        }
        crash_with(&server, 1, &[]);
        assert_eq!(server.dead(), ["not JSON"]);
    });
}

#[test]
fn an_ack_clears_the_count_of_a_job_without_a_jid() {
    let server = Server::start();
    let counts = || server.query::<Vec<String>>(&["KEYS", "reapkit:1:count:*"]);
    server.push("default", "not JSON");
    let worker = worker(&server.url(), &[]);
    assert!(claim(&worker).fail().wait().unwrap());
    assert_eq!(counts().len(), 1);
    ack(&claim(&worker));
    assert_eq!(counts(), NOTHING);
}

#[test]
fn copies_in_one_crash_count_once_across_batches_and_queues() {
    let server = Server::start();
    let doomed = worker_on(&server.url(), &["a", "b"], QUICK_CRASH);
    for queue in ["a", "b"].repeat(5) {
        server.push(queue, "not JSON");
        drop(claim(&doomed));
    }
    drop(doomed);
    let _sweeper = bystander(&server.url(), &[("batch_size", 2)]);
    wait_until("it is swept", || server.owners().len() == 1);
    assert_eq!((server.queue("a").len(), server.queue("b").len()), (5, 5));
    let counts: Vec<String> = server.query(&["KEYS", "reapkit:1:count:*"]);
    assert_eq!(server.query::<u64>(&["GET", &counts[0]]), 1);
}

#[test]
fn a_list_that_cannot_be_moved_keeps_its_owner_registered_and_holds_up_no_other() {
    let server = Server::start();
    let doomed = worker_on(&server.url(), &["broken", "sound"], QUICK_CRASH);
    for queue in ["broken", "sound"] {
        server.push(queue, &job(queue));
        drop(claim(&doomed));
    }
    server.run(&["SET", "queue:broken", "text"]);
    drop(doomed);
    let sweeper = reclaimer(&server.url());
    let errors = || sweeper.sweep(false).wait().unwrap().errors;
    wait_until("the list is named", || !errors().is_empty());
    assert_eq!(server.held(), [job("broken")]);
    server.run(&["DEL", "queue:broken"]);
    sweep_away(&server, 0);
    assert_eq!(server.queue("broken"), [job("broken")]);
}
