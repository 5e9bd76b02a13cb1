//! What workers ask of Redis.

use crate::*;

#[test]
fn a_routine_sweep_sends_as_many_commands_with_a_million_keys_as_with_none() {
    let server = Server::with(&["--enable-debug-command", "yes"]);
    let commands_of_a_sweep = || {
        server.push("default", &job("a"));
        Puppet::start(&server.url(), QUICK_CRASH).ask("claim");
        let looker = reclaimer(&server.url());
        wait_until("it is dead", || {
            looker.sweep(true).wait().unwrap().requeued == 1
        });
        let monitor = Monitor::start(&server);
        let _sweeper = started_reclaimer(&server.url());
        wait_until("it is swept", || server.owners().is_empty());
        let mut sent = monitor.sent();
        server.run(&["DEL", "queue:default", "super_fetch:recovered:a"]);
        // The look at the registry has no argument, and goes by the clock.
        sent.retain(|line| !line.ends_with(r#"owners" "reapkit:1:absent""#));
        sent.retain(|line| !line.contains(r#""EVAL""#) && !line.ends_with(r#""1" "100""#));
        sent.len()
    };
    let with_none = commands_of_a_sweep();
    server.run(&["DEBUG", "POPULATE", "1000000"]);
    assert_eq!(commands_of_a_sweep(), with_none);
    assert_eq!(
        server.info("cmdstat_scan") + &server.info("cmdstat_keys"),
        ""
    );
}

#[test]
fn a_fleets_sweeps_do_not_multiply_with_its_size() {
    let server = Server::start();
    let fleet = [(); 20].map(|()| bystander(&server.url(), &[]));
    server.wait_for_beat(&server.owners()[0]);
    assert!(fleet.iter().all(|worker| worker.counters().sweeps == 0));

    let paused = Puppet::holding(&server, &server.url(), "a", QUICK_CRASH);
    let (monitor, began) = (Monitor::start(&server), Instant::now());
    paused.stop();
    sleep(ms(2_000));
    let is_judgement =
        |line: &&String| line.contains("reapkit:1:held:") && line.contains("EVALSHA");
    let judgements = monitor.sent().iter().filter(is_judgement).count() as u128;
    let most = began.elapsed().as_millis() / 500 + 1;
    assert!((1..=most).contains(&judgements), "{judgements}");
}

#[test]
fn an_idle_worker_sends_a_few_commands_a_second_however_many_threads_wait() {
    let server = Server::start();
    let worker = worker_on(&server.url(), &["a", "b", "c"], &[]);
    wait_until("it watches its queues", || {
        assert!(worker.claim(ms(200)).wait().unwrap().is_none());
        server.info("tracking_total_keys") != "0"
    });
    let (monitor, began) = (Monitor::start(&server), Instant::now());
    thread::scope(|scope| {
        for _ in 0..25 {
            scope.spawn(|| {
                while began.elapsed() < ms(2_200) {
                    assert!(worker.claim(ms(100)).wait().unwrap().is_none());
                }
            });
        }
    });
    let sent = monitor.sent();
    assert!(
        sent.len() as u64 <= 5 * began.elapsed().as_secs(),
        "{sent:#?}"
    );
}

#[test]
fn a_job_costs_two_commands_and_receipts_do_not_pile_up() {
    let server = Server::start();
    server.run(&[&["LPUSH", "queue:default"], ["job"; 101].as_slice()].concat());
    let worker = worker(&server.url(), &[]);
    ack(&claim(&worker));
    let monitor = Monitor::start(&server);
    (0..100).for_each(|_| ack(&claim(&worker)));
    let mut sent = monitor.sent();
    sent.retain(|line| !line.contains(REGISTRY));
    assert_eq!(sent.len(), 200);
    assert_eq!(
        server.query::<Vec<String>>(&["KEYS", "*:receipt:*"]).len(),
        1
    );
}
