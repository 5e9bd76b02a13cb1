use reapkit::OwnerState::{Alive, Dead, Missing};

use crate::*;

#[test]
fn it_shows_owners_their_jobs_and_the_orphans_and_writes_nothing() {
    let redis = Redis::start();
    let reclaimer = redis.reclaimer_with(|options| options.grace_ms = HOUR_MS);
    redis.claim(LIST, &["junk"]);
    redis.claim_doomed("a");
    assert_eq!(sweep(&reclaimer), (0, 0, 2));
    redis.age_sighting(HOUR_MS);
    redis.beat("web:2:bbbbbbbbbbbb");
    for list in ["mail|web|2|bbbbbbbbbbbb|0", "mail|web|2|bbbbbbbbbbbb|1"] {
        redis.claim(format!("queue:{list}"), &[job("running")]);
    }
    redis.claim("queue:mail|web|3|0", &[job("b")]);
    redis.claim("queue:no|owner", &[job("c")]);

    let writes = redis.writes();
    let status = reclaimer.status().wait().unwrap();
    assert_eq!(redis.writes(), writes);
    let owners = status.owners.iter();
    let owners = owners.map(|it| (&*it.id, it.layout, it.state, it.holds.clone()));
    assert_eq!(
        Vec::from_iter(owners),
        [
            (OWNER, "wurk", Dead, [("default".into(), 2)].into()),
            (
                "web:2:bbbbbbbbbbbb",
                "wurk",
                Alive,
                [("mail".into(), 2)].into()
            ),
            ("web:3", "wurk", Missing, [("mail".into(), 1)].into()),
        ]
    );
    let orphans = status.orphans.iter();
    let orphans = orphans.map(|it| (&*it.owner, it.jid.as_deref(), it.count, it.age_ms / HOUR_MS));
    assert_eq!(
        Vec::from_iter(orphans),
        [
            (OWNER, Some("a"), 3, 1),
            (OWNER, None, 0, 1),
            ("web:3", Some("b"), 0, 0)
        ]
    );
    assert_eq!(status.errors[0].key, "queue:no|owner");
}

#[test]
fn identical_orphans_show_the_count_so_far_even_if_they_cannot_be_moved() {
    let redis = Redis::start();
    redis.claim(LIST, &jobs(&["a", "a", "a"]));
    redis.run(&["MSET", &counter("a"), "2", QUEUE, "text"]);
    let status = redis.reclaimer().status().wait().unwrap();
    let counts = status.orphans.iter().map(|orphan| orphan.count);
    assert_eq!(Vec::from_iter(counts), [2, 2, 2]);
}

#[test]
fn it_lists_a_thousand_orphans_and_counts_all() {
    let redis = Redis::start();
    redis.claim(LIST, &vec!["no jid"; 1_200]);
    let reclaimer = redis.reclaimer_with(|options| options.batch_size = 300);
    let status = reclaimer.status().wait().unwrap();
    assert_eq!(status.orphans.len(), 1_000);
    assert_eq!(status.owners[0].holds["default"], 1_200);
}

#[test]
fn it_counts_each_groups_unconfirmed_notices() {
    let redis = Redis::start();
    let ruby = redis.reclaimer_with(|options| options.group = "ruby".into());
    let observer = redis.reclaimer();
    let undelivered = || Vec::from_iter(observer.status().wait().unwrap().notices);
    assert_eq!(undelivered(), [("default".into(), 0)]);
    for jid in ["a", "b", "c"] {
        redis.claim_doomed(jid);
    }
    assert_eq!(sweep(&ruby), (0, 3, 0));
    await_death(&ruby).confirm().wait().unwrap();
    let _in_hand = await_death(&ruby);
    assert_eq!(undelivered(), [("default".into(), 3), ("ruby".into(), 2)]);
}

#[test]
fn counters_add_up_what_was_done_and_outlive_close() {
    let redis = Redis::start();
    let reclaimer = redis.reclaimer();
    redis.claim(LIST, &jobs(&["a", "b", "c"]));
    redis.claim_doomed("d");
    redis.run(&["SET", "queue:no|list", "text"]);
    reclaimer.sweep(true).wait().unwrap();
    assert_eq!(reclaimer.counters(), Default::default());

    reclaim(&reclaimer, "a").wait().unwrap();
    reclaim(&reclaimer, "gone").wait().unwrap();
    let refused = reclaimer.reclaim("queue:no|list", QUEUE, b"");
    refused.wait().unwrap_err();
    assert_eq!(delivered(&reclaimer), ["d"]);
    reclaimer.close().wait().unwrap();
    let counters = reclaimer.counters().iter().filter(|(_, total)| *total > 0);
    assert_eq!(
        Vec::from_iter(counters),
        [
            ("requeued", 3),
            ("killed", 1),
            ("sweeps", 1),
            ("errors", 2),
            ("deaths_delivered", 1)
        ]
    );
}
