//! No job dies for a neighbour's crash: its last run is taken alone.

use crate::*;

const ONE_STRIKE: Settings = &[("threshold", 1), ("crash_ms", 200)];

/// Leaves these jobs at the front of `default`, due for their last run.
fn due_for_last_run(server: &Server, jids: &[&str]) {
    jids.iter()
        .for_each(|jid| server.push("default", &job(jid)));
    let mut puppet = Puppet::start(&server.url(), ONE_STRIKE);
    jids.iter().for_each(|_| drop(puppet.ask("claim")));
    let survivors = server.owners().len() - 1;
    puppet.kill();
    sweep_away(server, survivors);
}

/// A process that has the turn for the job `last`, and still runs another.
fn holder_of_the_turn(server: &Server) -> Puppet {
    let mut holder = Puppet::holding(server, &server.url(), "running", ONE_STRIKE);
    due_for_last_run(server, &["last"]);
    assert_eq!(holder.ask("try"), "none");
    assert_eq!(server.set_aside("default"), [job("last")]);
    holder
}

#[test]
fn one_job_that_kills_its_process_dies_and_its_nine_slow_neighbours_finish() {
    let server = Server::start();
    for jid in ["1", "2", "3", "4", "poison", "5", "6", "7", "8", "9"] {
        server.push("default", &job(jid));
    }
    let is_done = || {
        let lists: Vec<String> = server.query(&["KEYS", "*:default"]);
        lists.is_empty()
    };
    let mut crashes = 0;
    while !is_done() && crashes < 10 {
        let mut puppet = Puppet::start(&server.url(), QUICK_CRASH);
        puppet.tell("work");
        wait_until("a crash or the end", || puppet.has_exited() || is_done());
        crashes += u32::from(puppet.has_exited());
    }
    assert_eq!((server.dead(), crashes), (vec![job("poison")], 4));
}

#[test]
fn all_workers_of_a_process_stand_back_for_a_last_run() {
    in_own_process(|| {
        let server = Server::start();
        due_for_last_run(&server, &["last"]);
        let asker = worker(&server.url(), ONE_STRIKE);
        let neighbour = worker_on(&server.url(), &["other"], &[]);
        server.push("default", &job("behind"));
        (0..2).for_each(|_| server.push("other", "other"));

        let running = claim(&neighbour);
        assert!(try_claim(&asker).is_none() && try_claim(&neighbour).is_none());
        let waiting = asker.claim(PATIENCE);
        ack(&running);
        let last_run = claimed(waiting);
        assert_eq!(server.held(), [job("last")]);
        assert!(try_claim(&asker).is_none() && try_claim(&neighbour).is_none());

        let waiting = [asker.claim(PATIENCE), neighbour.claim(PATIENCE)];
        ack(&last_run);
        assert_eq!(
            waiting.map(claimed).each_ref().map(text),
            [&job("behind"), "other"]
        );
    });
}

#[test]
fn a_last_run_that_is_released_or_dropped_lets_the_process_claim_again() {
    in_own_process(|| {
        let server = Server::start();
        due_for_last_run(&server, &["last"]);
        server.push("default", &job("behind"));
        let worker = worker(&server.url(), ONE_STRIKE);
        assert!(claim(&worker).release().wait().unwrap());
        let again = claim(&worker);
        assert!(text(&again) == job("last") && try_claim(&worker).is_none());
        drop(again);
        assert_eq!(text(&try_claim(&worker).unwrap()), job("behind"));
    });
}

#[test]
fn a_worker_that_leaves_while_it_waits_for_a_last_run_holds_up_no_other() {
    in_own_process(|| {
        let server = Server::start();
        due_for_last_run(&server, &["last"]);
        let neighbour = worker_on(&server.url(), &["other"], &[]);
        (0..3).for_each(|_| server.push("other", "other"));
        let _running = claim(&neighbour);
        for leave in [|worker| close(&worker), drop::<Worker>] {
            let asker = worker(&server.url(), ONE_STRIKE);
            assert!(try_claim(&asker).is_none() && try_claim(&neighbour).is_none());
            leave(asker);
            ack(&claim(&neighbour));
        }
    });
}

#[test]
fn other_processes_carry_on_while_one_gets_ready() {
    let server = Server::start();
    let mut holder = holder_of_the_turn(&server);
    let mut other = Puppet::holding(&server, &server.url(), "ordinary", ONE_STRIKE);
    other.take(&server, "another");
    assert_eq!(holder.ask("ack"), "true");
    assert_eq!(holder.ask("claim"), job("last"));
    other.take(&server, "a third");
}

#[test]
fn the_turn_passes_on_when_its_holder_dies() {
    let server = Server::start();
    let mut holder = holder_of_the_turn(&server);
    let mut other = Puppet::start(&server.url(), ONE_STRIKE);
    assert_eq!(other.ask("try"), "none");
    holder.kill();
    let mut ran = [(); 2].map(|()| {
        let payload = other.ask("claim");
        assert_eq!(other.ask("ack"), "true");
        payload
    });
    ran.sort();
    assert_eq!(ran, ["last", "running"].map(job));
}

#[test]
fn the_turn_passes_on_when_its_holder_closes() {
    let server = Server::start();
    let mut holder = holder_of_the_turn(&server);
    let mut other = Puppet::start(&server.url(), ONE_STRIKE);
    assert_eq!(other.ask("try"), "none");
    assert_eq!(holder.ask("close"), "true");
    assert_eq!(other.ask("try"), job("last"));
}

#[test]
fn jobs_set_aside_go_back_to_their_queue_when_the_last_worker_closes_or_dies() {
    for closes in [true, false] {
        let server = Server::start();
        let mut holder = holder_of_the_turn(&server);
        if closes {
            assert_eq!(holder.ask("close"), "true");
        }
        holder.kill();
        sweep_away(&server, 0);
        assert_eq!(server.queue("default"), ["last", "running"].map(job));
    }
}

#[test]
fn close_gives_back_any_number_of_jobs_set_aside() {
    let server = Server::start();
    server.run(&[
        "LPUSH",
        "reapkit:1:aside:elsewhere",
        "1",
        "2",
        "3",
        "4",
        "5",
    ]);
    server.run(&["SADD", "paused", "elsewhere"]);
    close(&bystander(&server.url(), &[("batch_size", 2)]));
    assert_eq!(server.queue("elsewhere"), ["1", "2", "3", "4", "5"]);
}

#[test]
fn close_ends_although_another_worker_sets_aside_whatever_it_gives_back() {
    let server = Server::start();
    let proxy = Proxy::start(server.port());
    let leaver = worker(&proxy.url(), &[("batch_size", 1)]);
    assert!(try_claim(&leaver).is_none());
    let _holder = holder_of_the_turn(&server);
    let mut busy = Puppet::start(&server.url(), ONE_STRIKE);
    assert_eq!(busy.ask("try"), "none");
    proxy.set_latency(ms(100));
    let mut closing = leaver.close();
    wait_until("it has closed", || {
        assert_eq!(busy.ask("try"), "none");
        closing.step(Duration::ZERO).is_some()
    });
    assert_eq!(server.owners().len(), 2);
}

#[test]
fn a_job_at_the_cap_that_never_ran_alone_is_spared_until_it_has() {
    let server = Server::start();
    server.run(&["SET", "super_fetch:recovered:a", "1"]);
    let mut crowded = Puppet::holding(&server, &server.url(), "a", ONE_STRIKE);
    crowded.take(&server, "neighbour");
    crowded.kill();
    sweep_away(&server, 0);
    assert_eq!(server.dead(), NOTHING);

    let mut alone = Puppet::start(&server.url(), ONE_STRIKE);
    assert_eq!(
        [alone.ask("claim"), alone.ask("try")],
        [job("a"), "none".into()]
    );
    alone.kill();
    sweep_away(&server, 0);
    assert_eq!(server.dead(), [job("a")]);
}

#[test]
fn a_job_at_the_cap_is_spared_if_its_process_had_another_worker() {
    let server = Server::start();
    server.run(&["SET", "super_fetch:recovered:a", "3"]);
    server.push("default", &job("a"));
    let _neighbour = bystander(&server.url(), &[]);
    crash_with(&server, 1, &[]);
    assert_eq!(server.dead(), NOTHING);
    assert_eq!(server.queue("default"), [job("a")]);
}

#[test]
fn a_last_run_whose_claim_was_lost_does_not_die_for_a_later_jobs_crash() {
    in_own_process(|| {
        let server = Server::start();
        let proxy = Proxy::start(server.port());
        due_for_last_run(&server, &["last"]);
        server.push("default", &job("poison"));
        let worker = worker(&proxy.url(), ONE_STRIKE);
        // The claim's arguments say that it is alone, and how long a turn lasts.
        let _lost = proxy.trap(Fault::CutAfter, "\r\n1\r\n$5\r\n62000\r\n");
        assert_eq!(
            error_kind(worker.claim(PATIENCE)),
            ErrorKind::OutcomeUnknown
        );
        assert_eq!(text(&claim(&worker)), job("poison"));
        drop(worker);
        sweep_away(&server, 0);
        assert_eq!(server.dead(), NOTHING);
    });
}
