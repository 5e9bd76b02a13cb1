//! Workers and a sweeper on one prefix, for a change of primary to happen to.

use std::time::{Duration, Instant};

use reapkit::{Job, Options, Reclaimer, Worker};
use reapkit_test_support::{PATIENCE, Server, wait_until};

use crate::{claim, payload, worker, worker_with};

pub struct Fleet {
    url: String,
    options: Options,
    sweeper: Reclaimer,
    workers: Vec<Worker>,
    held: Vec<Job>,
}

impl Fleet {
    /// Two workers that hold a job each, and whose `crash_ms` is shorter than an election.
    pub fn start(url: &str, options: &Options, primary: &Server) -> Self {
        let mut fleet = Self {
            url: url.into(),
            options: options.clone(),
            sweeper: Reclaimer::new(Some(url), options.clone()).unwrap(),
            workers: Vec::from_iter((0..2).map(|_| worker_with(url, "default", options, 1_000))),
            held: Vec::new(),
        };
        fleet.sweeper.start().unwrap();
        for (index, worker) in fleet.workers.iter().enumerate() {
            fleet.push(primary, "default", &format!("held-{index}"));
            fleet.held.push(claim(worker));
        }
        fleet
    }

    /// Checks that the fleet has found `primary`, and that all works there as before.
    pub fn assert_works_on(&self, primary: &Server) {
        self.assert_is_woken_by_a_push(primary);
        self.assert_detects_a_crash(primary);
        assert_eq!(self.length(primary, "default"), 0);
    }

    /// Checks that the jobs stayed with their workers all along.
    pub fn finish(self) {
        for job in &self.held {
            assert!(job.ack().wait().unwrap(), "a live worker's job was moved");
        }
        for worker in &self.workers {
            assert_eq!(worker.counters().declared_dead, 0);
            worker.close().wait().unwrap();
        }
        wait_until("no owner is left", || {
            let fresh = Reclaimer::new(Some(&self.url), self.options.clone()).unwrap();
            fresh.sweep(false).wait().unwrap();
            self.sweeper.status().wait().unwrap().owners.is_empty()
        });
    }

    /// A crash just before the sweeper is back, or stalls, gets a whole lease; so it is repeated.
    fn assert_detects_a_crash(&self, primary: &Server) {
        let queue = format!("crash-{}", fastrand::u64(..));
        wait_until("a crashed worker's job is back", || {
            self.push(primary, &queue, &fastrand::u64(..).to_string());
            drop(claim(&worker(&self.url, &queue, &self.options)));
            let (crashed, is_back) = (Instant::now(), || self.length(primary, &queue) > 0);
            wait_until("a sweep is due", || {
                is_back() || crashed.elapsed() > Duration::from_secs(3)
            });
            is_back()
        });
    }

    /// Redis tracks a key only for a connection that it will wake.
    fn assert_is_woken_by_a_push(&self, primary: &Server) {
        let subscribed = format!("{}reapkit:*", self.options.prefix);
        wait_until("both workers have subscribed here", || {
            let channels: Vec<String> = primary.query(&["PUBSUB", "CHANNELS", &subscribed]);
            channels.len() == self.workers.len()
        });
        for worker in &self.workers {
            wait_until("the worker has found the primary", || {
                worker.claim(Duration::ZERO).wait().is_ok()
            });
            let tracked = || primary.info("tracking_total_keys").parse::<u64>().unwrap();
            // Any change ends the tracking of a key.
            self.push(primary, "default", "withdrawn");
            primary.run(&["DEL", &self.key("default")]);
            primary.run(&["SADD", &(self.options.prefix.clone() + "paused"), "other"]);
            primary.run(&["DEL", &(self.options.prefix.clone() + "paused")]);
            let before = tracked();
            let waiting = worker.claim(PATIENCE);
            wait_until("the queue is watched", || tracked() >= before + 2);
            self.push(primary, "default", "awaited");
            let job = waiting.wait().unwrap().unwrap();
            assert_eq!(job.payload(), payload("awaited").as_bytes());
            assert!(job.ack().wait().unwrap());
        }
    }

    fn key(&self, queue: &str) -> String {
        format!("{}queue:{queue}", self.options.prefix)
    }

    fn push(&self, primary: &Server, queue: &str, jid: &str) {
        primary.run(&["LPUSH", &self.key(queue), &payload(jid)]);
    }

    fn length(&self, primary: &Server, queue: &str) -> u64 {
        primary.query(&["LLEN", &self.key(queue)])
    }
}

/// A failover loses what has not been replicated, which is not what these tests are about.
pub fn wait_for_replica(primary: &Server, replica: &Server) {
    let offset = |server: &Server| server.info("master_repl_offset").parse::<u64>().unwrap();
    let written = offset(primary);
    wait_until("the replica has caught up", || offset(replica) >= written);
}
