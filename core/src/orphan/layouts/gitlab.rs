//! ```text
//! working:queue:<name>:<host>:<pid>:<nonce>     GitLab's reliable fetcher
//! working:queue:<name>:<host>:<pid>             older
//! ```

use std::net::Ipv6Addr;

use super::{Reading, Scheme, Sign, is_nonce, is_pid, pop};

pub(super) const SCHEME: Scheme = Scheme {
    pattern: "working:queue:*",
    read: |key| read(key).unwrap_or_default(),
};

/// A name may hold colons, and so may a host that is an IPv6 address: each split is a reading.
fn read(key: &str) -> Option<Vec<Reading<'_>>> {
    let whole = key.strip_prefix("working:queue:")?;
    let mut rest = whole;
    pop(&mut rest, ':', is_nonce);
    pop(&mut rest, ':', is_pid)?;
    let readings = rest.rmatch_indices(':').filter_map(|(at, _)| {
        let (queue, host, owner) = (rest.get(..at)?, rest.get(at + 1..)?, whole.get(at + 1..)?);
        let is_host = !host.is_empty() && (!host.contains(':') || is_ipv6(host));
        (is_host && !queue.is_empty()).then(|| Reading {
            queue,
            owner: owner.into(),
            sign: Sign::Key(format!(
                "reliable-fetcher-heartbeat-{}",
                owner.replace(':', "-")
            )),
        })
    });
    Some(readings.collect())
}

/// With or without a zone, as in `fe80::1%eth0`.
fn is_ipv6(host: &str) -> bool {
    let (address, zone) = host.split_once('%').unwrap_or((host, ""));
    !zone.contains(':') && address.parse::<Ipv6Addr>().is_ok()
}
