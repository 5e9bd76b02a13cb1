use reapkit::ErrorKind;

use crate::*;

/// The commands that `work` ran, read or write.
pub fn commands_of(redis: &Redis, work: impl FnOnce()) -> Vec<String> {
    redis.run(&["CONFIG", "RESETSTAT"]);
    work();
    let stats: String = redis.query(&["INFO", "commandstats"]);
    let name = |line: &str| Some(line.strip_prefix("cmdstat_")?.split_once(':')?.0.into());
    stats.lines().filter_map(name).collect()
}

/// Reclaims and then sweeps one job that is requeued and one that is killed.
fn recover_four(redis: &Redis) {
    redis.run(&["FLUSHALL"]);
    redis.claim(LIST, &jobs(&["a", "b"]));
    redis.claim_doomed("c");
    redis.claim_doomed("d");
    let reclaimer = redis.reclaimer_with(|options| {
        options.grace_ms = 1;
        options.dead_max_jobs = Some(100);
        options.dead_timeout_ms = Some(HOUR_MS);
    });
    let mut reported = 0;
    for jid in ["a", "c"] {
        match hear(reclaim(&reclaimer, jid)).0 {
            Ok(_) => reported += 1,
            Err(error) => assert_eq!(error.kind(), ErrorKind::Denied, "{error}"),
        }
    }
    while let Ok(report) = hear(reclaimer.sweep(false)).0 {
        reported += report.requeued + report.killed;
        if report.waiting == 0 {
            break;
        }
    }

    let (held, queued, dead) = (redis.list(LIST), redis.list(QUEUE), redis.dead());
    assert_eq!(reported as usize, queued.len() + dead.len());
    assert_eq!(redis.query::<usize>(&["XLEN", NOTICES]), dead.len());
    for (jid, earlier) in [("a", 0), ("b", 0), ("c", 3), ("d", 3)] {
        let moves = u64::from(!held.contains(&job(jid)));
        assert_eq!(redis.count(jid).unwrap_or(0), earlier + moves, "{jid}");
    }
    let mut everywhere = [held, queued, dead].concat();
    everywhere.sort();
    assert_eq!(everywhere, jobs(&["a", "b", "c", "d"]));
}

#[test]
fn without_any_one_command_every_job_is_in_one_place_and_counted_only_if_it_moved() {
    let redis = Redis::start();
    let commands = commands_of(&redis, || recover_four(&redis));
    assert_eq!(redis.len(LIST), 0);
    assert!(commands.contains(&"zremrangebyrank".into()));
    for command in commands {
        println!("without {command}");
        redis.run(&["ACL", "SETUSER", "default", "+@all", &format!("-{command}")]);
        recover_four(&redis);
    }
}

#[test]
fn a_list_whose_queue_may_not_be_written_is_left_and_the_sweep_goes_on() {
    let redis = Redis::start();
    let keys = ["~reapkit:*", "~super_fetch:*", "~dead", "~queues", "~web:*"];
    let user = ["ACL", "SETUSER", "default", "resetkeys"];
    redis.run(&[&user[..], &keys, &["~queue:*|*", "~queue:open"]].concat());
    redis.claim(LIST, &[job("a")]);
    redis.claim("queue:open|web|1|aaaaaaaaaaaa|0", &[job("b")]);
    let report = redis.reclaimer().sweep(false).wait().unwrap();
    assert_eq!((report.requeued, &*report.errors[0].key), (1, LIST));
    assert_eq!((redis.list(LIST), redis.count("a")), (jobs(&["a"]), None));
}

#[test]
fn an_uncounted_job_does_not_move_if_its_receipt_cannot_be_written() {
    let redis = Redis::start();
    redis.claim(LIST, &["no jid"]);
    redis.run(&["ACL", "SETUSER", "default", "-set"]);
    let outcome = redis.reclaimer().reclaim(LIST, QUEUE, b"no jid").wait();
    assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Denied);
    assert_eq!((redis.len(LIST), redis.len(QUEUE)), (1, 0));
}
