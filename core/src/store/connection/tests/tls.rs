use std::fs;

use reapkit_test_support::{Certificates, Server};

use super::*;

fn trusting(ca: String) -> Options {
    Options {
        tls_ca: Some(ca),
        ..options()
    }
}

fn presenting(client: &Certificates, options: Options) -> Options {
    Options {
        tls_cert: Some(client.client_cert()),
        tls_key: Some(client.client_key()),
        ..options
    }
}

fn text(path: String) -> String {
    fs::read_to_string(path).unwrap()
}

#[test]
fn an_authority_is_a_file_a_folder_or_text() {
    let certificates = Certificates::generate();
    let server = Server::with_tls(&certificates, &[]);
    let folder = server.folder().join("authorities");
    fs::create_dir(&folder).unwrap();
    fs::copy(certificates.ca(), folder.join("ca.pem")).unwrap();
    for ca in [
        certificates.ca(),
        folder.display().to_string(),
        text(certificates.ca()),
    ] {
        let store = store_with(&server.url(), &trusting(ca));
        increment(&store, "n").unwrap();
        side_link(&store).unwrap();
    }
    assert_eq!(server.query::<u64>(&["GET", "n"]), 3);
}

#[test]
fn an_unknown_certificate_is_refused_with_a_hint_until_trusted_or_waived() {
    let stranger = Certificates::self_signed();
    for certificates in [Certificates::generate(), Certificates::self_signed()] {
        let server = Server::with_tls(&certificates, &[]);
        let connect = |options| link(&store_with(&server.url(), &options));
        refused(connect(options()), ErrorKind::Denied, "tls_ca");
        refused(
            connect(trusting(stranger.ca())),
            ErrorKind::Denied,
            "tls_insecure",
        );
        connect(trusting(certificates.ca())).unwrap();
        connect(Options {
            tls_insecure: true,
            ..options()
        })
        .unwrap();
    }
}

#[test]
fn a_certificate_for_another_host_is_refused() {
    let certificates = Certificates::for_another_host();
    let server = Server::with_tls(&certificates, &[]);
    let store = store_with(&server.url(), &trusting(certificates.ca()));
    refused(link(&store), ErrorKind::Denied, "host name");
}

#[test]
fn a_client_certificate_is_asked_for_by_name() {
    let (certificates, stranger) = (Certificates::generate(), Certificates::generate());
    let trust = || trusting(certificates.ca());
    for version in ["TLSv1.2", "TLSv1.3"] {
        let args = ["--tls-auth-clients", "yes", "--tls-protocols", version];
        let server = Server::with_tls(&certificates, &args);
        let connect = |options| link(&store_with(&server.url(), &options));
        refused(connect(trust()), ErrorKind::Denied, "tls_cert");
        refused(
            connect(presenting(&stranger, trust())),
            ErrorKind::Denied,
            "tls_cert",
        );
        connect(presenting(&certificates, trust())).unwrap();
        let both = text(certificates.client_cert()) + &text(certificates.client_key());
        connect(Options {
            tls_cert: Some(both),
            ..trust()
        })
        .unwrap();
    }
}

#[test]
fn the_wrong_scheme_for_a_port_gets_a_hint() {
    let certificates = Certificates::generate();
    let (secure, plain) = (Server::with_tls(&certificates, &[]), Server::start());
    not_run(
        link(&store(&format!("redis://{}", secure.address()))),
        "use rediss://",
    );
    // Redis waits for the end of a line, or answers with an error if the greeting happens to hold one.
    let options = Options {
        timeout_ms: 500,
        ..trusting(certificates.ca())
    };
    let failure = link(&store_with(
        &format!("rediss://{}", plain.address()),
        &options,
    ))
    .err();
    assert!(
        format!("{failure:?}").contains("use redis://"),
        "{failure:?}"
    );
}

#[test]
fn bad_files_fail_at_construction_without_showing_a_key() {
    let certificates = Certificates::generate();
    let good = || presenting(&certificates, trusting(certificates.ca()));
    let with_key = |key| Options {
        tls_key: Some(key),
        ..good()
    };
    let key_body = text(certificates.client_key())
        .lines()
        .nth(1)
        .unwrap()
        .to_owned();
    for (options, words) in [
        (trusting("/no/such/file".into()), "tls_ca is neither"),
        (trusting(certificates.client_key()), "tls_ca must hold"),
        (
            Options {
                tls_cert: None,
                ..good()
            },
            "tls_key needs tls_cert",
        ),
        (
            Options {
                tls_key: None,
                ..good()
            },
            "tls_key must be",
        ),
        (with_key(certificates.server_key()), "not the key of"),
        (with_key(key_body.clone()), "tls_key is neither"),
    ] {
        assert!(!invalid("rediss://h", &options, words).contains(&key_body));
    }
    invalid("redis://h", &good(), "rediss");
}
