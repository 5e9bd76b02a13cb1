use reapkit::{Queues, Worker, WorkerOptions};
use reapkit_test_support::{PATIENCE, Server};
use serde_json::json;

use crate::process::run;
use crate::*;

#[test]
fn it_shows_owners_orphans_and_notices_and_writes_nothing() {
    let server = Server::start();
    doomed(&server, "mail", "Poison", "p1");
    run(&server.url(), &["sweep", "--grace-ms", "0"]).with(0);
    server.run(&["SET", "super_fetch:recovered:j1", "2"]);
    orphan(&server, "mail", "Welcome", "j1");
    orphan(&server, "low", "Report", "j2");
    server.run(&["HSET", "web:8:0123456789ab", "info", "{}"]);
    server.run(&["LPUSH", "queue:low|web|8|0123456789ab|0", "running"]);
    let before = writes(&server);

    let text = run(&server.url(), &["status"]).with(0).out;
    assert_has(&text, "Owners: 1 missing, 1 alive");
    assert_has(
        &text,
        &format!("{OWNER} wurk missing - 1 on low, 1 on mail"),
    );
    assert_has(&text, "web:8:0123456789ab wurk alive - 1 on low");
    assert_has(&text, "Orphans: 2 jobs");
    assert_has(&text, &format!("Welcome j1 mail 2 - {OWNER}"));
    assert_has(&text, "Undelivered death notices: 1 for group default");
    assert!(!text.contains("private"));

    let args = ["status", "--json", "--grace-ms", "0", "--group", "ruby"];
    let status = run(&server.url(), &args).with(0).json();
    assert_eq!(status["owners"][0]["state"], "dead");
    assert_eq!(status["owners"][0]["holds"], json!({ "low": 1, "mail": 1 }));
    assert_eq!(status["orphans"][1]["job_class"], "Welcome");
    assert_eq!(status["notices"], json!({ "ruby": 1 }));
    assert_eq!(writes(&server), before);
}

#[test]
fn it_shows_reapkits_own_workers_under_a_prefix() {
    let (server, mut options) = (Server::start(), WorkerOptions::default());
    options.reclaimer.prefix = "app:".into();
    server.run(&["LPUSH", "app:queue:mail", "job"]);
    let worker = Worker::new(
        Some(&server.url()),
        Queues::strict(["mail", "low"]),
        options,
    );
    let _job = worker.unwrap().claim(PATIENCE).wait().unwrap();

    let text = run(&server.url(), &["status", "--prefix", "app:"])
        .with(0)
        .out;
    assert_has(&text, "reapkit alive");
    assert_has(&text, "1 on mail");
    assert_has(&text, "Orphans: none");
    assert_has(&run(&server.url(), &["status"]).out, "Owners: none");
}

#[test]
fn a_long_list_of_orphans_is_cut_short_and_says_so() {
    let (server, list) = (Server::start(), private_list("mail"));
    server.run(&[&["LPUSH", &list][..], &["job"; 1_200]].concat());
    let text = run(&server.url(), &["status"]).with(0).out;
    assert_has(&text, "Orphans: 1,200 jobs");
    assert_has(&text, "and 1,150 more");
}

#[test]
fn control_characters_are_escaped_and_an_unreadable_list_exits_1() {
    let server = Server::start();
    orphan(&server, HOSTILE, HOSTILE, HOSTILE);
    server.run(&["SET", &private_list(&format!("b{HOSTILE}")), "no list"]);
    for subcommand in ["status", "sweep"] {
        let text = run(&server.url(), &[subcommand]).with(1).out;
        assert_harmless(&text);
        assert_has(&text, &format!("1 on {HOSTILE_ESCAPED}"));
        assert_has(&text, "1 list left alone");
    }
    let ended = run(&server.url(), &["status", "--json"]).with(1);
    assert_harmless(&ended.out);
    assert_eq!(ended.json()["orphans"][0]["queue"], HOSTILE);
}
