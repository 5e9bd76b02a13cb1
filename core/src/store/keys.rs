//! The name of every key that reapkit uses, other than those of foreign layouts.

use bytes::Bytes;

/// Part of every key that is reapkit's own. A release that changes what one holds takes the next
/// number, and goes on reading this one.
const FORMAT_VERSION: u32 = 1;

#[derive(Debug)]
pub(crate) struct Keys {
    pub(crate) prefix: String,
    own: String,
    pub(crate) dead: Bytes,
    pub(crate) paused: Bytes,
    pub(crate) queues: Bytes,
    pub(crate) notices: Bytes,
    pub(crate) registry: Bytes,
    pub(crate) last_runs: Bytes,
    pub(crate) last_run_turn: Bytes,
    /// Never written.
    pub(crate) absent: Bytes,
}

impl Keys {
    pub(crate) fn new(prefix: &str) -> Self {
        let own = format!("{prefix}reapkit:{FORMAT_VERSION}:");
        Self {
            prefix: prefix.into(),
            dead: joined(&[prefix, "dead"]),
            paused: joined(&[prefix, "paused"]),
            queues: joined(&[prefix, "queues"]),
            notices: joined(&[&own, "deaths"]),
            registry: joined(&[&own, "owners"]),
            last_runs: joined(&[&own, "last-runs"]),
            last_run_turn: joined(&[&own, "last-run-turn"]),
            absent: joined(&[&own, "absent"]),
            own,
        }
    }

    pub(crate) fn prefixed(&self, name: &str) -> Bytes {
        joined(&[&self.prefix, name])
    }

    pub(crate) fn queue(&self, name: &str) -> Bytes {
        joined(&[&self.prefix, "queue:", name])
    }

    /// The bare name, if `key` has the form of a public queue.
    pub(crate) fn queue_name<'a>(&self, key: &'a str) -> Option<&'a str> {
        key.strip_prefix(&self.prefix)?.strip_prefix("queue:")
    }

    /// Wurk's name, so that both count the same recoveries.
    pub(crate) fn count_by_jid(&self, jid: &str) -> Bytes {
        joined(&[&self.prefix, "super_fetch:recovered:", jid])
    }

    pub(crate) fn count_by_digest(&self, payload: &[u8]) -> Bytes {
        joined(&[
            &self.own,
            "count:",
            &sha1_smol::Sha1::from(payload).hexdigest(),
        ])
    }

    pub(crate) fn owner(&self, id: &str) -> Bytes {
        joined(&[&self.own, "owner:", id])
    }

    pub(crate) fn private_list(&self, id: &str, queue: &str) -> Bytes {
        joined(&[&self.own, "held:", id, ":", queue])
    }

    pub(crate) fn set_aside(&self, queue: &str) -> Bytes {
        joined(&[&self.own, "aside:", queue])
    }

    pub(crate) fn presence_channel(&self, nonce: &str) -> Bytes {
        joined(&[&self.own, "alive:", nonce])
    }

    pub(crate) fn receipt(&self, nonce: &str) -> Bytes {
        joined(&[&self.own, "receipt:", nonce])
    }

    pub(crate) fn sightings(&self, layout: &str) -> Bytes {
        joined(&[&self.own, "missing:", layout])
    }

    pub(crate) fn scan_turn(&self, layout: &str) -> Bytes {
        joined(&[&self.own, "scan:", layout])
    }
}

fn joined(parts: &[&str]) -> Bytes {
    parts.concat().into()
}

/// `text` as a SCAN pattern that matches only itself.
pub(crate) fn literal_pattern(text: &str) -> String {
    let mut pattern = String::with_capacity(text.len());
    for character in text.chars() {
        if matches!(character, '*' | '?' | '[' | ']' | '\\') {
            pattern.push('\\');
        }
        pattern.push(character);
    }
    pattern
}

/// Twelve hex digits that no other process has, a forked child included.
pub(crate) fn nonce() -> String {
    // Without the system's randomness, the time and the pid still tell processes apart.
    let random = getrandom::u64().unwrap_or_else(|_| {
        let time = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
        time.as_nanos() as u64 ^ (u64::from(std::process::id()) << 26)
    });
    format!("{:012x}", random & 0xffff_ffff_ffff)
}
