use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::super::url::Url;
use super::*;

#[test]
fn every_form_is_read() {
    for (given, read) in [
        (" REDIS://Host/\n", "redis://Host:6379/0"),
        ("redis://", "redis://localhost:6379/0"),
        ("redis://:7000", "redis://localhost:7000/0"),
        ("redis://my_host:/3/", "redis://my_host:6379/3"),
        ("redis://h/2?db=2&", "redis://h:6379/2"),
        ("rediss://u:p@[::1]:7000?db=4", "rediss://[::1]:7000/4"),
        ("redis://[fe80::1]", "redis://[fe80::1]:6379/0"),
        (
            "unix:///run/redis@a/my%20socket",
            "unix:///run/redis@a/my socket?db=0",
        ),
        ("unix://u:p@/r.sock?db=2", "unix:///r.sock?db=2"),
        (
            "redis+sentinel://:p@a, [::1]:1/main",
            "redis+sentinel://a:26379,[::1]:1/main/0",
        ),
        (
            "rediss+sentinel://a:1/main/5/",
            "rediss+sentinel://a:1/main/5",
        ),
        ("redis+cluster://a,b:1/0", "redis+cluster://a:6379,b:1"),
        ("rediss+cluster://a/", "rediss+cluster://a:6379"),
    ] {
        assert_eq!(Url::parse(given).unwrap().to_string(), read);
    }
}

#[test]
fn credentials_are_decoded() {
    for (url, expected) in [
        ("redis://:p%40ss@h", Some((None, "p@ss"))),
        ("redis://:p@s:s+@h", Some((None, "p@s:s+"))),
        ("redis://:100%@h", Some((None, "100%"))),
        ("redis://u%3A:p@h", Some((Some("u:"), "p"))),
        ("redis://u:@h", Some((Some("u"), ""))),
        (
            "unix:///s?username=u&password=p%26",
            Some((Some("u"), "p&")),
        ),
        ("redis://:@h", None),
        ("redis://@h", None),
    ] {
        let credentials = Url::parse(url).unwrap().credentials;
        let read = credentials
            .as_ref()
            .map(|read| (read.username.as_deref(), &*read.password));
        assert_eq!(read, expected, "{url}");
    }
}

#[test]
fn a_fault_is_named_without_the_password() {
    for (url, cause) in [
        ("localhost:6379", "must start with redis://"),
        ("http://:secret@h", "must start with redis://"),
        ("redis://secret@h", "a user or a password"),
        ("redis://:secret/x@h", "%2F"),
        ("redis://u:123?secret@h", "%3F"),
        ("redis://:x#secret@h", "%23"),
        ("redis://:secret", "port"),
        ("redis://h:0", "port"),
        ("redis://h:65536", "port"),
        ("redis://::1", "brackets"),
        ("redis://[::1", "brackets"),
        ("redis://a b", "host"),
        ("redis://a,b", "several hosts"),
        ("redis://h/secret", "database"),
        ("redis://h/-1", "database"),
        ("redis://h/1?db=2", "two values for db"),
        (
            "redis://:secret@h?password=other",
            "two values for password",
        ),
        ("redis://:secret@h?ssl_cert_reqs=none", "\"ssl_cert_reqs\""),
        ("redis://h?password=x&secret", "%26"),
        ("redis://:secret%ff@h", "UTF-8"),
        ("unix://relative/secret", "whole path"),
        ("unix://:x@/secret@/r.sock", "%40"),
        ("unix://", "whole path"),
        ("redis+sentinel://:secret@h", "primary's name"),
        ("redis+sentinel:///main", "lacks a host"),
        ("redis+cluster://a,,b", "lacks a host"),
        ("redis+cluster://a/1", "only database 0"),
    ] {
        assert!(!invalid(url, &options(), cause).contains("secret"), "{url}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2_000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_url_panics_or_shows_its_password(
        scheme in "redis|unix|redis\\+sentinel|redis\\+cluster|x",
        user in "u?",
        password in "[]:/?#@%&=,\\[ é1a]{0,4}secret[]:/?#@%&=,\\[ é1a]{0,4}",
        rest in "(h|h:1|\\[::1]|a,b|)(/|/1|/main|/r\\.sock|)(\\?db=1|\\?x=y|#|)",
    ) {
        let url = format!("{scheme}://{user}:{password}@{rest}");
        let options = Options { prefix: "{a}".into(), ..options() };
        let printed = format!("{:?}", Target::new(Some(&url), &options));
        prop_assert!(!printed.contains("secret"), "{url} gave {printed}");
    }

    #[test]
    fn any_password_survives_being_escaped(password in "\\PC{1,20}") {
        let escaped = percent_encoding::utf8_percent_encode(&password, percent_encoding::NON_ALPHANUMERIC);
        let url = Url::parse(&format!("redis://:{escaped}@h")).unwrap();
        prop_assert_eq!(url.credentials.unwrap().password, password);
    }
}
