//! Forks, and exits without a close.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::*;

/// A child that hangs is ended by its alarm.
fn passes_in_child(check: impl FnOnce()) -> bool {
    // SAFETY: the child runs only `check` and never returns; `status` outlives the wait.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(30);
            libc::_exit(catch_unwind(AssertUnwindSafe(check)).is_err().into());
        }
        let mut status = -1;
        child > 0 && libc::waitpid(child, &mut status, 0) == child && status == 0
    }
}

#[test]
fn a_child_that_outlives_its_killed_parent_does_not_delay_recovery() {
    let server = Server::start();
    let mut parent = Puppet::holding(&server, &server.url(), "a", &[("crash_ms", 500)]);
    let child: i32 = parent.ask("fork").parse().unwrap();
    let _survivor = bystander(&server.url(), &[]);
    let killed_at = server.now_ms();
    parent.kill();
    assert!(server.recovered_at_ms("a") - killed_at <= 1_500);
    // SAFETY: signal 0 only asks whether the process exists.
    assert_eq!(unsafe { libc::kill(child, 0) }, 0);
}

#[test]
fn a_child_is_an_owner_of_its_own_and_cannot_end_the_parents_job() {
    in_own_process(|| {
        let server = Server::start();
        let worker = worker(&server.url(), &[]);
        for jid in ["parent's", "child's"] {
            server.push("default", &job(jid));
        }
        let parents = claim(&worker);
        assert!(passes_in_child(|| {
            let ends = [parents.ack(), parents.fail(), parents.release()];
            assert_eq!(ends.map(error_kind), [ErrorKind::Forked; 3]);
            let _running = claim(&worker);
            assert_eq!(server.owners().len(), 2);
            close(&worker);
        }));
        assert_eq!(server.queue("default"), [job("child's")]);
        ack(&parents);
        ack(&claim(&worker));
    });
}

#[test]
fn no_child_hangs_or_harms_its_parent_whatever_other_threads_were_doing() {
    in_own_process(|| {
        let server = Server::start();
        server.push("default", &job("a"));
        let worker = worker(&server.url(), &[]);
        thread::scope(|scope| {
            let churn = scope.spawn(|| {
                while let Ok(Some(job)) = worker.claim(PATIENCE).wait() {
                    assert_ne!(job.release().wait().ok(), Some(false));
                }
            });
            let all_passed = (0..50).all(|_| {
                passes_in_child(|| {
                    drop(try_claim(&worker));
                    close(&worker);
                })
            });
            let was_churning = !churn.is_finished();
            close(&worker);
            assert!(all_passed && was_churning);
        });
        assert_eq!(server.queue("default"), [job("a")]);
        assert_eq!(server.owners(), NOTHING);
    });
}

#[test]
fn a_process_that_exits_without_a_close_is_not_held_up_by_a_silent_redis() {
    let server = Server::start();
    let mut puppet = Puppet::holding(&server, &server.url(), "a", &[("timeout_ms", 600_000)]);
    server.pause();
    puppet.tell("exit");
    wait_until("it exits", || puppet.has_exited());
}
