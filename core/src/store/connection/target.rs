//! All that is known about the server before connecting.

use std::fmt;
use std::time::Duration;

use tokio_rustls::TlsConnector;

use super::permissions::Needs;
use super::url::{Credentials, Topology, Url};
use super::{cluster, tls};
use crate::{Error, Options, Result};

/// The parsed URL, the TLS settings and the timeout. Its printed forms show no secret.
pub(crate) struct Target {
    pub(super) url: Url,
    pub(super) tls: Option<TlsConnector>,
    pub(super) sentinel_credentials: Option<Credentials>,
    /// The Cluster slot of every key under the prefix; 0 elsewhere.
    pub(super) slot: u16,
    pub(super) timeout: Duration,
    pub(crate) needs: Needs,
}

impl Target {
    /// Reads certificate files, so that bad ones fail here, but uses no network.
    pub(crate) fn new(url: Option<&str>, options: &Options) -> Result<Self> {
        let url = choose_url(url, std::env::var_os("REDIS_URL"))?;
        let slot = match url.topology {
            Topology::Cluster { .. } => cluster::slot_of(&options.prefix)?,
            _ => 0,
        };
        let certificates = [&options.tls_ca, &options.tls_cert, &options.tls_key];
        if !url.tls && certificates.into_iter().any(Option::is_some) {
            return Err(Error::invalid(
                "tls_ca, tls_cert and tls_key need a URL that starts with rediss",
            ));
        }
        Ok(Self {
            tls: url.tls.then(|| tls::connector(options)).transpose()?,
            needs: Needs::new(&url, options),
            url,
            sentinel_credentials: Credentials::new(
                options.sentinel_username.clone(),
                options.sentinel_password.clone(),
            ),
            slot,
            timeout: Duration::from_millis(options.timeout_ms),
        })
    }

    /// How long one of several servers is waited for, so that a silent one leaves time for the rest.
    pub(super) fn patience(&self) -> Duration {
        self.timeout / 4
    }

    /// Makes a server's words safe to show.
    pub(super) fn redact(&self, text: &str) -> String {
        // The arguments of an unknown command come back cut short, so no search would find them.
        let (text, _) = text.split_once(", with args").unwrap_or((text, ""));
        let credentials = self
            .url
            .credentials
            .iter()
            .chain(&self.sentinel_credentials);
        credentials
            .filter(|credentials| !credentials.password.is_empty())
            .fold(text.to_owned(), |text, credentials| {
                text.replace(&credentials.password, "***")
            })
    }
}

fn choose_url(given: Option<&str>, variable: Option<std::ffi::OsString>) -> Result<Url> {
    if let Some(url) = given.filter(|url| !url.trim().is_empty()) {
        return Url::parse(url);
    }
    match variable.unwrap_or_default().to_str().map(str::trim) {
        None => Err(Error::invalid("REDIS_URL is not UTF-8")),
        Some("") => Url::parse("redis://localhost"),
        Some(url) => Url::parse(url).map_err(|error| Error::invalid(format!("REDIS_URL: {error}"))),
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.url.fmt(f)
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Target({self})")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(given: Option<&str>, variable: Option<&str>) -> String {
        let url = choose_url(given, variable.map(Into::into));
        url.map_or_else(|error| error.to_string(), |url| url.to_string())
    }

    #[test]
    fn the_url_is_the_given_one_then_the_variable_then_localhost() {
        assert_eq!(
            chosen(Some("redis://a"), Some("redis://b")),
            "redis://a:6379/0"
        );
        assert_eq!(chosen(Some(" \n"), Some("redis://b")), "redis://b:6379/0");
        assert_eq!(chosen(None, Some(" ")), "redis://localhost:6379/0");
        assert_eq!(chosen(None, None), "redis://localhost:6379/0");
        assert!(chosen(None, Some("b")).starts_with("REDIS_URL: "));
    }
}
