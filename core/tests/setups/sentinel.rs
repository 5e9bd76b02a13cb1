//! Failovers under Sentinel, with workers running.

use reapkit::Options;
use reapkit_test_support::{Certificates, Sentinels};

use crate::acl::{documented_rules, set_user};
use crate::fleet::{Fleet, wait_for_replica};
use crate::options;

#[test]
fn a_graceful_failover_moves_no_live_workers_job() {
    let set = Sentinels::start();
    let mut user = Vec::from(["ACL", "SETUSER", "asker", "on", ">pw"].map(String::from));
    user.extend(documented_rules("- A Sentinel's own user"));
    for sentinel in &set.sentinels {
        set_user(sentinel, &user);
    }
    let options = options(|options| {
        options.sentinel_username = Some("asker".into());
        options.sentinel_password = Some("pw".into());
    });
    let fleet = Fleet::start(&set.url(), &options, set.primary());
    wait_for_replica(&set.servers[0], &set.servers[1]);
    fleet.assert_works_on(set.fail_over());
    fleet.finish();
}

#[test]
fn the_death_of_the_primary_moves_no_live_workers_job_with_passwords_and_tls() {
    let certificates = Certificates::generate();
    let mut set = Sentinels::secured(Some("redis-pw"), Some("sentinel-pw"), Some(&certificates));
    let url = set.url().replace("://", "://:redis-pw@");
    let mut options = Options::default();
    options.tls_ca = Some(certificates.ca());
    options.sentinel_password = Some("sentinel-pw".into());
    let fleet = Fleet::start(&url, &options, set.primary());
    wait_for_replica(&set.servers[0], &set.servers[1]);
    fleet.assert_works_on(set.kill_primary());
    fleet.finish();
}
