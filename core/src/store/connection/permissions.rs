//! Everything that reapkit needs of an ACL, and which of it a user lacks. Redis 7.0 names neither
//! a refused key nor a command that was refused inside a script, so it has to be asked.

use bytes::Bytes;
use redis::{Cmd, Value};

use super::url::{Topology, Url};
use crate::store::keys::{Keys, literal_pattern};
use crate::{Layout, Options};

/// Each command has arguments that Redis can parse. `KEY` stands for a key that the user may use.
const ALWAYS: &[&str] = &[
    "client|tracking on",
    "del KEY",
    "eval - 0",
    "evalsha - 0",
    "exists KEY",
    "get KEY",
    "hget KEY -",
    "hmget KEY -",
    "hset KEY - -",
    "info",
    "lindex KEY 0",
    "llen KEY",
    "lmove KEY KEY left left",
    "lpos KEY -",
    "lrange KEY 0 0",
    "lrem KEY 0 -",
    "ltrim KEY 0 0",
    "mget KEY",
    "pexpire KEY 0",
    "pubsub|numsub",
    "rpush KEY -",
    "sadd KEY -",
    "set KEY -",
    "sismember KEY -",
    "smismember KEY -",
    "srem KEY -",
    "time",
    "type KEY",
    "xack KEY - 0",
    "xadd KEY * - -",
    "xclaim KEY - - 0 0",
    "xgroup|create KEY - 0",
    "xinfo|groups KEY",
    "xlen KEY",
    "xpending KEY -",
    "xrange KEY - +",
    "xreadgroup group - - streams KEY >",
    "zadd KEY 0 -",
    "zrange KEY 0 0",
    "zrem KEY -",
];
const ANY_LAYOUT: &[&str] = &["hdel KEY -", "hkeys KEY", "pttl KEY", "scan 0"];
const WURK: &[&str] = &["hexists KEY -", "sscan KEY 0"];

const PROBE: &str = concat!("#!lua flags=no-writes\n", include_str!("probe_acl.lua"));

/// The permissions that one set of options needs.
pub(crate) struct Needs {
    commands: Vec<&'static str>,
    /// Each pattern as an ACL has it, with a key that it matches.
    keys: Vec<(String, String)>,
    channel: (String, Bytes),
}

impl Needs {
    pub(super) fn new(url: &Url, options: &Options) -> Self {
        let mut commands = ALWAYS.to_vec();
        let mut patterns = vec![
            "dead",
            "paused",
            "queue:*",
            "reapkit:*",
            "super_fetch:recovered:*",
        ];
        if !options.layouts.is_empty() {
            commands.extend(ANY_LAYOUT);
            patterns.push("queues");
        }
        for layout in &options.layouts {
            match layout {
                Layout::Wurk => {
                    commands.extend(WURK);
                    patterns.extend(["processes", "*:*:*"]);
                }
                Layout::Gitlab => {
                    patterns.extend(["working:queue:*", "reliable-fetcher-heartbeat-*"]);
                }
            }
        }
        commands.extend(options.dead_max_jobs.map(|_| "zremrangebyrank KEY 0 0"));
        commands.extend(options.dead_timeout_ms.map(|_| "zremrangebyscore KEY 0 0"));
        commands.extend((url.db != 0).then_some("select 0"));
        let is_cluster = matches!(url.topology, Topology::Cluster { .. });
        commands.extend(is_cluster.then_some("cluster|slots"));

        let (prefix, keys) = (literal_pattern(&options.prefix), Keys::new(&options.prefix));
        let key = |pattern: &str| {
            let example = match pattern {
                // An ACL may be as narrow as this format's keys.
                "reapkit:*" => String::from_utf8_lossy(&keys.registry).into(),
                _ => options.prefix.clone() + &pattern.replace('*', "default"),
            };
            (format!("~{prefix}{pattern}"), example)
        };
        Self {
            commands,
            keys: patterns.into_iter().map(key).collect(),
            channel: (format!("&{prefix}reapkit:*"), keys.presence_channel("0")),
        }
    }

    /// All of them, in the words of `ACL SETUSER`.
    pub(crate) fn rules(&self) -> Vec<String> {
        let keys = self.keys.iter().map(|(rule, _)| rule.clone());
        let commands = self.commands.iter().copied().map(rule_for);
        keys.chain(commands).chain([self.subscription()]).collect()
    }

    /// The rules that the user lacks. If it may use no key at all, commands that take one are
    /// left out. `ask` sends a script that writes nothing.
    pub(crate) async fn lacking<E, F>(&self, ask: impl Fn(Cmd) -> F) -> Result<Vec<String>, E>
    where
        F: Future<Output = Result<Value, E>>,
    {
        // A script asks for the right to read and write each key that it is given.
        let keys = self.keys.iter();
        let answers = ask(probe(
            keys.clone().map(|(_, key)| vec!["eval", "-", "1", key]),
        ))
        .await?;
        let (mut lacking, mut usable) = (Vec::new(), None);
        for ((rule, key), refused) in keys.zip(refusals(answers)) {
            if refused {
                lacking.push(rule.clone());
            } else {
                usable = Some(key.as_str());
            }
        }

        let channel = String::from_utf8_lossy(&self.channel.1);
        let testable = |command: &&'static str| {
            let words = command.split([' ', '|']);
            let words = words.map(|word| if word == "KEY" { usable } else { Some(word) });
            Some((rule_for(command), words.collect::<Option<Vec<_>>>()?))
        };
        let subscription = (self.subscription(), vec!["subscribe", &channel]);
        let commands = self.commands.iter().filter_map(testable);
        let (rules, calls): (Vec<_>, Vec<_>) = commands.chain([subscription]).unzip();
        let answers = rules.into_iter().zip(refusals(ask(probe(calls)).await?));
        lacking.extend(answers.filter_map(|(rule, refused)| refused.then_some(rule)));
        Ok(lacking)
    }

    /// Redis cannot be asked about the command and the channel apart.
    fn subscription(&self) -> String {
        format!("+subscribe {}", self.channel.0)
    }
}

fn rule_for(command: &str) -> String {
    format!("+{}", command.split(' ').next().unwrap_or_default())
}

fn probe<'a>(calls: impl IntoIterator<Item = Vec<&'a str>>) -> Cmd {
    let mut script = redis::cmd("EVAL");
    script.arg(PROBE).arg(0);
    for words in calls {
        script.arg(words.len()).arg(words);
    }
    script
}

fn refusals(answers: Value) -> Vec<bool> {
    redis::from_redis_value(answers).unwrap_or_default()
}
