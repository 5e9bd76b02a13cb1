//! A script's input, added in the order in which the script reads it.

use std::time::Duration;

use bytes::Bytes;
use redis::{Cmd, ToRedisArgs};

use super::scripts::Script;

#[derive(Debug, Clone)]
enum Arg {
    Bytes(Bytes),
    Number(u64),
    /// Filled in when the request is sent, since a reconnection changes it.
    SteadyMs,
}

#[derive(Debug, Clone)]
pub(crate) struct Request {
    script: &'static Script,
    keys: Vec<Bytes>,
    args: Vec<Arg>,
}

/// What differs each time that one request is sent.
pub(super) struct Attempt<'a> {
    pub(super) with_source: bool,
    /// See `lua/lib/whole_slot.lua`.
    pub(super) absent_key: &'a Bytes,
    pub(super) steady_for: Option<Duration>,
    /// The key, and the numbers of the call's first request and of this one.
    pub(super) receipt: Option<(&'a Bytes, u64, u64)>,
}

impl Request {
    pub(crate) fn new(script: &'static Script) -> Self {
        Self {
            script,
            keys: Vec::with_capacity(8),
            args: Vec::with_capacity(8),
        }
    }

    pub(crate) fn key(self, key: &Bytes) -> Self {
        self.keys([key.clone()])
    }

    pub(crate) fn keys(mut self, keys: impl IntoIterator<Item = Bytes>) -> Self {
        self.keys.extend(keys);
        self
    }

    pub(crate) fn bytes(mut self, values: impl IntoIterator<Item = Bytes>) -> Self {
        self.args.extend(values.into_iter().map(Arg::Bytes));
        self
    }

    pub(crate) fn text(self, value: &str) -> Self {
        self.bytes([Bytes::copy_from_slice(value.as_bytes())])
    }

    pub(crate) fn number(mut self, value: u64) -> Self {
        self.args.push(Arg::Number(value));
        self
    }

    pub(crate) fn optional(self, value: Option<u64>) -> Self {
        match value {
            Some(value) => self.number(value),
            None => self.text(""),
        }
    }

    pub(crate) fn flag(self, value: bool) -> Self {
        self.number(value.into())
    }

    /// The time since this process regained contact with Redis, or nothing if it never lost it.
    pub(crate) fn steady_ms(mut self) -> Self {
        self.args.push(Arg::SteadyMs);
        self
    }

    pub(super) fn command(&self, attempt: &Attempt<'_>) -> Cmd {
        let sizes = self.args.iter().map(|arg| match arg {
            Arg::Bytes(value) => value.len(),
            _ => 20,
        });
        let size: usize = sizes.chain(self.keys.iter().map(Bytes::len)).sum();
        let mut command = Cmd::with_capacity(self.keys.len() + self.args.len() + 7, size + 256);
        if attempt.with_source {
            command.arg("EVAL").arg(self.script.source);
        } else {
            command.arg("EVALSHA").arg(self.script.digest());
        }
        command.arg(self.keys.len() + usize::from(attempt.receipt.is_some()) + 1);
        let receipt_key = attempt.receipt.map(|(key, ..)| key);
        for key in receipt_key
            .into_iter()
            .chain(&self.keys)
            .chain([attempt.absent_key])
        {
            command.arg(key.as_ref());
        }
        if let Some((_, first, this)) = attempt.receipt {
            command.arg(first).arg(this);
        }
        for arg in &self.args {
            match (arg, attempt.steady_for) {
                (Arg::Bytes(value), _) => value.as_ref().write_redis_args(&mut command),
                (Arg::Number(value), _) => value.write_redis_args(&mut command),
                (Arg::SteadyMs, Some(time)) => {
                    (time.as_millis() as u64).write_redis_args(&mut command)
                }
                (Arg::SteadyMs, None) => "".write_redis_args(&mut command),
            }
        }
        command
    }
}
