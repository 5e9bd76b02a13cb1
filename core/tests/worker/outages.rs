//! An outage is not a mass death, and workers get over Redis's troubles by themselves.

use crate::*;

const LEASE_MS: u64 = 1_200;
const SHORT_LEASE: Settings = &[("lease_ms", LEASE_MS), ("crash_ms", 100)];
const THREE_LEASES: Duration = Duration::from_millis(3 * LEASE_MS);
/// Longer than `crash_ms`, and well within the lease.
const HEAD_START: Duration = Duration::from_millis(300);

/// A live worker and one that dies in the outage, behind a proxy that can keep them out.
struct Fleet {
    way: Proxy,
    live: Puppet,
    doomed: Puppet,
}

impl Fleet {
    fn start(server: &Server) -> Self {
        let way = Proxy::start(server.port());
        let [live, doomed] =
            ["live", "doomed"].map(|jid| Puppet::holding(server, &way.url(), jid, SHORT_LEASE));
        Self { way, live, doomed }
    }

    fn lock_out(&mut self) {
        self.way.refuse();
        self.way.cut();
        self.doomed.kill();
    }

    /// To be called when Redis is back, while the workers are still locked out.
    fn assert_only_the_dead_ones_job_moves(self, server: &Server, sweeper: &Reclaimer) {
        assert_nothing_moves(sweeper, HEAD_START);
        self.let_in_and_assert_only_the_dead_ones_job_moves(server);
    }

    fn let_in_and_assert_only_the_dead_ones_job_moves(mut self, server: &Server) {
        self.way.accept();
        assert_eq!(self.live.ask("ack"), "true");
        server.recovered_at_ms("doomed");
        assert_eq!(server.queue("default"), [job("doomed")]);
        assert_eq!(self.live.ask("declared dead"), "0");
    }
}

/// It has been in touch with Redis.
fn running_sweeper(url: &str) -> Reclaimer {
    let sweeper = started_reclaimer(url);
    assert_eq!(sweep(&sweeper), 0);
    sweeper
}

/// Runs trials together, since each only waits.
fn together(trials: &[fn()]) {
    thread::scope(|scope| trials.iter().for_each(|trial| drop(scope.spawn(trial))));
}

#[test]
fn after_a_restart_every_worker_gets_a_whole_lease_even_from_a_new_sweeper() {
    let mut server = Server::with(&["--appendonly", "yes"]);
    let mut fleet = Fleet::start(&server);
    server.stop();
    fleet.lock_out();
    sleep(THREE_LEASES);
    server.restart();
    fleet.assert_only_the_dead_ones_job_moves(&server, &started_reclaimer(&server.url()));
}

#[test]
fn after_a_proxy_outage_every_worker_gets_a_whole_lease() {
    let server = Server::start();
    let (mut fleet, way) = (Fleet::start(&server), Proxy::start(server.port()));
    let sweeper = running_sweeper(&way.url());
    way.refuse();
    way.cut();
    fleet.lock_out();
    sleep(THREE_LEASES);
    way.accept();
    fleet.assert_only_the_dead_ones_job_moves(&server, &sweeper);
}

#[test]
fn after_redis_was_frozen_verdicts_wait_for_the_beats() {
    fn trial(starts_in_the_freeze: bool) {
        let server = Server::start();
        let mut fleet = Fleet::start(&server);
        let early = (!starts_in_the_freeze).then(|| running_sweeper(&server.url()));
        // Silenced first, so that no beat waits in Redis's buffers.
        fleet.way.silence();
        server.run(&["PING"]);
        server.pause();
        fleet.lock_out();
        fleet.way.resume();
        let sweeper = early.unwrap_or_else(|| started_reclaimer(&server.url()));
        sleep(THREE_LEASES);
        server.resume();
        sleep(HEAD_START);
        assert_eq!(sweeper.counters().requeued, 0);
        fleet.let_in_and_assert_only_the_dead_ones_job_moves(&server);
    }
    together(&[|| trial(false), || trial(true)]);
}

#[test]
fn stalls_that_keep_coming_do_not_stop_recovery() {
    let server = Server::start();
    let sweeper = running_sweeper(&server.url());
    Puppet::holding(&server, &server.url(), "a", &[("crash_ms", 1_000)]).kill();
    // Ten of them fit in the lease.
    for _ in 0..10 {
        server.pause();
        sleep(ms(1_800));
        server.resume();
        sleep(ms(700));
        if sweeper.counters().requeued == 1 {
            return;
        }
    }
    panic!("the job was not recovered");
}

#[test]
fn an_idle_timeout_on_the_second_connection_is_no_outage() {
    let server = Server::with(&["--timeout", "1"]);
    let _sweeper = bystander(&server.url(), &[("crash_ms", 0), ("lease_ms", 2_000)]);
    let settings = &[("crash_ms", 0), ("lease_ms", 4_000)];
    Puppet::holding(&server, &server.url(), "a", settings).kill();
    server.recovered_at_ms("a");
    assert_eq!(server.queue("default"), [job("a")]);
}

#[test]
fn a_script_that_keeps_redis_busy_kills_no_worker() {
    let server = Server::with(&["--busy-reply-threshold", "20"]);
    let mut puppet = Puppet::holding(&server, &server.url(), "a", SHORT_LEASE);
    let sweeper = running_sweeper(&server.url());
    let mut killer = server.connection();
    thread::scope(|scope| {
        scope.spawn(|| server.try_query::<()>(&["EVAL", "while true do end", "0"]));
        sleep(ms(LEASE_MS + 500));
        let mut kill = reapkit_test_support::redis::cmd("SCRIPT");
        kill.arg("KILL").exec(&mut killer).unwrap();
    });
    assert_nothing_moves(&sweeper, HEAD_START);
    assert_eq!(puppet.ask("ack"), "true");
    puppet.take(&server, "b");
}

#[test]
fn a_worker_registers_again_with_a_redis_that_lost_everything() {
    let mut server = Server::start();
    let worker = worker(&server.url(), &[]);
    server.push("default", &job("a"));
    let lost = claim(&worker);
    server.restart();
    server.push("default", &job("b"));
    ack(&claim(&worker));
    assert!(!lost.ack().wait().unwrap());
}

#[test]
fn a_worker_can_start_before_redis() {
    let mut server = Server::start();
    server.kill();
    let worker = worker(&server.url(), &[("timeout_ms", 500)]);
    assert_eq!(error_kind(worker.claim(PATIENCE)), ErrorKind::Unavailable);
    server.restart();
    server.push("default", &job("a"));
    ack(&wait_for("a job", || worker.claim(PATIENCE).wait().ok()?));
}

#[test]
fn everything_goes_on_after_script_flush() {
    let server = Server::start();
    let worker = worker(&server.url(), QUICK_CRASH);
    server.push("default", &job("a"));
    for end in [Job::release, Job::fail, Job::ack] {
        server.run(&["SCRIPT", "FLUSH"]);
        let job = claim(&worker);
        server.run(&["SCRIPT", "FLUSH"]);
        assert!(end(&job).wait().unwrap());
    }
    server.wait_for_beat(&server.owners()[0]);
    server.run(&["SCRIPT", "FLUSH"]);
    close(&worker);
    assert_eq!(worker.counters().errors, 0);
}

#[test]
fn a_socket_that_goes_silent_is_replaced_within_the_lease() {
    let server = Server::start();
    let proxy = Proxy::start(server.port());
    let mut puppet = Puppet::holding(&server, &proxy.url(), "a", &[("lease_ms", 2_000)]);
    proxy.trap(Fault::HoldRequest, REGISTRY).wait();
    assert_nothing_moves(&reclaimer(&server.url()), ms(2_500));
    assert_eq!(puppet.ask("ack"), "true");
}

#[test]
fn a_worker_waits_out_a_primary_that_is_read_only_for_a_while() {
    let server = Server::start();
    let other = Server::with(&["--requirepass", "never in step"]);
    let worker = worker(&server.url(), QUICK_CRASH);
    server.push("default", &job("a"));
    let running = claim(&worker);
    server.run(&["REPLICAOF", "127.0.0.1", &other.port().to_string()]);
    let mut acking = running.ack();
    assert!(acking.step(ms(400)).is_none());
    server.run(&["REPLICAOF", "NO", "ONE"]);
    assert!(acking.wait().unwrap());
    assert_eq!(worker.counters().declared_dead, 0);
}

#[test]
fn at_maxmemory_workers_start_beat_claim_end_jobs_recover_and_close() {
    let server = Server::start();
    server.run(&["CONFIG", "SET", "maxmemory", "1"]);
    assert!(server.try_query::<()>(&["SET", "key", "value"]).is_err());
    let mut victim = Puppet::holding(&server, &server.url(), "a", SHORT_LEASE);
    server.wait_for_beat(&server.owners()[0]);
    let worker = worker(&server.url(), &[]);
    victim.kill();
    for end in [Job::release, Job::fail, Job::ack] {
        assert!(end(&claim(&worker)).wait().unwrap());
    }
    close(&worker);
    assert_eq!(worker.counters().errors, 0);
}

#[test]
fn a_worker_that_started_at_maxmemory_is_not_taken_for_crashed_and_subscribes_once_it_can() {
    let server = Server::start();
    server.run(&["CONFIG", "SET", "maxmemory", "1"]);
    let puppet = Puppet::holding(&server, &server.url(), "a", QUICK_CRASH);
    puppet.stop();
    assert_nothing_moves(&reclaimer(&server.url()), ms(500));
    server.run(&["CONFIG", "SET", "maxmemory", "0"]);
    puppet.resume();
    wait_until("it subscribes", || server.info("pubsub_channels") == "1");
}
