//! Whether a Redis will do. It writes nothing, and needs no `CONFIG`.

use redis::{Cmd, InfoDict, cmd};
use serde::Serialize;

use super::engine::Engine;
use crate::{Call, Error, ErrorKind, Reclaimer, Result};

/// One thing that [`Reclaimer::check`] looked at.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// `server`, `permissions`, `eviction` or `persistence`.
    pub topic: &'static str,
    /// How much it matters.
    pub severity: Severity,
    /// What was found.
    pub found: String,
    /// What to do about it, unless all is well.
    pub mend: Option<String>,
}

/// How much a [`Finding`] matters, from least to most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Severity {
    /// All is well.
    Ok,
    /// reapkit works, but a fault in Redis can cost jobs.
    Warning,
    /// reapkit will not work, or Redis drops jobs by design.
    Error,
}

impl Severity {
    /// The name that every binding uses.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Warning => "warning",
            Self::Error => "error",
        }
    }
}

impl Reclaimer {
    /// Whether this Redis will do, for these options and for workers: its version, the user's
    /// permissions, the eviction policy and persistence. It writes nothing. A server that refuses
    /// is a finding; one that is out of reach is an error.
    pub fn check(&self) -> Call<Vec<Finding>> {
        self.call(|engine, _| async move { engine.counted(engine.check().await) })
    }
}

impl Engine {
    async fn check(&self) -> Result<Vec<Finding>> {
        let info = match self.client.command(&cmd("INFO")).await {
            Ok(info) => Info(info),
            Err(error) => return Ok(vec![refusal(error)?]),
        };
        let permissions = self.permissions().await?;
        Ok(vec![
            info.server(),
            permissions,
            info.eviction(),
            info.persistence(),
        ])
    }

    async fn permissions(&self) -> Result<Finding> {
        let needs = &self.config.target.needs;
        let ask = |probe: Cmd| async move { self.client.command(&probe).await };
        let (found, rules) = match needs.lacking(ask).await {
            Ok(rules) if rules.is_empty() => {
                let found = "this user may do all that reapkit needs";
                return Ok(Finding::ok("permissions", found));
            }
            Ok(rules) => (format!("this user lacks {}", rules.join(" ")), rules),
            Err(error) if is_refusal(&error) => (
                "this user may not run EVAL, which reapkit does all its work with".into(),
                needs.rules(),
            ),
            Err(error) => return Err(error),
        };
        let mend = format!("ACL SETUSER <user> {}", rules.join(" "));
        Ok(Finding::fault("permissions", Severity::Error, found, mend))
    }
}

fn is_refusal(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Denied | ErrorKind::Unsupported)
}

/// The connection words a refusal as its cause, a semicolon and its mend.
fn refusal(error: Error) -> Result<Finding> {
    if !is_refusal(&error) {
        return Err(error);
    }
    let message = error.to_string();
    let (found, mend) = message
        .split_once("; ")
        .unwrap_or((&message, "check the URL"));
    Ok(Finding::fault("server", Severity::Error, found, mend))
}

struct Info(InfoDict);

impl Info {
    fn field(&self, name: &str) -> String {
        self.0.get(name).unwrap_or_default()
    }

    /// The connection has refused a server that is too old.
    fn server(&self) -> Finding {
        let found = match self.0.get::<String>("valkey_version") {
            Some(version) => format!("Valkey {version}"),
            None => format!("Redis {}", self.field("redis_version")),
        };
        Finding::ok("server", found)
    }

    fn eviction(&self) -> Finding {
        let policy = self.field("maxmemory_policy");
        let (severity, risk) = match policy.as_str() {
            "noeviction" => return Finding::ok("eviction", "maxmemory-policy is noeviction"),
            "" => {
                let found = "the server does not tell its maxmemory-policy";
                let mend = "make sure that it is noeviction";
                return Finding::fault("eviction", Severity::Warning, found, mend);
            }
            _ if self.field("maxmemory") == "0" => (
                Severity::Warning,
                "keys can be dropped once maxmemory is set",
            ),
            _ if policy.starts_with("volatile") => (
                Severity::Warning,
                "a full Redis drops heartbeats, recovery counts and death notices",
            ),
            _ => (Severity::Error, "a full Redis drops jobs"),
        };
        let found = format!("maxmemory-policy is {policy}, so {risk}");
        let mend = "set maxmemory-policy to noeviction";
        Finding::fault("eviction", severity, found, mend)
    }

    fn persistence(&self) -> Finding {
        let statuses = ["aof_last_write_status", "rdb_last_bgsave_status"];
        let (severity, found, mend) = if statuses.iter().any(|name| self.field(name) == "err") {
            (
                Severity::Error,
                "the last write to disk failed, after which Redis usually refuses writes",
                "mend what Redis's log names, such as a full disk",
            )
        } else if self.field("aof_enabled") != "1" {
            (
                Severity::Warning,
                "appendonly is off, so a crash of Redis loses every write since its last snapshot",
                "set appendonly to yes",
            )
        } else {
            return Finding::ok("persistence", "appendonly is on");
        };
        Finding::fault("persistence", severity, found, mend)
    }
}

impl Finding {
    fn ok(topic: &'static str, found: impl Into<String>) -> Self {
        Self {
            topic,
            severity: Severity::Ok,
            found: found.into(),
            mend: None,
        }
    }

    fn fault(
        topic: &'static str,
        severity: Severity,
        found: impl Into<String>,
        mend: impl Into<String>,
    ) -> Self {
        Self {
            severity,
            mend: Some(mend.into()),
            ..Self::ok(topic, found)
        }
    }
}
